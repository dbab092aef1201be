package adastep.backend;

import static adastep.graph.UnaryFunction.IDENTITY;
import static adastep.graph.UnaryFunction.SILU;
import static adastep.graph.Window.POINTWISE;
import static adastep.graph.Window.SAME_3X3;
import static adastep.graph.fusion.FusedOp.Conditioning.BIAS;
import static adastep.graph.fusion.FusedOp.Conditioning.SCALE_SHIFT;

import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp.Conditioning;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** The operation cases that every backend runs. */
final class OpCaseList {
  private static final Window STRIDED_3X3 = Window.createSquare(3, 2, 1);
  private static final Window BOTTOM_RIGHT_PADDED_3X3 = new Window(3, 3, 2, 0, 0, 1, 1);
  private static final Window VALID_STRIDED_3X3 = Window.createSquare(3, 2, 0);

  private final List<OpCase> cases = new ArrayList<>();

  private OpCaseList() {}

  static List<OpCase> createCases() {
    OpCaseList caseList = new OpCaseList();
    caseList.addConvolutions();
    caseList.addGroupNorms();
    caseList.addAttentions();
    caseList.addResizes();
    caseList.addTokenOperations();
    caseList.addElementwiseOperations();
    caseList.addReluConvolutions();
    caseList.addPoolsAndConcats();
    caseList.addCase("a small U-Net", 6, 10, 3, OpCaseList::buildUnet);
    caseList.cases.addAll(TransformerCaseList.createCases());
    return caseList.cases;
  }

  private void addConvolutions() {
    addCase(
        "convolution 3x3 from one channel",
        7,
        5,
        1,
        opCase -> opCase.addConvolution(opCase.input, SAME_3X3, 16));
    addCase(
        "convolution 3x3 to one channel",
        5,
        7,
        16,
        opCase -> opCase.addConvolution(opCase.input, SAME_3X3, 1));
    addCase(
        "convolution 3x3, odd channels",
        5,
        3,
        7,
        opCase -> opCase.addConvolution(opCase.input, SAME_3X3, 19));
    addCase(
        "convolution 3x3 of one pixel",
        1,
        1,
        8,
        opCase -> opCase.addConvolution(opCase.input, SAME_3X3, 8));
    addCase(
        "convolution 1x1", 3, 7, 13, opCase -> opCase.addConvolution(opCase.input, POINTWISE, 5));
    addCase(
        "convolution 1x1", 4, 4, 32, opCase -> opCase.addConvolution(opCase.input, POINTWISE, 96));
    addCase(
        "convolution, stride 2",
        6,
        10,
        8,
        opCase -> opCase.addConvolution(opCase.input, STRIDED_3X3, 16));
    addCase(
        "convolution, stride 2",
        7,
        5,
        3,
        opCase -> opCase.addConvolution(opCase.input, STRIDED_3X3, 7));
    addCase(
        "convolution, padded below",
        6,
        10,
        7,
        opCase -> opCase.addConvolution(opCase.input, BOTTOM_RIGHT_PADDED_3X3, 7));
    addCase(
        "convolution, padded below",
        2,
        2,
        16,
        opCase -> opCase.addConvolution(opCase.input, BOTTOM_RIGHT_PADDED_3X3, 16));
    addCase(
        "convolution, upsampled",
        3,
        5,
        7,
        opCase -> opCase.addConvolution(opCase.upsampleImage(opCase.input), SAME_3X3, 9));
    addCase(
        "convolution, upsampled",
        1,
        1,
        16,
        opCase -> opCase.addConvolution(opCase.upsampleImage(opCase.input), SAME_3X3, 16));
    for (Window window : List.of(POINTWISE, SAME_3X3)) {
      String name = "convolution of size " + window.rows();
      addCase(
          name + " plus its input",
          5,
          3,
          16,
          opCase -> opCase.addConvolution(opCase.input, window, 16, opCase.input, 1));
      addCase(
          name + " plus a scaled residual",
          3,
          5,
          6,
          opCase ->
              opCase.addConvolution(
                  opCase.input,
                  window,
                  7,
                  opCase.addConvolution(opCase.input, POINTWISE, 7),
                  0.7f));
    }
    addCase(
        "convolution, upsampled, plus a residual",
        3,
        2,
        8,
        opCase ->
            opCase.addConvolution(
                opCase.upsampleImage(opCase.input),
                SAME_3X3,
                8,
                opCase.addKernels(1, opCase.upsampleImage(opCase.input)),
                0.5f));
    addCase(
        "convolution of a scaled and shifted input, whose padding stays zero",
        4,
        5,
        3,
        opCase -> {
          opCase.addConvolution(
              opCase.graph.addSum(opCase.graph.addProduct(opCase.input, 2), -1), SAME_3X3, 6);
        });
    addLargeCase(
        "convolution 3x3",
        16,
        16,
        64,
        opCase -> opCase.addConvolution(opCase.input, SAME_3X3, 64, opCase.input, 1));
    addLargeCase(
        "convolution 3x3", 7, 9, 96, opCase -> opCase.addConvolution(opCase.input, SAME_3X3, 80));
    addLargeCase(
        "convolution, upsampled",
        7,
        7,
        64,
        opCase -> opCase.addConvolution(opCase.upsampleImage(opCase.input), SAME_3X3, 48));
    addLargeCase(
        "convolution 3x3, wide",
        3,
        5,
        144,
        opCase -> opCase.addConvolution(opCase.input, SAME_3X3, 144, opCase.input, 0.7f));
    addLargeCase(
        "convolution 1x1",
        23,
        19,
        33,
        opCase -> opCase.addConvolution(opCase.input, POINTWISE, 33, opCase.input, 0.7f));
    addLargeCase(
        "convolution, stride 2",
        33,
        34,
        32,
        opCase -> opCase.addConvolution(opCase.input, STRIDED_3X3, 35));
    addLargeCase(
        "convolution, padded below",
        34,
        32,
        32,
        opCase -> opCase.addConvolution(opCase.input, BOTTOM_RIGHT_PADDED_3X3, 32));
  }

