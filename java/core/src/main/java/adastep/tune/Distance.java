package adastep.tune;

import adastep.tune.internal.FloatVectors;
import java.util.function.UnaryOperator;

/**
 * The distance of a sample from its reference, as the root mean square of residuals. Any distance
 * can be expressed as one residual, but tuning converges faster on many signed residuals.
 */
@FunctionalInterface
public interface Distance {
  /** Compares samples element by element. */
  Distance RMS = ofFeatures(sample -> sample);

  /**
   * {@return the residuals, whose count must be the same for every call}
   *
   * @param sample the sample, which must not be modified
   * @param reference the teacher's sample, which must not be modified
   */
  float[] computeResiduals(float[] sample, float[] reference);

  /**
   * {@return a distance whose residuals are the differences of features}
   *
   * @param featureExtractor maps a sample to its feature vector
   */
  static Distance ofFeatures(UnaryOperator<float[]> featureExtractor) {
    return (sample, reference) -> {
      float[] residuals = featureExtractor.apply(sample).clone();
      float[] referenceFeatures = featureExtractor.apply(reference);
      for (int i = 0; i < residuals.length; i++) {
        residuals[i] -= referenceFeatures[i];
      }
      return residuals;
    };
  }

  /**
   * {@return the root mean square of the residuals, or infinity if one is not finite}
   *
   * @param sample the sample
   * @param reference the teacher's sample
   */
  default double between(float[] sample, float[] reference) {
    double distance = FloatVectors.computeRms(computeResiduals(sample, reference));
    return Double.isNaN(distance) ? Double.POSITIVE_INFINITY : distance;
  }
}
