package adastep.tune.internal;

import adastep.tune.Distance;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;

/** Vector arithmetic on float arrays. */
public final class FloatVectors {
  private FloatVectors() {}

  public static float[] concatenateVectors(List<float[]> vectors) {
    FloatBuffer result =
        FloatBuffer.allocate(vectors.stream().mapToInt(vector -> vector.length).sum());
    vectors.forEach(result::put);
    return result.array();
  }

  /**
   * Returns the RMS distance of each of {@code sampleCount} concatenated samples from its
   * reference.
   */
  public static DoubleStream computeRmsDistances(
      float[] samples, float[] references, int sampleCount) {
    int elementCount = samples.length / sampleCount;
    return IntStream.range(0, sampleCount)
        .mapToDouble(i ->
            Distance.RMS.between(
                Arrays.copyOfRange(samples, i * elementCount, (i + 1) * elementCount),
                Arrays.copyOfRange(references, i * elementCount, (i + 1) * elementCount)));
  }

  static double computeDotProduct(float[] left, float[] right) {
    double sum = 0;
    for (int i = 0; i < left.length; i++) {
      sum += (double) left[i] * right[i];
    }
    return sum;
  }

  public static double computeRms(float[] values) {
    return Math.sqrt(computeDotProduct(values, values) / values.length);
  }

  /** Returns {@code (perturbedValues - baseValues) / delta}, or zeros if {@code delta} is 0. */
  static float[] computeFiniteDifference(
      float[] perturbedValues, float[] baseValues, double delta) {
    return delta == 0
        ? new float[baseValues.length]
        : computeLinearCombination(
            new double[] {1 / delta, -1 / delta}, perturbedValues, baseValues);
  }

  /** Returns the sum of {@code weights[k] * vectors[k]}. */
  public static float[] computeLinearCombination(double[] weights, float[]... vectors) {
    float[] sum = new float[vectors[0].length];
    for (int k = 0; k < weights.length; k++) {
      float weight = (float) weights[k];
      for (int i = 0; i < sum.length; i++) {
        sum[i] += weight * vectors[k][i];
      }
    }
    return sum;
  }
}