  private void addGroupNorms() {
    for (Conditioning conditioning : Conditioning.values()) {
      String name = "group norm with conditioning " + conditioning;
      addCase(
          name + ", 1 channel a group",
          5,
          3,
          8,
          opCase -> opCase.addNorm(8, conditioning, SILU, opCase.input));
      addCase(
          name + ", 7 channels a group",
          3,
          7,
          21,
          opCase -> opCase.addNorm(3, conditioning, SILU, opCase.input));
      addCase(
          name + ", 4 channels a group",
          7,
          7,
          32,
          opCase -> opCase.addNorm(8, conditioning, IDENTITY, opCase.input));
      addCase(
          name + ", a group in both inputs",
          3,
          5,
          9,
          opCase ->
              opCase.addNorm(
                  2,
                  conditioning,
                  SILU,
                  opCase.input,
                  opCase.addConvolution(opCase.input, POINTWISE, 5)));
      addCase(
          name + ", a group in both aligned inputs",
          4,
          4,
          16,
          opCase ->
              opCase.addNorm(
                  8,
                  conditioning,
                  SILU,
                  opCase.addConvolution(opCase.input, POINTWISE, 32),
                  opCase.input));
    }
    for (UnaryFunction activation : EnumSet.range(IDENTITY, UnaryFunction.MISH)) {
      String name = "group norm with " + activation;
      addCase(name, 3, 5, 12, opCase -> opCase.addNorm(3, BIAS, activation, opCase.input));
      addCase(
          name + " of values whose exponential overflows",
          3,
          3,
          16,
          opCase -> {
            opCase.gammaStandardDeviation = 100;
            opCase.addNorm(2, Conditioning.NONE, activation, opCase.input);
          });
    }
    addCase(
        "group norm of one pixel", 1, 1, 24, opCase -> opCase.addNorm(1, BIAS, SILU, opCase.input));
    addCase(
        "group norm of one tensor twice",
        2,
        3,
        6,
        opCase -> opCase.addNorm(3, BIAS, SILU, opCase.input, opCase.input));
    addCase(
        "group norm with a large epsilon",
        3,
        3,
        8,
        opCase -> {
          opCase.epsilon = 0.5f;
          opCase.addNorm(2, Conditioning.NONE, IDENTITY, opCase.input);
        });
    addCase(
        "group norm of values far from zero",
        9,
        9,
        16,
        opCase -> {
          // Integers below 256 are exact in every precision.
          opCase.inputDistribution = random -> 60 + random.nextInt(9);
          opCase.addNorm(4, Conditioning.NONE, IDENTITY, opCase.input);
        });
    addLargeCase("group norm", 33, 31, 128, opCase -> opCase.addNorm(32, BIAS, SILU, opCase.input));
    addLargeCase(
        "group norm", 96, 96, 8, opCase -> opCase.addNorm(2, SCALE_SHIFT, SILU, opCase.input));
    addLargeCase(
        "group norm, wide",
        3,
        3,
        896,
        opCase -> opCase.addNorm(32, SCALE_SHIFT, SILU, opCase.input, opCase.input));
  }

