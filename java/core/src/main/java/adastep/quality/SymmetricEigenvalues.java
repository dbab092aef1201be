package adastep.quality;

import adastep.AdastepException;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.ejml.dense.row.decomposition.eig.symm.SymmetricQrAlgorithm_DDRM;

/**
 * Computes eigenvalues by a parallel Householder reduction to tridiagonal form, and EJML's QR
 * iteration. EJML's reduction of a 2,048-row matrix is slower than GPU feature extraction for
 * 50,000 images, because the JIT compiler does not vectorize it.
 */
final class SymmetricEigenvalues {
  /** Fixed, so that the order of summation does not depend on the number of cores. */
  private static final int ROWS_PER_TASK = 64;

  private SymmetricEigenvalues() {}

  /** Returns the eigenvalues of a symmetric {@code matrix} in any order, and overwrites it. */
  static double[] computeEigenvalues(double[][] matrix) {
    int size = matrix.length;
    double[] diagonal = new double[size];
    double[] offDiagonal = new double[size - 1];
    double[][] partialProducts = new double[Math.ceilDiv(size, ROWS_PER_TASK)][size];
    // The last reflection, A -= v w' + w v', is applied in the pass that multiplies by
    // nextReflector.
    double[] v = new double[size];
    double[] w = new double[size];
    for (int lastIndex = size - 1; lastIndex >= 0; lastIndex--) {
      updateRow(matrix[lastIndex], lastIndex, v, w, lastIndex + 1);
      diagonal[lastIndex] = matrix[lastIndex][lastIndex];
      if (lastIndex > 0) {
        double[] nextReflector = Arrays.copyOf(matrix[lastIndex], lastIndex);
        offDiagonal[lastIndex - 1] = convertToReflector(nextReflector);
        w = updateAndMultiply(matrix, v, w, nextReflector, partialProducts);
        v = nextReflector;
        double dotProduct = 0;
        for (int i = 0; i < lastIndex; i++) {
          dotProduct += v[i] * w[i];
        }
        addScaled(w, -dotProduct / 2, v, lastIndex);
      }
    }
    var qrAlgorithm = new SymmetricQrAlgorithm_DDRM();
    qrAlgorithm.setFastEigenvalues(true);
    if (!qrAlgorithm.process(size, diagonal, offDiagonal)) {
      throw new AdastepException("the eigenvalues of a covariance did not converge");
    }
    return IntStream.range(0, size).mapToDouble(qrAlgorithm::getEigenvalue).toArray();
  }

  /**
   * Replaces {@code x} by the v for which {@code (I - v v') x} is zero except in its last element,
   * and returns that element.
   */
  private static double convertToReflector(double[] x) {
    double scale = Arrays.stream(x).map(Math::abs).max().orElseThrow();
    if (scale == 0) {
      return 0;
    }
    double squaredNorm = 0;
    for (int i = 0; i < x.length; i++) {
      x[i] /= scale;
      squaredNorm += x[i] * x[i];
    }
    int lastIndex = x.length - 1;
    double norm = Math.copySign(Math.sqrt(squaredNorm), x[lastIndex]);
    x[lastIndex] += norm;
    double factor = 1 / Math.sqrt(norm * x[lastIndex]);
    Arrays.setAll(x, i -> factor * x[i]);
    return -norm * scale;
  }

  /**
   * Applies the reflection ({@code v}, {@code w}) to the leading block of {@code matrix} of size
   * {@code nextReflector.length}, and returns its product with {@code nextReflector}.
   */
  private static double[] updateAndMultiply(
      double[][] matrix,
      double[] v,
      double[] w,
      double[] nextReflector,
      double[][] partialProducts) {
    int size = nextReflector.length;
    int taskCount = Math.ceilDiv(size, ROWS_PER_TASK);
    IntStream.range(0, taskCount)
        .parallel()
        .forEach(taskIndex -> {
          Arrays.fill(partialProducts[taskIndex], 0, size, 0);
          for (int i = taskIndex * ROWS_PER_TASK;
              i < Math.min(size, (taskIndex + 1) * ROWS_PER_TASK);
              i++) {
            updateRow(matrix[i], i, v, w, size);
            addScaled(partialProducts[taskIndex], nextReflector[i], matrix[i], size);
          }
        });
    double[] product = new double[size];
    for (int taskIndex = 0; taskIndex < taskCount; taskIndex++) {
      addScaled(product, 1, partialProducts[taskIndex], size);
    }
    return product;
  }

  private static void updateRow(double[] row, int index, double[] v, double[] w, int length) {
    double vAtRow = v[index];
    double wAtRow = w[index];
    for (int j = 0; j < length; j++) {
      row[j] -= vAtRow * w[j] + wAtRow * v[j];
    }
  }

  private static void addScaled(double[] sum, double factor, double[] values, int length) {
    for (int j = 0; j < length; j++) {
      sum[j] += factor * values[j];
    }
  }
}
