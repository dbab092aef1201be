package adastep.model.internal;

import adastep.BadInputException;
import adastep.model.Condition;
import adastep.model.Shape;
import java.awt.color.ColorSpace;
import java.awt.image.BufferedImage;
import java.awt.image.ColorModel;
import java.util.Arrays;

/** The CHW values of a condition's image or mask. Equality is that of the array's identity. */
@SuppressWarnings("ArrayRecordComponent") // Conditions share the caller's array.
public record Pixels(Shape shape, float[] values) {
  /** ITU-R 601 luma, as in PIL. */
  private static final float[] LUMA_WEIGHTS = {0.299f, 0.587f, 0.114f};

  public static Pixels getImage(Condition condition) {
    return condition.unwrapImage(Pixels.class);
  }

  public static Pixels getMask(Condition condition) {
    return condition.unwrapMask(Pixels.class);
  }

  /** Throws unless {@code values} are finite and fill {@code shape}. */
  public static Pixels ofValidated(String name, Shape shape, float[] values) {
    if (values.length != shape.elements()) {
      throw new BadInputException(
          "the %s must have %d values for shape %s; got %d"
              .formatted(name, shape.elements(), shape, values.length));
    }
    for (int i = 0; i < values.length; i++) {
      if (!Float.isFinite(values[i])) {
        throw new BadInputException(
            "the %s must be finite; got %s at index %d".formatted(name, values[i], i));
      }
    }
    return new Pixels(shape, values);
  }

  /** Converts {@code image} to values from {@code blackValue} to 1. */
  public static Pixels of(BufferedImage image, float blackValue) {
    ColorModel colorModel = image.getColorModel();
    // getRGB would apply a gamma curve to grayscale values.
    boolean isGray = colorModel.getColorSpace().getType() == ColorSpace.TYPE_GRAY;
    int channelCount = isGray ? 1 : colorModel.hasAlpha() ? 4 : 3;
    Shape shape = Shape.of(channelCount, image.getHeight(), image.getWidth());
    int planeSize = image.getHeight() * image.getWidth();
    float[] values = new float[shape.elements()];
    for (int i = 0; i < planeSize; i++) {
      int x = i % image.getWidth();
      int y = i / image.getWidth();
      if (isGray) {
        values[i] =
            colorModel
                .getNormalizedComponents(image.getRaster().getDataElements(x, y, null), null, 0)[0];
      } else {
        int rgba = Integer.rotateLeft(image.getRGB(x, y), 8);
        for (int channel = 0; channel < channelCount; channel++) {
          values[channel * planeSize + i] = ((rgba >>> (24 - 8 * channel)) & 0xff) / 255f;
        }
      }
    }
    for (int i = 0; i < values.length; i++) {
      values[i] = blackValue + (1 - blackValue) * values[i];
    }
    return new Pixels(shape, values);
  }

  /** Returns {@code WIDTHxHEIGHT}, or all dimensions if there are not three. */
  public String describeSize() {
    return describeSize(shape);
  }

  /** Throws unless {@link #convertTo} accepts {@code targetShape}. */
  public void requireConvertibleTo(Shape targetShape) {
    if (shape.dimensions().equals(targetShape.dimensions())) {
      return;
    }
    if (!shape.isImage() || !targetShape.isImage()) {
      throw new BadInputException(
          "the image must have the model's shape %s; got %s".formatted(targetShape, shape));
    }
    if (!describeSize().equals(describeSize(targetShape))) {
      throw new BadInputException(
          "the image must have the model's size %s; got %s: resize it, or set the size with --size WxH or Checkpoint.withSize"
              .formatted(describeSize(targetShape), describeSize()));
    }
  }

  /** Returns a new array with the channels of {@code targetShape}. A missing alpha channel is 1. */
  public float[] convertTo(Shape targetShape) {
    requireConvertibleTo(targetShape);
    if (shape.dimensions().equals(targetShape.dimensions())) {
      return values.clone();
    }
    int planeSize = shape.height() * shape.width();
    float[] result = new float[targetShape.elements()];
    if (targetShape.channels() == 1) {
      for (int i = 0; i < planeSize; i++) {
        result[i] = computeLuminance(i);
      }
      return result;
    }
    for (int channel = 0; channel < 3; channel++) {
      int sourceOffset = shape.channels() == 1 ? 0 : channel * planeSize;
      System.arraycopy(values, sourceOffset, result, channel * planeSize, planeSize);
    }
    Arrays.fill(result, 3 * planeSize, result.length, 1);
    return result;
  }

  /**
   * Returns whether this mask repaints element {@code index} of a tensor of {@code targetShape}.
   * The mask is resized by nearest neighbor, as in diffusers.
   */
  public boolean isRepainted(Shape targetShape, int index) {
    long row = index / targetShape.width() % targetShape.height();
    long column = index % targetShape.width();
    long pixelIndex =
        row * shape.height() / targetShape.height() * shape.width()
            + column * shape.width() / targetShape.width();
    return computeLuminance((int) pixelIndex) >= 0.5f;
  }

  private float computeLuminance(int pixelIndex) {
    if (shape.channels() == 1) {
      return values[pixelIndex];
    }
    int planeSize = shape.height() * shape.width();
    return LUMA_WEIGHTS[0] * values[pixelIndex]
        + LUMA_WEIGHTS[1] * values[planeSize + pixelIndex]
        + LUMA_WEIGHTS[2] * values[2 * planeSize + pixelIndex];
  }

  private static String describeSize(Shape shape) {
    return shape.dimensions().size() == 3 ? shape.width() + "x" + shape.height() : shape.toString();
  }
}