  private void addAttentions() {
    addAttention(7, 7, 2, 8, false);
    addAttention(3, 5, 3, 7, false);
    addAttention(2, 3, 5, 1, false);
    addAttention(1, 1, 2, 16, false);
    addAttention(3, 3, 1, 32, false);
    addAttention(7, 7, 8, 8, true);
    addAttention(7, 7, 2, 32, true);
    addAttention(9, 15, 2, 64, true);
    addAttention(4, 4, 3, 40, true);
    addAttention(16, 16, 1, 256, true);
    addAttention(7, 7, 1, 512, true);
    addAttention(32, 20, 1, 8, true);
    addCase(
        "attention of one head between its projections",
        5,
        7,
        12,
        opCase -> opCase.addSingleHeadAttention(opCase.input, opCase.input, 0.5f));
    addCase(
        "attention with scores past the range of float16",
        3,
        3,
        48,
        opCase -> {
          opCase.inputDistribution = random -> 128 * (random.nextInt(9) - 4);
          opCase.addAttention(opCase.input, 1);
        });
  }

  private void addAttention(int height, int width, int headCount, int headWidth, boolean isLarge) {
    String name = "attention, %d heads of width %d".formatted(headCount, headWidth);
    addCase(
                name,
                height,
                width,
                3 * headCount * headWidth,
                opCase -> opCase.addAttention(opCase.input, headCount))
            .isLarge =
        isLarge;
  }

  private void addResizes() {
    for (int[] outputSize : new int[][] {{6, 10}, {7, 9}, {2, 3}}) {
      addCase(
          "resize to " + outputSize[0] + "x" + outputSize[1],
          3,
          5,
          7,
          opCase ->
              opCase.addKernels(
                  1, opCase.graph.addResizeNearest(opCase.input, outputSize[0], outputSize[1])));
    }
    addCase(
        "upsample", 1, 2, 32, opCase -> opCase.addKernels(1, opCase.upsampleImage(opCase.input)));
  }

  private void addTokenOperations() {
    for (int channels : new int[] {5, 72, 300}) {
      addCase(
          "layer norm",
          3,
          5,
          channels,
          opCase ->
              opCase.addKernels(
                  1,
                  opCase.graph.addLayerNorm(
                      opCase.input,
                      1e-6f,
                      opCase.generateWeights(channels, 1, 0.5),
                      opCase.generateWeights(channels, 0, 0.5))));
    }
    addCase(
        "layer norm without parameters, of values far from zero",
        2,
        3,
        40,
        opCase -> {
          opCase.inputDistribution = random -> 60 + random.nextInt(9);
          opCase.addKernels(1, opCase.graph.addLayerNorm(opCase.input, 1e-6f, null, null));
        });
    for (int keyCount : new int[] {1, 35, 77}) {
      addCase(
          "cross-attention to " + keyCount + " keys",
          5,
          7,
          32,
          opCase ->
              opCase.addKernels(
                  3,
                  opCase.graph.addAttention(
                      opCase.input,
                      opCase.generateConstant(keyCount, 32),
                      opCase.generateConstant(keyCount, 32),
                      2,
                      0.3f,
                      false)));
    }
    addCase(
        "causal attention on merged projections",
        7,
        11,
        8,
        opCase -> {
          Supplier<Tensor> projection =
              () ->
                  opCase.graph.addLinear(
                      opCase.input, 16, opCase.generateWeights(16 * 8, 0, 0.3), null);
          opCase.addKernels(
              2,
              opCase.graph.addAttention(
                  projection.get(), projection.get(), projection.get(), 2, 0.5f, true));
        });
  }

