package adastep.pipeline;

import adastep.backend.Backend;
import adastep.backend.DeviceFullException;
import adastep.backend.Precision;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.nn.DenoiserConfig;
import adastep.nn.DenoiserGraph;
import adastep.nn.TextShape;
import adastep.pipeline.latent.LatentCodec;
import adastep.spi.NetworkLoader;
import java.util.Locale;

/**
 * The device memory that a latent pipeline needs for one image.
 *
 * @param denoiserBytes the denoiser's weights, and the activations of one step
 */
record MemoryRequirement(
    long denoiserBytes, long textEncoderBytes, LatentCodec.MemoryEstimate decoder) {

  static long estimateDenoiserBytes(
      DenoiserConfig config,
      TensorStore store,
      TextShape textShape,
      boolean isGuided,
      Backend backend,
      Precision precision) {
    DenoiserGraph graph = config.buildGraph(store, DataType.valueOf(precision.name()), textShape);
    return graph.listSamplingGraphs().stream()
            .mapToLong(NetworkLoader.of(backend)::estimateBytes)
            .sum()
        + (isGuided ? 2 : 1) * GraphMemory.estimateActivationBytes(graph.denoiser());
  }

  /**
   * Throws unless the pipeline fits with a tiled decoder. The text encoder counts even if it is
   * released, because a new prompt loads it again while the decoder is loaded.
   */
  void requireFit(long freeBytes, String description, Backend backend) {
    long decoderBytes = decoder.weightBytes() + decoder.tiledActivationBytes();
    long requiredBytes = denoiserBytes + textEncoderBytes + decoderBytes;
    if (requiredBytes > freeBytes) {
      throw new DeviceFullException(
          "%s needs %s of memory, but %s has %s available: use a smaller size, a 16-bit precision or another device"
              .formatted(
                  description,
                  formatBytes(requiredBytes),
                  backend.getName(),
                  formatBytes(freeBytes)),
          0);
    }
  }

  /** Returns the part of {@code freeBytes} that remains for the autoencoder's activations. */
  long computeActivationLimit(long freeBytes) {
    return Math.max(0, freeBytes - denoiserBytes - textEncoderBytes - decoder.weightBytes());
  }

  private static String formatBytes(long byteCount) {
    return String.format(Locale.ROOT, "%,d MiB", Math.ceilDiv(byteCount, 1 << 20));
  }
}
