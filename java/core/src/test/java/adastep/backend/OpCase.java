package adastep.backend;

import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp.Conditioning;
import adastep.spi.DeviceNetwork;
import adastep.spi.DeviceProgram;
import adastep.spi.NetworkLoader;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Consumer;
import java.util.function.ToDoubleFunction;

/**
 * A small graph with seeded weights, on a planar image and a conditioning row. Each {@code add}
 * method appends the operations that should fuse into one kernel.
 */
public final class OpCase {
  private static final int MAX_CONDITIONING_WIDTH = 1 << 14;

  public final String name;
  public GraphBuilder graph;
  public Tensor input;
  public ToDoubleFunction<Random> inputDistribution = Random::nextGaussian;
  public boolean hasRelu;
  public DataType storedType = DataType.FLOAT32;
  boolean isLarge;
  int kernelsSavedByPatterns;
  float epsilon = 1e-5f;
  double gammaStandardDeviation = 0.5;
  Tensor conditioning;

  private final int[] planarShape;
  private final Consumer<OpCase> operationBuilder;
  private final Random inputRandom;
  private final Graph float32Graph;
  private final int conditioningWidth;
  private Random weightRandom;
  private Tensor output;
  private int conditioningEndOffset;
  private int kernelCount;

  public OpCase(
      String name, int height, int width, int channels, Consumer<OpCase> operationBuilder) {
    this.name = "%s, on %dx%dx%d".formatted(name, height, width, channels);
    this.planarShape = new int[] {channels, height, width};
    this.operationBuilder = operationBuilder;
    inputRandom = new Random(~this.name.hashCode());
    buildGraph(DataType.FLOAT32, MAX_CONDITIONING_WIDTH);
    conditioningWidth = Math.max(conditioningEndOffset, 1);
    float32Graph = buildGraph(DataType.FLOAT32, conditioningWidth);
  }

  public Graph buildGraph(Precision precision) {
    return buildGraph(DataType.valueOf(precision.name()), conditioningWidth);
  }

  public DeviceNetwork loadNetwork(Backend backend, Precision precision) {
    return NetworkLoader.of(backend).loadGraph(buildGraph(precision));
  }

  public int getKernelCount() {
    return kernelCount;
  }

  public int getOutputSize() {
    return (int) output.getElementCount();
  }

  /** The inputs of {@code sampleCount} samples. */
  @SuppressWarnings("ArrayRecordComponent")
  public record Inputs(
      int sampleCount, float[] images, float[] conditioningRows, boolean isRowShared) {}

  public Inputs generateInputs(int sampleCount, boolean isRowShared) {
    return new Inputs(
        sampleCount,
        generateValues(
            inputRandom,
            sampleCount * float32Graph.getInputs().get("image").getElementCount(),
            inputDistribution),
        generateValues(
            inputRandom,
            (isRowShared ? 1L : sampleCount) * conditioningWidth,
            Random::nextGaussian),
        isRowShared);
  }

  public float[] computeReference(Inputs inputs) {
    return ReferenceOps.evaluateGraph(
            float32Graph,
            inputs.sampleCount,
            Map.of("image", inputs.images, "conditioning", inputs.conditioningRows))
        .get("output");
  }

  /** Runs {@code program} on buffers with NaN guard regions, to detect out-of-bounds accesses. */
  public float[] runProgram(Backend backend, DeviceProgram program, Inputs inputs) {
    try (GuardedBuffer images = new GuardedBuffer(backend, inputs.images);
        GuardedBuffer conditioningRows = new GuardedBuffer(backend, inputs.conditioningRows);
        GuardedBuffer outputBuffer =
            new GuardedBuffer(
                backend,
                Weights.createFilled(inputs.sampleCount * getOutputSize(), Float.NaN)
                    .readValues())) {
      program.runBatch(
          inputs.sampleCount,
          program
              .createBindings()
              .bindInput("image", images.getContent(), false)
              .bindInput("conditioning", conditioningRows.getContent(), inputs.isRowShared)
              .bindOutput("output", outputBuffer.getContent()));
      return outputBuffer.readAndCheckGuards();
    }
  }

  /** Sets the output to {@code tensor}, and adds {@code addedKernelCount} to the kernel count. */
  public Tensor addKernels(int addedKernelCount, Tensor tensor) {
    kernelCount += addedKernelCount;
    output = tensor;
    return tensor;
  }

  public Tensor addConvolution(Tensor x, Window window, int channels) {
    return addConvolution(x, window, channels, null, 1);
  }