  private void addElementwiseOperations() {
    for (UnaryFunction function : UnaryFunction.values()) {
      addCase(
          "unary " + function,
          3,
          2,
          37,
          opCase -> opCase.addKernels(1, opCase.graph.addUnary(opCase.input, function)));
    }
    addCase(
        "sine of a large argument",
        2,
        2,
        9,
        opCase -> {
          opCase.inputDistribution = random -> 4 * random.nextInt(250);
          opCase.addKernels(1, opCase.graph.addUnary(opCase.input, UnaryFunction.SIN));
        });
    addCase(
        "add a constant with broadcasting",
        3,
        1,
        19,
        opCase ->
            opCase.addKernels(1, opCase.graph.addSum(opCase.generateConstant(4, 1), opCase.input)));
    addCase(
        "multiply by conditioning values",
        3,
        2,
        19,
        opCase ->
            opCase.addKernels(
                3, opCase.graph.addProduct(opCase.input, opCase.sliceConditioning(19))));
    addCase(
        "gated linear unit",
        3,
        2,
        22,
        opCase ->
            opCase.addKernels(
                4,
                opCase.graph.addProduct(
                    opCase.graph.addSlice(opCase.input, -1, 0, 11),
                    opCase.graph.addUnary(
                        opCase.graph.addSlice(opCase.input, -1, 11, 11), UnaryFunction.GELU))));
    addCase(
        "unpatchify, and convolve the padded channels",
        2,
        3,
        12,
        opCase -> {
          Tensor patches =
              opCase.graph.addPermute(
                  opCase.graph.addReshape(opCase.input, 2, 3, 2, 2, 3), 0, 2, 1, 3, 4);
          opCase.addConvolution(
              opCase.addKernels(3, opCase.graph.addReshape(patches, 4, 6, 3)), SAME_3X3, 5);
        });
    addCase(
        "slice and concat along the width",
        3,
        5,
        7,
        opCase ->
            opCase.addKernels(
                5,
                opCase.graph.addConcat(
                    List.of(opCase.graph.addSlice(opCase.input, 1, 2, 3), opCase.input), 1)));
    addCase(
        "batch norm, in both operand orders",
        3,
        5,
        7,
        opCase ->
            opCase.addKernels(
                0,
                opCase.graph.addSum(
                    opCase.generateConstant(9),
                    opCase.graph.addProduct(
                        opCase.addConvolution(opCase.input, SAME_3X3, 9),
                        opCase.generateConstant(9)))));
    addCase(
        "per-channel scale after a residual",
        3,
        5,
        7,
        opCase ->
            opCase.addKernels(
                1,
                opCase.graph.addProduct(
                    opCase.addConvolution(opCase.input, POINTWISE, 7, opCase.input, 1),
                    opCase.generateConstant(7))));
    addCase(
        "convolution with two readers",
        3,
        5,
        7,
        opCase -> {
          Tensor convolved = opCase.addConvolution(opCase.input, POINTWISE, 7);
          opCase.addKernels(
              2,
              opCase.graph.addSum(opCase.graph.addUnary(convolved, UnaryFunction.RELU), convolved));
        });
  }

  private void addReluConvolutions() {
    addReluConvolution(Window.createSamePadded(1, 7), 5, 16, 24);
    addReluConvolution(Window.createSamePadded(7, 1), 5, 7, 9);
    addReluConvolution(Window.createSamePadded(3, 1), 4, 16, 3);
    addReluConvolution(Window.createSamePadded(1, 3), 4, 16, 16);
    addReluConvolution(Window.createSquare(3, 1, 0), 7, 16, 16);
    addReluConvolution(VALID_STRIDED_3X3, 7, 3, 8);
    addReluConvolution(Window.createSquare(5, 1, 2), 4, 8, 16);
    addReluConvolution(Window.createSquare(7, 2, 3), 8, 3, 16);
    addReluConvolution(Window.createSquare(1, 2, 0), 6, 16, 32);
    addReluConvolution(POINTWISE, 3, 16, 16);
    addCase(
        "convolution with ReLU, after its residual and before a norm",
        5,
        6,
        16,
        opCase -> {
          opCase.hasRelu = true;
          Tensor residualSum = opCase.addConvolution(opCase.input, SAME_3X3, 16, opCase.input, 1);
          opCase.addNorm(
              2, Conditioning.NONE, IDENTITY, opCase.addConvolution(residualSum, POINTWISE, 8));
        });
  }

