package adastep.quality;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import java.util.Arrays;
import java.util.Random;
import org.ejml.dense.row.RandomMatrices_DDRM;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SymmetricEigenvaluesTest {
  @ParameterizedTest
  @CsvSource({"1, 1, 1", "2, 2, 1", "3, 0, 1", "65, 65, 1", "150, 150, 1e70", "150, 9, 1e-160"})
  void recoversKnownSpectrum(int matrixSize, int rank, double scale) {
    Random random = new Random(matrixSize);
    double[] expected = new double[matrixSize];
    Arrays.setAll(expected, i -> i < rank ? scale * random.nextGaussian() : 0);
    double[][] matrix =
        RandomMatrices_DDRM.symmetricWithEigenvalues(matrixSize, random, expected).get2DData();

    double[] actual = SymmetricEigenvalues.computeEigenvalues(matrix);

    Arrays.sort(actual);
    Arrays.sort(expected);
    assertThat(actual).containsExactly(expected, within(1e-12 * scale));
  }
}
