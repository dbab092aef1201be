package adastep.model;

import adastep.BadInputException;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/**
 * The dimensions of one sample.
 *
 * @param dimensions the size of each axis; for an image, channels, height and width
 * @param latent whether a sample is the input of a decoder, not an image
 */
public record Shape(List<Integer> dimensions, boolean latent) {
  /** The maximum element count, at which a sample and its learned variance fit in a Java array. */
  public static final int MAX_ELEMENTS = 1 << 28;

  /** Copies and validates {@code dimensions}. */
  public Shape {
    dimensions = List.copyOf(dimensions);
    long elementCount = 1;
    for (int dimension : dimensions) {
      elementCount *= dimension;
      if (elementCount < 1 || elementCount > MAX_ELEMENTS) {
        throw new BadInputException(
            "dimensions must be positive, with a product of at most 2^28; got " + dimensions);
      }
    }
  }

  /**
   * Creates a shape that is not latent.
   *
   * @param dimensions the size of each axis
   */
  public Shape(List<Integer> dimensions) {
    this(dimensions, false);
  }

  /**
   * {@return a shape with the same dimensions}
   *
   * @param isLatent whether a sample is the input of a decoder
   */
  public Shape withLatent(boolean isLatent) {
    return new Shape(dimensions, isLatent);
  }

  /**
   * {@return a shape that is not latent}
   *
   * @param dimensions the size of each axis
   */
  public static Shape of(int... dimensions) {
    return new Shape(Arrays.stream(dimensions).boxed().toList());
  }

  /** {@return the product of the dimensions} */
  public int elements() {
    int elementCount = 1;
    for (int i = 0; i < dimensions.size(); i++) {
      elementCount *= dimensions.get(i);
    }
    return elementCount;
  }

  /** {@return whether a sample is a grayscale, RGB or RGBA image} */
  public boolean isImage() {
    return !latent
        && dimensions.size() == 3
        && (channels() == 1 || channels() == 3 || channels() == 4);
  }

  /** {@return the first dimension, which is an image's channel count} */
  public int channels() {
    return dimensions.get(0);
  }

  /** {@return the second dimension, which is an image's height} */
  public int height() {
    return dimensions.get(1);
  }

  /** {@return the third dimension, which is an image's width} */
  public int width() {
    return dimensions.get(2);
  }

  @Override
  public String toString() {
    return dimensions.stream().map(String::valueOf).collect(Collectors.joining("x"));
  }
}
