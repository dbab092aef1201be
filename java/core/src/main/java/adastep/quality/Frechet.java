package adastep.quality;

import adastep.AdastepException;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.ejml.data.DMatrixRMaj;
import org.ejml.dense.row.factory.DecompositionFactory_DDRM;
import org.ejml.dense.row.factory.DecompositionFactory_MT_DDRM;

/**
 * Computes the Fréchet distance {@code |m1 - m2|^2 + trace(C1 + C2 - 2 sqrt(C1 C2))}. With {@code
 * C1 = R' R}, {@code C1 C2} has the eigenvalues of the symmetric {@code R C2 R'}. They are
 * therefore real even for singular covariances, and no diagonal regularisation is needed.
 */
final class Frechet {
  private Frechet() {}

  static double computeDistance(FeatureStatistics first, FeatureStatistics second) {
    double distance = 0;
    for (int i = 0; i < first.getWidth(); i++) {
      distance +=
          Math.pow(first.mean[i] - second.mean[i], 2)
              + first.covariance[i][i]
              + second.covariance[i][i];
    }
    double[][] factor = first.getCovarianceFactor();
    double[][] product =
        Matrices.multiplySymmetric(
            Matrices.multiplyMatrices(factor, second.covariance), Matrices.transposeMatrix(factor));
    double[] eigenvalues = SymmetricEigenvalues.computeEigenvalues(product);
    return Math.max(
        0, distance - 2 * Arrays.stream(eigenvalues).map(Frechet::computeClampedSqrt).sum());
  }

  /**
   * Returns an R with {@code R' R = covariance}: the centred features if the set has low rank, else
   * the Cholesky factor if it exists, else the scaled eigenvectors.
   */
  static double[][] factorCovariance(FeatureStatistics statistics) {
    if (statistics.isLowRank()) {
      double scale = 1 / Math.sqrt(statistics.sampledFeatures.length - 1);
      return Arrays.stream(statistics.sampledFeatures)
          .map(row ->
              IntStream.range(0, row.length)
                  .mapToDouble(i -> scale * (row[i] - statistics.mean[i]))
                  .toArray())
          .toArray(double[][]::new);
    }
    var cholesky = DecompositionFactory_MT_DDRM.chol(statistics.getWidth(), /* lower= */ true);
    if (cholesky.decompose(new DMatrixRMaj(statistics.covariance))) {
      return Matrices.transposeMatrix(cholesky.getT(null).get2DData());
    }
    var eigendecomposition = DecompositionFactory_DDRM.eig(statistics.getWidth(), true, true);
    if (!eigendecomposition.decompose(new DMatrixRMaj(statistics.covariance))) {
      throw new AdastepException("the eigendecomposition of the covariance did not converge");
    }
    return IntStream.range(0, eigendecomposition.getNumberOfEigenvalues())
        .mapToObj(i -> {
          double scale = computeClampedSqrt(eigendecomposition.getEigenvalue(i).real);
          return Arrays.stream(eigendecomposition.getEigenVector(i).getData())
              .map(x -> x * scale)
              .toArray();
        })
        .toArray(double[][]::new);
  }

  /** Rounding can make an eigenvalue of a singular covariance negative. */
  private static double computeClampedSqrt(double eigenvalue) {
    return Math.sqrt(Math.max(0, eigenvalue));
  }
}
