package adastep.spi;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Buffer;

/**
 * The preprocessing and statistics kernels of a feature network, for a device that runs them faster
 * than the host. Arguments are validated here. A call may return before the device has finished.
 */
public abstract class FeatureKernels {
  /** The channel count of the images that {@link #resizeImages} accepts. */
  public static final int CHANNEL_COUNT = 3;

  /** The number of {@link Buffer} elements that store one double. */
  public static final int FLOATS_PER_DOUBLE = Double.BYTES / Float.BYTES;

  /**
   * The dimensions of a separable resize.
   *
   * @param tapCount the number of weights of each output row or column
   * @param roundsToBytes whether each of the two passes rounds its result to an integer
   */
  public record ResizeSpec(
      int sourceHeight,
      int sourceWidth,
      int height,
      int width,
      int tapCount,
      boolean roundsToBytes) {
    public ResizeSpec {
      if (sourceHeight < 1 || sourceWidth < 1 || height < 1 || width < 1 || tapCount < 1) {
        throw new BadInputException(
            "resize dimensions must be positive; got %sx%s to %sx%s with tapCount=%s"
                .formatted(sourceHeight, sourceWidth, height, width, tapCount));
      }
    }

    public long getSourceElementCount() {
      return (long) CHANNEL_COUNT * sourceHeight * sourceWidth;
    }

    public long getOutputElementCount() {
      return (long) CHANNEL_COUNT * height * width;
    }

    /** Returns the number of floats in the table of taps. */
    public int getTableSize() {
      return Math.multiplyExact(width + height, tapCount + 1);
    }
  }

  private final Backend backend;

  protected FeatureKernels(Backend backend) {
    this.backend = backend;
  }

  /**
   * Resizes {@code imageCount} planar RGB images with values in [0, 255].
   *
   * @param taps for each output column and then each output row, the first source index followed by
   *     {@code spec.tapCount()} weights
   * @param affine three scales and then three shifts, which are applied to the resized channels
   */
  public final void resizeImages(
      ResizeSpec spec, Buffer taps, float[] affine, int imageCount, Buffer source, Buffer output) {
    if (imageCount < 1 || affine.length != 2 * CHANNEL_COUNT) {
      throw new BadInputException(
          "imageCount must be positive and affine.length must be 6; got imageCount=%s, affine.length=%s"
              .formatted(imageCount, affine.length));
    }
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      guard.acquireBuffer(backend, "taps", taps, spec.getTableSize());
      guard.acquireBuffer(backend, "source", source, imageCount * spec.getSourceElementCount());
      guard.acquireBuffer(backend, "output", output, imageCount * spec.getOutputElementCount());
      launchResize(spec, taps, affine, imageCount, source, output);
    }
  }

  /**
   * Sums the outer products of {@code row - origin} over {@code rowCount} rows, in float64 and in a
   * fixed order.
   *
   * @param accumulate whether to add to {@code sums} instead of overwriting it
   * @param sums a square row-major matrix of doubles, of which only the lower triangle is defined
   */
  public final void addOuterProducts(
      int rowCount, Buffer rows, Buffer origin, boolean accumulate, Buffer sums) {
    if (rowCount < 1) {
      throw new BadInputException("rowCount must be positive; got " + rowCount);
    }
    long width = Math.toIntExact(origin.size());
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      guard.acquireBuffer(backend, "rows", rows, rowCount * width);
      guard.acquireBuffer(backend, "origin", origin, width);
      guard.acquireBuffer(backend, "sums", sums, FLOATS_PER_DOUBLE * width * width);
      launchOuterProducts(rowCount, rows, origin, accumulate, sums);
    }
  }

  protected abstract void launchResize(
      ResizeSpec spec, Buffer taps, float[] affine, int imageCount, Buffer source, Buffer output);

  protected abstract void launchOuterProducts(
      int rowCount, Buffer rows, Buffer origin, boolean accumulate, Buffer sums);
}
