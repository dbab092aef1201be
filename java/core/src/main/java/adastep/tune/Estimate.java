package adastep.tune;

import java.util.Arrays;

/**
 * An estimate of the mean distance from the teacher.
 *
 * @param mean the mean over the seeds; infinite if any sample is not finite
 * @param standardError the standard error of {@code mean}; infinite if it is undefined
 * @param seedCount the number of seeds
 */
public record Estimate(double mean, double standardError, int seedCount) {
  /**
   * {@return the mean and standard error of {@code distances}}
   *
   * @param distances one distance per seed
   */
  public static Estimate of(double[] distances) {
    int distanceCount = distances.length;
    double mean = Arrays.stream(distances).sum() / distanceCount;
    double sumOfSquares =
        Arrays.stream(distances).map(distance -> (distance - mean) * (distance - mean)).sum();
    boolean hasStandardError = distanceCount > 1 && Double.isFinite(mean);
    return new Estimate(
        mean,
        hasStandardError
            ? Math.sqrt(sumOfSquares / (distanceCount - 1) / distanceCount)
            : Double.POSITIVE_INFINITY,
        distanceCount);
  }
}
