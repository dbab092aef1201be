package adastep.data;

import adastep.data.sink.GridSink;
import adastep.data.sink.NpySink;
import adastep.data.sink.PngSink;
import adastep.model.Shape;
import java.nio.FloatBuffer;
import java.nio.file.Path;

/**
 * A consumer of generated samples. A sampler calls {@link #beginOutput}, then {@link #accept} in
 * index order, then {@link #finishOutput}, or {@link #abortOutput} after any failure.
 */
@FunctionalInterface
public interface ImageSink {
  /**
   * {@return a sink that writes the unmodified samples as one float32 {@code .npy} array}
   *
   * @param file the output file
   */
  static ImageSink ofNpyFile(Path file) {
    return new NpySink(file);
  }

  /**
   * {@return a sink that writes one PNG with the images in a square grid} The limit is {@link
   * Pictures#MAX_GRID_PIXELS} pixels.
   *
   * @param file the output file
   */
  static ImageSink ofGridFile(Path file) {
    return new GridSink(file);
  }

  /**
   * {@return a sink that writes one PNG per image} Each file is named by its sample index, as in
   * {@code 000042.png}, and replaces an existing file of that name.
   *
   * @param directory the output directory, which is created if necessary
   */
  static ImageSink pngs(Path directory) {
    return new PngSink(directory, _ -> true);
  }

  /**
   * Starts the output, and throws if the samples cannot be written.
   *
   * @param shape the shape of each sample
   * @param firstIndex the index of the first sample
   * @param sampleCount the total number of samples
   */
  default void beginOutput(Shape shape, long firstIndex, long sampleCount) {}

  /**
   * Consumes one batch.
   *
   * @param firstIndex the index of the first sample of the batch
   * @param sampleCount the number of samples in the batch
   * @param samples NCHW values from the buffer's position, valid only during this call
   */
  void accept(long firstIndex, int sampleCount, FloatBuffer samples);

  /** Completes the output. */
  default void finishOutput() {}

  /** Discards incomplete output. It may be called in any state, and does not throw. */
  default void abortOutput() {}
}
