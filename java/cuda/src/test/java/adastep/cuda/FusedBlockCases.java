package adastep.cuda;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.backend.OpCase;
import adastep.backend.Precision;
import adastep.backend.ReferenceOps;
import adastep.graph.Window;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Compares each fused kernel with {@link ReferenceOps} at its tile boundaries. */
abstract class FusedBlockCases {
  /** Float16 rounds values near 45 by 0.009 on average, which is 0.7% after the norm. */
  private static final double LARGE_MEAN_TOLERANCE = 1e-2;

  abstract CudaBackend openBackend(String kernelSelection);

  abstract static class Mma extends FusedBlockCases {
    @ParameterizedTest
    @ValueSource(strings = {"mma-8x2-2x2x1", "mma-7x2-1x2x2", "mma-4x1-1x1x16", "mma-2x1-2x2x4"})
    void everyWindowMatchesTheReference(String kernelSelection) {
      assertMatchesReference(
          kernelSelection, BlockGraphs.createResidualBlock(9, 11, 24, 40, 4), 2, 3, 3);
      assertMatchesReference(kernelSelection, BlockGraphs.createUpsample(5, 9, 20, 18), 2, 2, 2);
      assertMatchesReference(
          kernelSelection,
          BlockGraphs.createResize(new Window(3, 3, 2, 0, 0, 1, 1), false, 18, 20, 8, 24),
          2,
          2,
          2);
      assertMatchesReference(
          kernelSelection,
          BlockGraphs.createResize(Window.createSquare(3, 2, 1), false, 7, 19, 17, 8),
          2,
          2,
          2);
      assertMatchesReference(kernelSelection, BlockGraphs.createAttention(3, 5, 32), 2, 3, 5);
    }

    /** Covers more channels than threads, a separate coefficient launch, and a single fragment. */
    @ParameterizedTest
    @CsvSource({"mma-2x1-1x1x4, 3, 4, 96", "mma-8x2-2x1x1, 33, 25, 24", "mma-8x1-4x1x1, 9, 9, 24"})
    void eachSourceOfCoefficientsMatchesTheReference(
        String kernelSelection, int height, int width, int channels) {
      assertMatchesReference(
          kernelSelection,
          BlockGraphs.createResidualBlock(height, width, channels, 24, 3),
          2,
          3,
          3);
    }

    @Test
    void statisticsTolerateLargeMeanAndPropagateNan() {
      assertStatisticsAreStable("mma-4x1-1x1x4");
    }
  }

  abstract static class Wgmma extends FusedBlockCases {
    /** Covers tiles of 1, 2 and 4 images, partial channel blocks, and several iterations. */
    @ParameterizedTest
    @CsvSource({"32, 16, 16, 72, 3", "16, 8, 48, 136, 5", "8, 8, 8, 200, 9", "24, 8, 72, 128, 1"})
    void residualBlockMatchesTheReference(
        int height, int width, int channels, int outputChannels, int batchSize) {
      assertMatchesReference(
          "wgmma",
          BlockGraphs.createResidualBlock(height, width, channels, outputChannels, 4),
          batchSize,
          3,
          3);
    }

    @ParameterizedTest
    @CsvSource({"8, 16, 8, 16, 5", "16, 8, 104, 72, 1"})
    void upsampleMatchesTheReference(
        int height, int width, int channels, int outputChannels, int batchSize) {
      assertMatchesReference(
          "wgmma",
          BlockGraphs.createUpsample(height, width, channels, outputChannels),
          batchSize,
          2,
          2);
    }

    @Test
    void statisticsTolerateLargeMeanAndPropagateNan() {
      assertStatisticsAreStable("wgmma");
    }
  }

  abstract static class Attention extends FusedBlockCases {
    /**
     * The last convolution is fused only if {@code height} and {@code width} are multiples of the
     * tile size; it then reads the attention output's statistics.
     */
    @ParameterizedTest
    @CsvSource({"16, 16, 2, 2", "8, 24, 2, 2", "5, 7, 1, 3"})
    void attentionBlockMatchesTheReference(
        int height, int width, int fusedStepCount, int stepCount) {
      assertMatchesReference(
          "wgmma", BlockGraphs.createAttention(height, width, 256), 2, fusedStepCount, stepCount);
    }
  }

  void assertMatchesReference(
      String kernelSelection, OpCase block, int batchSize, int fusedStepCount, int stepCount) {
    assertMatchesReference(
        kernelSelection, block, batchSize, fusedStepCount, stepCount, CudaCases.HALF_OP_TOLERANCE);
  }

  void assertStatisticsAreStable(String kernelSelection) {
    assertMatchesReference(
        kernelSelection, BlockGraphs.createLargeMeanGraph(16, 16), 2, 2, 2, LARGE_MEAN_TOLERANCE);
  }

  /** Also checks that a second run is bitwise identical, and that NaN affects only its image. */
  private void assertMatchesReference(
      String kernelSelection,
      OpCase block,
      int batchSize,
      int fusedStepCount,
      int stepCount,
      double tolerance) {
    OpCase.Inputs inputs = block.generateInputs(batchSize, false);
    try (CudaBackend backend = openBackend(kernelSelection)) {
      CudaProgram program =
          (CudaProgram) block.loadNetwork(backend, Precision.FLOAT16).program(batchSize);
      assertThat(program.getNetworkSteps())
          .as(block.name)
          .hasSize(stepCount)
          .filteredOn(FusedBlock.class::isInstance)
          .hasSize(fusedStepCount);
      float[] output = block.runProgram(backend, program, inputs);
      assertClose(output, block.computeReference(inputs), tolerance);

      inputs.images()[0] = Float.NaN;
      float[] nanOutput = block.runProgram(backend, program, inputs);
      int imageSize = output.length / batchSize;
      assertThat(IntStream.range(0, imageSize)).allMatch(i -> Float.isNaN(nanOutput[i]));
      assertThat(Arrays.copyOfRange(nanOutput, imageSize, output.length))
          .isEqualTo(Arrays.copyOfRange(output, imageSize, output.length));
    } catch (AssertionError e) {
      throw new AssertionError(kernelSelection + ", " + block.name + ": " + e.getMessage(), e);
    }
  }
}
