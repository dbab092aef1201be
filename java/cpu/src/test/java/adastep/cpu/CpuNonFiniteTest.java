package adastep.cpu;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.OpCase;
import adastep.backend.Precision;
import adastep.backend.Purpose;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import adastep.graph.Pooling;
import adastep.graph.UnaryFunction;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp;
import adastep.spi.DeviceProgram;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Kernels must propagate non-finite values, because the sampler detects them only in its result.
 */
@ParameterizedClass
@MethodSource("adastep.cpu.InstructionSet#listSupported")
class CpuNonFiniteTest {
  private static final int IMAGE_COUNT = 3;

  @Parameter InstructionSet instructionSet;

  @Test
  void propagatesNanOnlyWithinItsImage() {
    List<Consumer<OpCase>> graphDefinitions =
        new ArrayList<>(
            List.of(
                createReluConvolution(Window.POINTWISE, 19),
                createReluConvolution(Window.SAME_3X3, 16),
                createReluConvolution(Window.SAME_3X3, 3),
                builder ->
                    builder.addKernels(
                        1, builder.graph.addPool2d(builder.input, Window.SAME_3X3, Pooling.MAX)),
                builder ->
                    builder.addKernels(
                        1, builder.graph.addLayerNorm(builder.input, 1e-5f, null, null)),
                builder -> builder.addAttention(builder.input, 2)));
    for (UnaryFunction function : UnaryFunction.values()) {
      graphDefinitions.add(createGroupNorm(function));
    }
    assertThat(graphDefinitions)
        .allSatisfy(graphDefinition ->
            assertThat(findNonFiniteImages(graphDefinition, Float.NaN)).containsExactly(1));
  }

  @Test
  void propagatesGroupNormVarianceOverflow() {
    assertThat(findNonFiniteImages(createGroupNorm(UnaryFunction.SILU), 0x1p60f)).isEmpty();
    assertThat(findNonFiniteImages(createGroupNorm(UnaryFunction.SILU), 0x1p66f))
        .containsExactly(1);
  }

  @Test
  void propagatesInfiniteLearnedVariance() {
    try (Backend backend = new CpuBackend(instructionSet, 1)) {
      Buffer x = backend.allocate(3);
      Buffer output = backend.allocate(6);
      x.write(new float[3]);
      output.write(new float[] {0, 0, 0, 1, Float.POSITIVE_INFINITY, Float.NEGATIVE_INFINITY});
      StepRow row = StepRow.of(1, 0, 0).withNoise(0.1, Purpose.STEP, 0).withLearnedVariance(0.5);
      backend.kernels().step(new Batch(3, true), row, StepBuffers.inPlace(x, output));
      assertThat(findNonFiniteSamples(x.toArray(), 1)).containsExactly(1);
    }
  }

  /**
   * Writes {@code injectedValue} to one element of image 1, and returns the indices of the images
   * with non-finite outputs.
   */
  private int[] findNonFiniteImages(Consumer<OpCase> graphDefinition, float injectedValue) {
    OpCase opCase = new OpCase("non-finite input", 3, 5, 48, graphDefinition);
    OpCase.Inputs inputs = opCase.generateInputs(IMAGE_COUNT, true);
    inputs.images()[inputs.images().length / 2 + 7] = injectedValue;
    try (Backend backend = new CpuBackend(instructionSet, 1)) {
      DeviceProgram program = opCase.loadNetwork(backend, Precision.FLOAT32).program(IMAGE_COUNT);
      return findNonFiniteSamples(
          opCase.runProgram(backend, program, inputs), opCase.getOutputSize());
    }
  }

  private static int[] findNonFiniteSamples(float[] values, int elementsPerSample) {
    return IntStream.range(0, values.length)
        .filter(i -> !Float.isFinite(values[i]))
        .map(i -> i / elementsPerSample)
        .distinct()
        .toArray();
  }

  private static Consumer<OpCase> createReluConvolution(Window window, int channels) {
    return builder -> {
      builder.hasRelu = true;
      builder.addConvolution(builder.input, window, channels);
    };
  }

  private static Consumer<OpCase> createGroupNorm(UnaryFunction activation) {
    return builder -> builder.addNorm(4, FusedOp.Conditioning.NONE, activation, builder.input);
  }
}
