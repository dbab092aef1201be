package adastep.nn;

import adastep.checkpoint.format.Config;
import adastep.model.Shape;

/** Reads the {@code sample_size} of a network's config. */
public final class SampleSizes {
  /** Published models have up to 1,024 pixels per side. */
  public static final int MAX_SIDE = 8192;

  private SampleSizes() {}

  /** Returns the shape of {@code channels} planes of that size. */
  public static Shape readShape(Config json, int channels) {
    if (!json.hasValue("sample_size")) {
      throw json.createException(
          "sample_size", "set the size with --size WxH, or Checkpoint.withSize");
    }
    long[] sizes =
        json.isList("sample_size")
            ? json.getLongs("sample_size", 1, MAX_SIDE)
            : new long[] {json.getInt("sample_size", 1, MAX_SIDE)};
    if (sizes.length < 1 || sizes.length > 2) {
      throw json.createException("sample_size", "it must be one size, or a height and a width");
    }
    long height = sizes[0];
    long width = sizes[sizes.length - 1];
    if (channels * height * width > Shape.MAX_ELEMENTS) {
      throw json.createException("sample_size", "a sample must have at most 2^28 elements");
    }
    return Shape.of(channels, (int) height, (int) width);
  }
}
