package adastep.checkpoint.format;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.Progress;
import adastep.graph.DataType;
import adastep.graph.Weights;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RangeReadTest {
  /** Larger than the chunk in which a file is read. */
  private static final int SIZE = 70_000;

  @TempDir Path directory;

  @ParameterizedTest
  @CsvSource({"F32, FLOAT32", "F16, FLOAT16", "BF16, BFLOAT16"})
  void readsRangesOfStoredTensor(StorageType type, DataType expectedType) throws IOException {
    float[] values = new float[SIZE];
    for (int i = 0; i < SIZE; i++) {
      values[i] = i % 251 - 125;
    }
    try (TensorStore store = openStore(type, values)) {
      Weights weights = store.takeTensor("a.weight", SIZE);
      assertThat(weights.getStoredType()).isEqualTo(expectedType);
      assertRangesEqual(weights, values);
      assertThat(Weights.concatenateWeights(List.of(weights, weights)).getStoredType())
          .isEqualTo(expectedType);
      assertThat(Weights.concatenateWeights(List.of(weights, Weights.of(1))).getStoredType())
          .isEqualTo(DataType.FLOAT32);
    }
  }

  @Test
  void readsRangesAcrossConcatenatedParts() {
    Weights seeded = new SeededTensors(3).takeTensor("a.weight", 4, 5);
    float[] expected = Arrays.copyOf(seeded.readValues(), 42);
    expected[20] = 7;
    expected[21] = 8;
    System.arraycopy(expected, 0, expected, 22, 20);
    assertRangesEqual(
        Weights.concatenateWeights(List.of(seeded, Weights.of(7, 8), seeded)), expected);
  }

  @Test
  void rejectsNonFiniteValueInRange() throws IOException {
    try (TensorStore store = openStore(StorageType.F16, new float[] {1, 2, Float.NaN})) {
      assertThatThrownBy(() -> store.takeTensor("a.weight", 3).readRange(1, 2, new float[5], 3))
          .isInstanceOf(BadInputException.class)
          .hasMessageContaining("contains NaN");
    }
  }

  /** Compares seeded random ranges of {@code weights}, and all of them, with {@code expected}. */
  static void assertRangesEqual(Weights weights, float[] expected) {
    assertThat(weights.readValues()).isEqualTo(expected);
    Random random = new Random(1);
    for (int i = 0; i < 20; i++) {
      int startIndex = random.nextInt(expected.length);
      int count = random.nextInt(expected.length - startIndex + 1);
      float[] actual = new float[count + 4];
      weights.readRange(startIndex, count, actual, 3);
      float[] expectedRange = new float[actual.length];
      System.arraycopy(expected, startIndex, expectedRange, 3, count);
      assertThat(actual).isEqualTo(expectedRange);
    }
  }

  private TensorStore openStore(StorageType type, float[] values) throws IOException {
    String file =
        new TensorFiles().addTensor("a.weight", type, values, values.length).writeFile(directory);
    return WeightsFile.open(file, _ -> false, Progress.NONE);
  }
}