  /** Computes {@code scale * (convolution(x) + residual)}. */
  public Tensor addConvolution(
      Tensor x, Window window, int channels, Tensor residual, float scale) {
    int fanIn = x.getChannelCount() * window.getTapCount();
    Weights weights = generateWeights((long) channels * fanIn, 0, 1 / Math.sqrt(fanIn));
    Tensor y = graph.addConv2d(x, window, channels, weights, generateWeights(channels, 0, 0.5));
    y = graph.addProduct(residual == null ? y : graph.addSum(y, residual), scale);
    return addKernels(1, hasRelu ? graph.addUnary(y, UnaryFunction.RELU) : y);
  }

  public Tensor addNorm(
      int groupCount, Conditioning conditioningMode, UnaryFunction activation, Tensor... sources) {
    Tensor x = graph.addConcat(List.of(sources), -1);
    int channels = x.getChannelCount();
    // Padding before each conditioning slice detects an offset that is ignored or assumed aligned.
    conditioningEndOffset += conditioningMode == Conditioning.NONE ? 0 : 3;
    if (conditioningMode == Conditioning.BIAS) {
      x = graph.addSum(x, sliceConditioning(channels));
    }
    x =
        graph.addGroupNorm(
            x,
            groupCount,
            epsilon,
            generateWeights(channels, 1, gammaStandardDeviation),
            generateWeights(channels, 0, 0.5));
    if (conditioningMode == Conditioning.SCALE_SHIFT) {
      x = graph.addProduct(x, graph.addSum(sliceConditioning(channels), 1));
      x = graph.addSum(x, sliceConditioning(channels));
    }
    return addKernels(1, graph.addUnary(x, activation));
  }

  /** Adds self-attention on {@code qkv}, split along the channels into query, key and value. */
  public Tensor addAttention(Tensor qkv, int headCount) {
    int channels = qkv.getChannelCount() / 3;
    int headWidth = channels / headCount;
    return addKernels(
        1,
        graph.addAttention(
            graph.addSlice(qkv, -1, 0, channels),
            graph.addSlice(qkv, -1, channels, channels),
            graph.addSlice(qkv, -1, 2 * channels, channels),
            headCount,
            1 / (float) Math.sqrt(headWidth),
            false));
  }

  /** Adds {@code scale * (attention(x) + residual)} with one head, whose projections are merged. */
  public Tensor addSingleHeadAttention(Tensor x, Tensor residual, float scale) {
    Tensor attentionOutput =
        graph.addAttention(
            projectChannels(x),
            projectChannels(x),
            projectChannels(x),
            1,
            1 / (float) Math.sqrt(x.getChannelCount()),
            false);
    return addKernels(
        3, graph.addProduct(graph.addSum(projectChannels(attentionOutput), residual), scale));
  }

  private Tensor projectChannels(Tensor x) {
    int channels = x.getChannelCount();
    return graph.addLinear(
        x,
        channels,
        generateWeights((long) channels * channels, 0, 1 / Math.sqrt(channels)),
        generateWeights(channels, 0, 0.5));
  }

  /** Doubles the height and width of {@code x}. Fuses into a subsequent 3x3 convolution. */
  public Tensor upsampleImage(Tensor x) {
    return graph.addResizeNearest(x, 2 * x.getHeight(), 2 * x.getWidth());
  }

  public Tensor sliceConditioning(int width) {
    conditioningEndOffset += width;
    return graph.addCast(
        graph.addSlice(conditioning, 0, conditioningEndOffset - width, width), input.getDataType());
  }

  Tensor generateConstant(int... dimensions) {
    long elementCount = new Tensor(DataType.FLOAT32, dimensions).getElementCount();
    return graph.addConstant(generateWeights(elementCount, 0, 1), input.getDataType(), dimensions);
  }

  public Weights generateWeights(long elementCount, double mean, double standardDeviation) {
    return new RoundedWeights(
        generateValues(
            weightRandom, elementCount, random -> mean + standardDeviation * random.nextGaussian()),
        storedType);
  }

  private Graph buildGraph(DataType dataType, int rowWidth) {
    weightRandom = new Random(name.hashCode());
    conditioningEndOffset = 0;
    kernelCount = 0;
    graph = new GraphBuilder();
    conditioning = graph.addInput("conditioning", DataType.FLOAT32, rowWidth);
    input =
        graph.addCast(
            graph.addPermute(graph.addInput("image", DataType.FLOAT32, planarShape), 1, 2, 0),
            dataType);
    operationBuilder.accept(this);
    Tensor float32Output = graph.addCast(output, DataType.FLOAT32);
    return graph.build(
        Map.of(
            "output",
            float32Output.getRank() == 3
                ? graph.addPermute(float32Output, 2, 0, 1)
                : float32Output));
  }

  private static float[] generateValues(
      Random random, long elementCount, ToDoubleFunction<Random> distribution) {
    float[] values = new float[Math.toIntExact(elementCount)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) distribution.applyAsDouble(random);
    }
    return values;
  }
}
