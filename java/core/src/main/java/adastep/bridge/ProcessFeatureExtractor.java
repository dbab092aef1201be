package adastep.bridge;

import adastep.backend.Batch;
import adastep.model.FeatureExtractor;
import adastep.model.Shape;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;

/**
 * Extracts one layer of features in a model's process. A diverged sample is replaced by zeros in
 * the request, and its features are NaN.
 */
final class ProcessFeatureExtractor implements FeatureExtractor {
  private final ModelProcess process;
  private final Shape shape;

  /** The width of the first response, or 0 before it. */
  private int featureCount;

  ProcessFeatureExtractor(ModelProcess process, Shape shape) {
    this.process = process;
    this.shape = shape;
  }

  @Override
  public List<float[]> extractFeatures(Batch batch, float[] samples) {
    int sampleCount = batch.getSampleCount();
    int elementCount = shape.elements();
    float[] finiteSamples = samples.clone();
    BitSet divergedSamples = new BitSet();
    for (int i = 0; i < sampleCount; i++) {
      if (ProcessModel.computeMaxMagnitude(samples, i * elementCount, elementCount)
          > ProcessModel.OVERFLOW_THRESHOLD) {
        divergedSamples.set(i);
        Arrays.fill(finiteSamples, i * elementCount, (i + 1) * elementCount, 0);
      }
    }
    float[] features =
        process.runExchange(
            "while extracting features",
            codec -> {
              float[] values =
                  codec.extractFeatures(shape, batch.getFirstIndex(), sampleCount, finiteSamples);
              requireConstantWidth(values.length / sampleCount);
              return values;
            });
    divergedSamples.stream()
        .forEach(i -> Arrays.fill(features, i * featureCount, (i + 1) * featureCount, Float.NaN));
    return List.of(features);
  }

  private void requireConstantWidth(int actualCount) throws ProtocolCodec.ProtocolException {
    if (featureCount != 0 && actualCount != featureCount) {
      throw new ProtocolCodec.ProtocolException(
          "returned %d features per sample after %d".formatted(actualCount, featureCount));
    }
    featureCount = actualCount;
  }
}
