package adastep.quality;

import java.util.Arrays;
import java.util.Objects;

/**
 * The kernel distance of Bińkowski et al. (2018): the unbiased estimate of the squared maximum mean
 * discrepancy, for the kernel {@code (x . y / width + 1)^3}, over all pairs of sampled images.
 */
final class Kid {
  private Kid() {}

  static Measurement computeDistance(FeatureStatistics first, FeatureStatistics second) {
    double[][] crossKernel =
        applyKernel(
            Matrices.multiplyMatrices(
                first.sampledFeatures, Matrices.transposeMatrix(second.sampledFeatures)),
            first.getWidth());
    Measurement firstTerm = computeKernelDifference(first, crossKernel);
    Measurement secondTerm = computeKernelDifference(second, Matrices.transposeMatrix(crossKernel));
    // Each image occurs on both sides of the pairs, which doubles its contribution to the error.
    return new Measurement(
        firstTerm.mean() + secondTerm.mean(),
        2
            * Math.hypot(
                Objects.requireNonNull(firstTerm.error()),
                Objects.requireNonNull(secondTerm.error())));
  }

  /** Returns each row's mean kernel value with the other rows. */
  static double[] computeWithinSetMeans(double[][] rows) {
    double[][] kernel =
        applyKernel(
            Matrices.multiplySymmetric(rows, Matrices.transposeMatrix(rows)), rows[0].length);
    double[] means = new double[rows.length];
    Arrays.setAll(means, i -> (Arrays.stream(kernel[i]).sum() - kernel[i][i]) / (rows.length - 1));
    return means;
  }

  /** Returns the mean over images of the within-set minus the cross-set kernel mean. */
  private static Measurement computeKernelDifference(
      FeatureStatistics statistics, double[][] crossKernel) {
    double[] withinSetMeans = statistics.getWithinSetKernelMeans();
    double[] differences = new double[withinSetMeans.length];
    Arrays.setAll(
        differences,
        i -> withinSetMeans[i] - Arrays.stream(crossKernel[i]).sum() / crossKernel[i].length);
    return Measurement.of(differences);
  }

  private static double[][] applyKernel(double[][] dotProducts, int width) {
    for (double[] row : dotProducts) {
      for (int j = 0; j < row.length; j++) {
        double base = row[j] / width + 1;
        row[j] = base * base * base;
      }
    }
    return dotProducts;
  }
}