  private void addReluConvolution(
      Window window, int height, int inputChannels, int outputChannels) {
    addCase(
        "convolution with ReLU, " + window,
        height,
        height + 3,
        inputChannels,
        opCase -> {
          opCase.hasRelu = true;
          opCase.addConvolution(opCase.input, window, outputChannels);
        });
  }

  private void addPoolsAndConcats() {
    for (Pooling pooling : Pooling.values()) {
      Window globalWindow = new Window(5, 8, 1, 0, 0, 0, 0);
      for (Window window :
          List.of(
              SAME_3X3,
              STRIDED_3X3,
              VALID_STRIDED_3X3,
              Window.createSquare(2, 2, 0),
              globalWindow)) {
        // After the shift by -2, padding that is incorrectly read as 0 changes the maximum.
        addCase(
            "pool " + pooling + ", " + window,
            5,
            8,
            19,
            opCase ->
                opCase.addKernels(
                    1,
                    opCase.graph.addPool2d(
                        opCase.graph.addSum(opCase.input, -2), window, pooling)));
      }
    }
    addCase(
        "concat",
        3,
        5,
        16,
        opCase ->
            opCase.addKernels(
                1,
                opCase.graph.addConcat(
                    List.of(opCase.input, opCase.addConvolution(opCase.input, POINTWISE, 8)), -1)));
    for (int inputCount : new int[] {2, 3}) {
      addCase(
          "convolution 1x1 of " + inputCount + " concatenated tensors",
          3,
          2,
          5,
          opCase -> {
            List<Tensor> concatInputs =
                List.of(
                        opCase.addConvolution(opCase.input, POINTWISE, 7),
                        opCase.input,
                        opCase.input)
                    .subList(0, inputCount);
            opCase.addConvolution(
                opCase.addKernels(inputCount - 1, opCase.graph.addConcat(concatInputs, -1)),
                POINTWISE,
                4);
          });
    }
  }

  /** Builds a U-Net that reuses arena memory, and reads tensors after their use as residuals. */
  private static void buildUnet(OpCase opCase) {
    Tensor stem = opCase.addConvolution(opCase.input, SAME_3X3, 8);
    Tensor skipConnection =
        opCase.addConvolution(opCase.addNorm(4, BIAS, SILU, stem), SAME_3X3, 8, stem, 1);
    Tensor downsampled = opCase.addConvolution(skipConnection, STRIDED_3X3, 16);
    Tensor qkv =
        opCase.addConvolution(
            opCase.addNorm(4, Conditioning.NONE, IDENTITY, downsampled), POINTWISE, 48);
    Tensor attentionOutput =
        opCase.addConvolution(opCase.addAttention(qkv, 2), POINTWISE, 16, downsampled, 0.5f);
    Tensor upsampled =
        opCase.addConvolution(
            opCase.upsampleImage(
                opCase.addNorm(4, SCALE_SHIFT, SILU, attentionOutput, downsampled)),
            SAME_3X3,
            16);
    Tensor shortcut =
        opCase.addConvolution(
            skipConnection, POINTWISE, 8, opCase.addConvolution(upsampled, POINTWISE, 8), 1);
    Tensor merged =
        opCase.addConvolution(
            opCase.addNorm(4, BIAS, SILU, upsampled, skipConnection), SAME_3X3, 8, shortcut, 1);
    opCase.addConvolution(opCase.addNorm(2, Conditioning.NONE, SILU, merged, stem), SAME_3X3, 6);
  }

  private OpCase addCase(
      String name, int height, int width, int channels, Consumer<OpCase> operationBuilder) {
    OpCase opCase = new OpCase(name, height, width, channels, operationBuilder);
    cases.add(opCase);
    return opCase;
  }

  private void addLargeCase(
      String name, int height, int width, int channels, Consumer<OpCase> operationBuilder) {
    addCase(name, height, width, channels, operationBuilder).isLarge = true;
  }
}
