package adastep.quality;

import java.util.stream.IntStream;

/**
 * Products of matrices that are stored as arrays of rows. The JIT compiler vectorises these loops,
 * and not those of EJML, whose rows share one array.
 */
final class Matrices {
  /** The number of rows of the right operand per cache block. */
  private static final int BLOCK_ROWS = 32;

  private Matrices() {}

  static double[][] multiplyMatrices(double[][] left, double[][] right) {
    double[][] result = new double[left.length][right[0].length];
    addProduct(left, right, result, false);
    return result;
  }

  /** Adds {@code left * right} to {@code sums}, or only its lower triangle if {@code lowerOnly}. */
  static void addProduct(double[][] left, double[][] right, double[][] sums, boolean lowerOnly) {
    for (int blockStart = 0; blockStart < right.length; blockStart += BLOCK_ROWS) {
      int startRow = blockStart;
      int endRow = Math.min(blockStart + BLOCK_ROWS, right.length);
      IntStream.range(0, left.length)
          .parallel()
          .forEach(i ->
              addWeightedRows(
                  left[i], right, startRow, endRow, sums[i], lowerOnly ? i + 1 : sums[i].length));
    }
  }

  /** Returns {@code left * right}, which must be symmetric. Only one triangle is computed. */
  static double[][] multiplySymmetric(double[][] left, double[][] right) {
    double[][] result = new double[left.length][left.length];
    addProduct(left, right, result, true);
    mirrorLowerTriangle(result);
    return result;
  }

  /** Copies the lower triangle of {@code matrix} to its upper triangle. */
  static void mirrorLowerTriangle(double[][] matrix) {
    for (int i = 0; i < matrix.length; i++) {
      for (int j = 0; j < i; j++) {
        matrix[j][i] = matrix[i][j];
      }
    }
  }

  static double[][] transposeMatrix(double[][] matrix) {
    double[][] result = new double[matrix[0].length][matrix.length];
    for (int i = 0; i < matrix.length; i++) {
      for (int j = 0; j < result.length; j++) {
        result[j][i] = matrix[i][j];
      }
    }
    return result;
  }

  private static void addWeightedRows(
      double[] weights, double[][] rows, int startRow, int endRow, double[] sum, int length) {
    for (int k = startRow; k < endRow; k += 2) {
      double[] firstRow = rows[k];
      double[] secondRow = rows[Math.min(k + 1, endRow - 1)];
      double firstWeight = weights[k];
      double secondWeight = k + 1 < endRow ? weights[k + 1] : 0;
      for (int j = 0; j < length; j++) {
        sum[j] += firstWeight * firstRow[j] + secondWeight * secondRow[j];
      }
    }
  }
}
