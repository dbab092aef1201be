package adastep.graph;

import adastep.BadInputException;
import java.util.Arrays;

/**
 * One sample of a value in a graph, in row-major order with the channels last. Tensors are compared
 * by identity.
 */
public final class Tensor {
  public static final int MAX_RANK = 5;

  /** Reserves a margin for padding in the 32-bit index arithmetic of the native kernels. */
  static final int MAX_DIMENSION = 1 << 30;

  private final DataType dataType;
  private final int[] dimensions;
  private final long elementCount;

  public Tensor(DataType dataType, int... dimensions) {
    this.dataType = dataType;
    this.dimensions = dimensions.clone();
    double product = 1;
    for (int size : dimensions) {
      product *= size > MAX_DIMENSION ? 0 : Math.max(size, 0);
    }
    if (getRank() < 1
        || getRank() > MAX_RANK
        || product < 1
        || product / getChannelCount() > Integer.MAX_VALUE
        || product > 0x1p40) {
      throw new BadInputException(
          "a tensor must have 1 to %d positive dimensions of at most 2^30, under 2^31 pixels and at most 2^40 elements; got %s"
              .formatted(MAX_RANK, this));
    }
    elementCount = (long) product;
  }

  public DataType getDataType() {
    return dataType;
  }

  public int[] getDimensions() {
    return dimensions.clone();
  }

  public int getRank() {
    return dimensions.length;
  }

  public int getSize(int axis) {
    return dimensions[axis];
  }

  /** Returns the product of all dimensions before the last two. */
  public int getHeight() {
    return (int) (getPixelCount() / getWidth());
  }

  public int getWidth() {
    return getRank() > 1 ? dimensions[getRank() - 2] : 1;
  }

  public int getChannelCount() {
    return dimensions[getRank() - 1];
  }

  /** Returns the product of all dimensions but the channels: the pixel or token count. */
  public long getPixelCount() {
    return elementCount / getChannelCount();
  }

  public long getElementCount() {
    return elementCount;
  }

  public boolean hasShapeOf(Tensor other) {
    return Arrays.equals(dimensions, other.dimensions);
  }

  /** Returns a new tensor of this type, with {@code size} along {@code axis}. */
  public Tensor withSize(int axis, int size) {
    int[] newDimensions = getDimensions();
    newDimensions[axis] = size;
    return new Tensor(dataType, newDimensions);
  }

  public Tensor withChannels(int channels) {
    return withSize(getRank() - 1, channels);
  }

  @Override
  public String toString() {
    return dataType + Arrays.toString(dimensions);
  }
}
