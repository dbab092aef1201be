package adastep.solver.internal;

import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Kernels;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import adastep.model.ModelSpec;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Applies a row with a clipping threshold per sample. The quantiles are computed on the host, so
 * each step synchronizes the device and cannot be captured in a graph.
 */
final class DynamicThresholding {
  private final Kernels kernels;
  private final double quantile;
  private final Buffer predictions;
  private final Batch singleSampleBatch;
  private final float[] magnitudes;

  /** {@code predictions} is scratch memory for the states of a full batch. */
  DynamicThresholding(Kernels kernels, ModelSpec spec, Buffer predictions) {
    this.kernels = kernels;
    this.quantile = spec.sampling().thresholdQuantile().orElseThrow();
    this.predictions = predictions;
    singleSampleBatch = spec.newBatch();
    magnitudes = new float[spec.shape().elements()];
  }

  void applyRow(Batch batch, StepRow row, StepBuffers buffers) {
    kernels.step(
        batch,
        row.toUnclippedPrediction(),
        new StepBuffers(buffers.x(), buffers.output(), predictions, List.of(), null));
    for (int sampleIndex = 0; sampleIndex < batch.getSampleCount(); sampleIndex++) {
      predictions.read(sampleIndex * batch.getElementsPerSample(), FloatBuffer.wrap(magnitudes));
      double threshold = Math.clamp(computeQuantile(), 1, Math.max(1, row.clip()));
      singleSampleBatch.moveTo(batch.getSeed(), batch.getFirstIndex() + sampleIndex, 1);
      kernels.step(
          singleSampleBatch, row.withThreshold(threshold), sliceSample(buffers, sampleIndex));
    }
  }

  /** Interpolates linearly between order statistics, as {@code torch.quantile} does. */
  private double computeQuantile() {
    for (int i = 0; i < magnitudes.length; i++) {
      magnitudes[i] = Math.abs(magnitudes[i]);
    }
    Arrays.sort(magnitudes);
    double rank = quantile * (magnitudes.length - 1);
    double lowerMagnitude = magnitudes[(int) rank];
    return lowerMagnitude
        + (rank - Math.floor(rank)) * (magnitudes[(int) Math.ceil(rank)] - lowerMagnitude);
  }

  private StepBuffers sliceSample(StepBuffers buffers, int sampleIndex) {
    long elementCount = singleSampleBatch.getElementsPerSample();
    return new StepBuffers(
        buffers.x().slice(sampleIndex * elementCount, elementCount),
        sliceIfPresent(
            buffers.output(), sampleIndex, singleSampleBatch.getOutputElementsPerSample()),
        buffers.next().slice(sampleIndex * elementCount, elementCount),
        buffers.history().stream()
            .map(buffer -> buffer.slice(sampleIndex * elementCount, elementCount))
            .toList(),
        sliceIfPresent(buffers.record(), sampleIndex, elementCount));
  }

  private static @Nullable Buffer sliceIfPresent(
      @Nullable Buffer buffer, int sampleIndex, long elementCount) {
    return buffer == null ? null : buffer.slice(sampleIndex * elementCount, elementCount);
  }
}
