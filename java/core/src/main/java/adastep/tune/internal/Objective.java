package adastep.tune.internal;

import adastep.backend.Batch;
import adastep.model.FeatureExtractor;
import adastep.tune.DataFeatures;
import adastep.tune.Distance;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The losses of one tuning run. They are calibrated on the teacher's samples on first use. */
public final class Objective {
  static final TuningLoss.Weights TEACHER_WEIGHTS = new TuningLoss.Weights(Math.sqrt(3), 4);

  /** The mean term dominates, because the teacher's samples are not the target. */
  private static final TuningLoss.Weights DATA_WEIGHTS = new TuningLoss.Weights(1, 16);

  private final Distance distance;
  private final Distance elementDistance;
  private final ReferenceSet trainingSet;
  private final @Nullable FeatureExtractor modelFeatures;
  private final int batchSize;
  private final double clipRange;
  private final @Nullable DataFeatures dataFeatures;
  private @Nullable TuningLoss teacherLoss;

  /**
   * Defines the losses.
   *
   * @param distance the distance that is reported as the error
   * @param elementDistance the teacher loss if {@code modelFeatures} is null
   * @param modelFeatures the features of the teacher loss, or null
   * @param batchSize the maximum sample count of a call of {@code modelFeatures}
   * @param clipRange the magnitude to which samples are clamped before features are computed
   * @param dataFeatures target features; if non-null, a last stage is tuned towards them
   */
  public Objective(
      Distance distance,
      Distance elementDistance,
      ReferenceSet trainingSet,
      @Nullable FeatureExtractor modelFeatures,
      int batchSize,
      double clipRange,
      @Nullable DataFeatures dataFeatures) {
    this.distance = distance;
    this.elementDistance = elementDistance;
    this.trainingSet = trainingSet;
    this.modelFeatures = modelFeatures;
    this.batchSize = batchSize;
    this.clipRange = clipRange;
    this.dataFeatures = dataFeatures;
  }

  @Nullable DataFeatures getDataFeatures() {
    return dataFeatures;
  }

  /** Returns the loss without features. */
  TuningLoss getErrorLoss() {
    return TuningLoss.ofDistance(distance);
  }

  /** Returns the loss whose target is the teacher's samples. */
  TuningLoss getTeacherLoss() {
    if (teacherLoss == null) {
      teacherLoss =
          modelFeatures == null
              ? TuningLoss.ofDistance(elementDistance)
              : TuningLoss.ofFeatures(
                  distance,
                  1 / computeStandardDeviation(),
                  new FeatureEmbedding(modelFeatures, batchSize, clipRange, trainingSet),
                  TEACHER_WEIGHTS);
    }
    return teacherLoss;
  }

  /** Returns the loss whose mean term has the mean of {@code target} in place of the teacher's. */
  TuningLoss createDataLoss(DataFeatures target) {
    FeatureExtractor extractor =
        (batch, samples) ->
            List.of(
                FloatVectors.concatenateVectors(
                    target.extractor().apply(splitSamples(batch, samples))));
    FeatureEmbedding embedding =
        new FeatureEmbedding(extractor, trainingSet.size(), Double.POSITIVE_INFINITY, trainingSet);
    float[] targetMean = new float[target.mean().length];
    IntStream.range(0, targetMean.length).forEach(i -> targetMean[i] = (float) target.mean()[i]);
    return TuningLoss.ofFeatures(distance, 1 / computeStandardDeviation(), embedding, DATA_WEIGHTS)
        .withTargetMean(embedding.standardizeRow(targetMean));
  }

  /**
   * Returns the standard deviation of the teacher's samples in {@code distance}, or 1 if it is 0.
   */
  private double computeStandardDeviation() {
    List<float[]> samples = trainingSet.samples();
    double variance =
        IntStream.range(1, samples.size())
            .mapToDouble(i -> Math.pow(distance.between(samples.get(i - 1), samples.get(i)), 2) / 2)
            .average()
            .orElse(0);
    return variance > 0 ? Math.sqrt(variance) : 1;
  }

  private static List<float[]> splitSamples(Batch batch, float[] samples) {
    int elementCount = (int) batch.getElementsPerSample();
    return IntStream.range(0, batch.getSampleCount())
        .mapToObj(i -> Arrays.copyOfRange(samples, i * elementCount, (i + 1) * elementCount))
        .toList();
  }
}
