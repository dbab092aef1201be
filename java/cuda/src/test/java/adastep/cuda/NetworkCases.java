package adastep.cuda;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.backend.Network;
import adastep.backend.OpCase;
import adastep.backend.Precision;
import adastep.graph.Window;
import adastep.spi.DeviceProgram;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.bytedeco.javacpp.PointerScope;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests specific to the CUDA back end: tile boundaries and size limits. */
abstract class NetworkCases {
  abstract CudaBackend openBackend(Precision precision);

  @ParameterizedTest
  @CsvSource({
    "65, 2, 16",
    "129, 1, 24",
    "70, 1, 88",
    "33, 2, 168",
    "40, 1, 88",
    "35, 1, 168",
    "18, 1, 264",
    "35, 1, 512",
    "70, 2, 160",
    "256, 1, 32",
    "257, 1, 32",
    "5, 1, 520"
  })
  void attentionAtTileBoundariesMatchesTheReference(int tokenCount, int headCount, int headWidth) {
    assertMatchesInBothPrecisions(Graphs.createAttention(tokenCount, headCount, headWidth));
  }

  /**
   * Covers a partial last slab, idle columns, a group wider than a slab, many chunks, and Stable
   * Diffusion's widest layers.
   */
  @ParameterizedTest
  @CsvSource({
    "10, 88, 11",
    "300, 120, 10",
    "20, 144, 2",
    "8300, 16, 4",
    "200, 13, 1",
    "16, 2560, 32",
    "9, 1920, 32",
    "67000, 8, 2"
  })
  void groupNormInEachTilingMatchesTheReference(int pixelCount, int channels, int groupCount) {
    assertMatchesInBothPrecisions(Graphs.createNorm(pixelCount, channels, groupCount));
  }

  /**
   * Covers an image larger than a slab, groups that span two slabs and both inputs, and odd channel
   * counts.
   */
  @ParameterizedTest
  @CsvSource({"800, 8, 2", "70, 72, 1", "45, 9, 3"})
  void sharesProducerStatisticsBetweenTwoNorms(int pixelCount, int channels, int groupCount) {
    assertMatchesInBothPrecisions(
        Graphs.createUpsampleAndTwoNorms(pixelCount, channels, groupCount));
  }

  @ParameterizedTest
  @EnumSource(names = {"FLOAT16", "FLOAT32"})
  void nonFiniteValueAffectsOnlyItsImage(Precision precision) {
    List<OpCase> graphs =
        List.of(
            Graphs.createConvolution(Window.SAME_3X3, 9, 16),
            Graphs.createConvolution(Window.POINTWISE, 9, 16),
            Graphs.createNorm(9, 16, 2),
            Graphs.createNorm(9, 6, 2),
            Graphs.createAttention(9, 1, 16));
    float overflow = precision == Precision.FLOAT16 ? 1e5f : Float.POSITIVE_INFINITY;
    try (CudaBackend backend = openBackend(precision)) {
      for (OpCase graph : graphs) {
        DeviceProgram program = graph.loadNetwork(backend, precision).program(2);
        for (float nonFiniteValue : new float[] {Float.NaN, overflow}) {
          OpCase.Inputs inputs = graph.generateInputs(2, true);
          inputs.images()[4] = nonFiniteValue;
          float[] output = graph.runProgram(backend, program, inputs);
          assertThat(isRangeFinite(output, 0, output.length / 2)).as(graph.name).isFalse();
          assertThat(isRangeFinite(output, output.length / 2, output.length))
              .as(graph.name)
              .isTrue();
        }
      }
    }
  }

  /** The inputs exceed the range of float16. TF32 has the precision of float16. */
  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void bfloat16HasTheRangeOfFloat32(int windowSize) {
    OpCase graph =
        Graphs.createConvolution(Window.createSquare(windowSize, 1, windowSize / 2), 40, 64);
    graph.inputDistribution = random -> 1e6 * random.nextGaussian();
    OpCase.Inputs inputs = graph.generateInputs(2, true);
    try (CudaBackend backend = openBackend(Precision.BFLOAT16)) {
      DeviceProgram program = graph.loadNetwork(backend, Precision.BFLOAT16).program(2);
      assertClose(
          graph.runProgram(backend, program, inputs),
          graph.computeReference(inputs),
          CudaCases.HALF_OP_TOLERANCE);
    }
  }

  @Test
  void programOutlivesCreatingScopeAndThread() {
    OpCase graph = Graphs.createConvolution(Window.SAME_3X3, 9, 8);
    OpCase.Inputs inputs = graph.generateInputs(3, true);
    try (CudaBackend backend = openBackend(Precision.FLOAT32)) {
      DeviceProgram program =
          CompletableFuture.supplyAsync(
                  () -> {
                    try (PointerScope scope = new PointerScope()) {
                      return graph.loadNetwork(backend, Precision.FLOAT32).program(3);
                    }
                  })
              .join();
      System.gc();
      float[] batchOutput = graph.runProgram(backend, program, inputs);
      assertClose(batchOutput, graph.computeReference(inputs), 1e-5);
      OpCase.Inputs firstImage =
          new OpCase.Inputs(1, inputs.images(), inputs.conditioningRows(), true);
      assertThat(graph.runProgram(backend, program, firstImage))
          .isEqualTo(Arrays.copyOf(batchOutput, batchOutput.length / 3));
    }
  }

  @Test
  void rejectsBatchBeyondIndexRange() {
    try (CudaBackend backend = openBackend(Precision.FLOAT16)) {
      Network network = Graphs.createNorm(1 << 12, 8, 1).loadNetwork(backend, Precision.FLOAT16);
      assertThatThrownBy(() -> network.program(1 << 16))
          .isInstanceOf(BadInputException.class)
          .hasMessageContaining("2^31 elements")
          .hasMessageContaining("would fit");
    }
  }

  private void assertMatchesInBothPrecisions(OpCase graph) {
    OpCase.Inputs inputs = graph.generateInputs(2, true);
    float[] expected = graph.computeReference(inputs);
    for (Precision precision : List.of(Precision.FLOAT16, Precision.FLOAT32)) {
      try (CudaBackend backend = openBackend(precision)) {
        DeviceProgram program = graph.loadNetwork(backend, precision).program(2);
        double tolerance = precision == Precision.FLOAT16 ? CudaCases.HALF_OP_TOLERANCE : 1e-5;
        assertClose(graph.runProgram(backend, program, inputs), expected, tolerance);
      }
    }
  }

  private static boolean isRangeFinite(float[] values, int startIndex, int endIndex) {
    return IntStream.range(startIndex, endIndex).allMatch(i -> Float.isFinite(values[i]));
  }
}
