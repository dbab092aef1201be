package adastep.analytic;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import adastep.backend.Backend;
import adastep.backend.Buffer;

/** Asserts that sample moments are within four standard errors of a closed form. */
public final class PathMoments {
  private PathMoments() {}

  public static void assertMomentsMatch(Backend backend, GaussianPath path, int sampleCount) {
    try (Buffer finalStates = backend.allocate((long) sampleCount * path.result().getDimension())) {
      path.simulate(7, 0, sampleCount, finalStates);
      assertMomentsMatch(finalStates.toArray(), path.result());
    }
  }

  static void assertMomentsMatch(float[] samples, Gaussian expected) {
    int dimension = expected.getDimension();
    int sampleCount = samples.length / dimension;
    double standardDeviation = Math.sqrt(expected.getVariance());
    for (int i = 0; i < dimension; i++) {
      double[] momentSums = new double[3];
      for (int index = i; index < samples.length; index += dimension) {
        double z = (samples[index] - expected.getMean(i)) / standardDeviation;
        momentSums[0] += z;
        momentSums[1] += z * z;
        momentSums[2] += z * z * z * z;
      }
      assertThat(momentSums[0] / sampleCount)
          .as("mean")
          .isCloseTo(0, within(4 * Math.sqrt(1.0 / sampleCount)));
      assertThat(momentSums[1] / sampleCount)
          .as("variance")
          .isCloseTo(1, within(4 * Math.sqrt(2.0 / sampleCount)));
      assertThat(momentSums[2] / sampleCount)
          .as("kurtosis")
          .isCloseTo(3, within(4 * Math.sqrt(96.0 / sampleCount)));
    }
  }
}
