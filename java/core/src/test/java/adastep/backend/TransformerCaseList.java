package adastep.backend;

import adastep.graph.DataType;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.fusion.FusionPattern;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/** The operation cases of transformers, including each {@link FusionPattern}. */
final class TransformerCaseList {
  private final List<OpCase> cases = new ArrayList<>();

  private TransformerCaseList() {}

  static List<OpCase> createCases() {
    TransformerCaseList caseList = new TransformerCaseList();
    caseList.addActivations();
    caseList.addModulations();
    caseList.addLargeLayers();
    return caseList.cases;
  }

  private void addActivations() {
    for (UnaryFunction function :
        List.of(UnaryFunction.SILU, UnaryFunction.TANH_GELU, UnaryFunction.QUICK_GELU)) {
      addCase(
          "linear with " + function,
          7,
          9,
          2,
          1,
          opCase -> opCase.graph.addUnary(addLinear(opCase, opCase.input, 70), function));
    }
    addCase(
        "linear with GEGLU",
        7,
        9,
        5,
        1,
        opCase -> addGatedLinear(opCase, 37, UnaryFunction.GELU, 0));
    addCase(
        "linear with SwiGLU",
        5,
        8,
        5,
        1,
        opCase -> addGatedLinear(opCase, 3, UnaryFunction.SILU, 0));
    addCase(
        "linear whose first half is the gate",
        5,
        8,
        5,
        5,
        opCase -> addGatedLinear(opCase, 8, UnaryFunction.GELU, 8));
    addCase(
        "reshapes of a tensor that is read again",
        6,
        8,
        6,
        6,
        opCase -> {
          GraphBuilder graph = opCase.graph;
          Tensor projection = addLinear(opCase, opCase.input, 8);
          Tensor rows =
              addLinear(opCase, graph.addReshape(graph.addReshape(projection, 48), 3, 16), 16);
          return graph.addProduct(graph.addReshape(rows, 1, 6, 8), projection);
        });
  }

  private void addModulations() {
    addCase(
        "linear with a gate and a residual", 7, 21, 5, 1, TransformerCaseList::addGatedResidual);
    addCase(
        "layer norm with modulation",
        7,
        21,
        8,
        1,
        opCase -> {
          GraphBuilder graph = opCase.graph;
          Tensor shift = opCase.sliceConditioning(21);
          Tensor scale = opCase.sliceConditioning(21);
          Tensor normalized =
              graph.addLayerNorm(
                  opCase.input,
                  1e-6f,
                  opCase.generateWeights(21, 1, 0.5),
                  opCase.generateWeights(21, 0, 0.5));
          return graph.addSum(graph.addProduct(normalized, graph.addSum(scale, 1)), shift);
        });
  }

  /** Adds layers that exceed the CPU's block sizes, and weights that are stored in 16 bits. */
  private void addLargeLayers() {
    for (DataType storedType : List.of(DataType.FLOAT32, DataType.FLOAT16, DataType.BFLOAT16)) {
      addCase(
                  "linear with GEGLU and weights in " + storedType,
                  3,
                  403,
                  5,
                  1,
                  opCase -> {
                    opCase.storedType = storedType;
                    return addGatedLinear(opCase, 170, UnaryFunction.GELU, 0);
                  })
              .isLarge =
          true;
    }
    addCase(
                "linear with a gate and a residual",
                67,
                70,
                5,
                1,
                TransformerCaseList::addGatedResidual)
            .isLarge =
        true;
    addCase(
                "linear with a scaled residual",
                3,
                400,
                1,
                1,
                opCase ->
                    opCase.graph.addProduct(
                        opCase.graph.addSum(addLinear(opCase, opCase.input, 400), opCase.input),
                        0.7f))
            .isLarge =
        true;
    addCase(
                "causal attention",
                170,
                10,
                1,
                1,
                opCase ->
                    opCase.graph.addAttention(
                        opCase.input, opCase.input, opCase.input, 2, 0.4f, true))
            .isLarge =
        true;
  }

  private static Tensor addLinear(OpCase opCase, Tensor x, int channels) {
    int fanIn = x.getChannelCount();
    return opCase.graph.addLinear(
        x,
        channels,
        opCase.generateWeights((long) channels * fanIn, 0, 1 / Math.sqrt(fanIn)),
        opCase.generateWeights(channels, 0, 0.5));
  }

  /** The values start at channel {@code valueOffset}, and the other half is the gate. */
  private static Tensor addGatedLinear(
      OpCase opCase, int channels, UnaryFunction function, int valueOffset) {
    GraphBuilder graph = opCase.graph;
    Tensor projection = addLinear(opCase, opCase.input, 2 * channels);
    return graph.addProduct(
        graph.addSlice(projection, -1, valueOffset, channels),
        graph.addUnary(graph.addSlice(projection, -1, channels - valueOffset, channels), function));
  }

  private static Tensor addGatedResidual(OpCase opCase) {
    int channels = opCase.input.getChannelCount();
    // The unused slice gives the gate an offset.
    opCase.sliceConditioning(3);
    Tensor gate = opCase.sliceConditioning(channels);
    return opCase.graph.addSum(
        opCase.graph.addProduct(addLinear(opCase, opCase.input, channels), gate), opCase.input);
  }

  /** Adds a case of {@code kernelCount} kernels, or {@code fusedKernelCount} with all patterns. */
  private OpCase addCase(
      String name,
      int tokenCount,
      int channels,
      int kernelCount,
      int fusedKernelCount,
      Function<OpCase, Tensor> outputBuilder) {
    OpCase opCase =
        new OpCase(
            name,
            1,
            tokenCount,
            channels,
            builder -> builder.addKernels(kernelCount, outputBuilder.apply(builder)));
    opCase.kernelsSavedByPatterns = kernelCount - fusedKernelCount;
    cases.add(opCase);
    return opCase;
  }
}
