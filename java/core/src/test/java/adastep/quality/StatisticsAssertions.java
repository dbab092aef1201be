package adastep.quality;

import static org.assertj.core.api.Assertions.assertThat;

import org.assertj.core.data.Offset;

/** Assertions on the package-private moments of {@link FeatureStatistics}. */
public final class StatisticsAssertions {
  private StatisticsAssertions() {}

  public static void assertMoments(
      FeatureStatistics actual, FeatureStatistics expected, Offset<Double> offset) {
    assertThat(actual.mean).containsExactly(expected.mean, offset);
    for (int i = 0; i < expected.getWidth(); i++) {
      assertThat(actual.covariance[i]).containsExactly(expected.covariance[i], offset);
    }
  }
}
