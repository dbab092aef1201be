package adastep.backend;

import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** Generates a small valid graph from all operations, with a bias towards the fusion patterns. */
final class RandomGraph {
  /** The row count of every gather table, and the exclusive upper bound of index inputs. */
  static final int TABLE_ROW_COUNT = 3;

  private static final int MAX_ELEMENT_COUNT = 1000;

  /** Keeps the norms well conditioned for groups of any size. */
  private static final float EPSILON = 0.5f;

  private final GraphBuilder graph = new GraphBuilder();
  private final List<Tensor> tensors = new ArrayList<>();
  private final Random random;
  private final DataType dataType;
  private int inputCount;

  private RandomGraph(Random random, DataType dataType) {
    this.random = random;
    this.dataType = dataType;
  }

  static Graph generateGraph(Random random, DataType dataType) {
    return new RandomGraph(random, dataType).buildGraph();
  }

  static float[] generateValues(Random random, long elementCount, double standardDeviation) {
    float[] values = new float[Math.toIntExact(elementCount)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) random.nextGaussian(0, standardDeviation);
    }
    return values;
  }

  private Graph buildGraph() {
    addInput(random.nextInt(1, 6), random.nextInt(1, 6), selectChannelCount());
    for (int remainingOperationCount = random.nextInt(12);
        remainingOperationCount > 0;
        remainingOperationCount--) {
      Tensor x = random.nextInt(4) == 0 ? selectElement(tensors) : tensors.getLast();
      Tensor result = addOperation(x);
      tensors.add(result.getElementCount() > MAX_ELEMENT_COUNT ? x : result);
    }
    Map<String, Tensor> outputs = new HashMap<>();
    for (int i = random.nextInt(3); i >= 0; i--) {
      Tensor output =
          graph.addCast(i == 0 ? tensors.getLast() : selectElement(tensors), DataType.FLOAT32);
      boolean isPlanar = output.getRank() == 3 && random.nextBoolean();
      outputs.put("output" + i, isPlanar ? graph.addPermute(output, 2, 0, 1) : output);
    }
    return graph.build(outputs);
  }

  private Tensor addOperation(Tensor x) {
    int axis = random.nextInt(x.getRank());
    return switch (random.nextInt(18)) {
      case 0, 1 -> addConvolution(reshapeToImage(x));
      case 2, 3 -> addLinear(x, selectChannelCount());
      case 4, 5 -> addGroupNorm(x);
      case 6 ->
          graph.addLayerNorm(
              x,
              EPSILON,
              generateWeights(x.getChannelCount(), 1),
              generateWeights(x.getChannelCount(), 1));
      case 7 -> addAttention(x);
      case 8 -> graph.addUnary(x, selectElement(List.of(UnaryFunction.values())));
      case 9, 10 -> addBinary(x);
      case 11 -> addPermute(x);
      case 12 -> {
        int sliceStart = random.nextInt(x.getSize(axis));
        yield graph.addSlice(x, axis, sliceStart, 1 + random.nextInt(x.getSize(axis) - sliceStart));
      }
      case 13 -> addConcat(x, random.nextBoolean() ? axis : x.getRank() - 1);
      case 14 -> {
        Tensor indices =
            graph.addInput("input" + inputCount++, DataType.INDEX, random.nextInt(1, 4));
        Tensor table = x.withSize(0, TABLE_ROW_COUNT);
        yield graph.addGather(selectOperand(table.getDimensions()), indices);
      }
      case 15 ->
          graph.addResizeNearest(reshapeToImage(x), random.nextInt(1, 8), random.nextInt(1, 8));
      case 16 -> {
        Tensor image = reshapeToImage(x);
        yield graph.addPool2d(image, selectWindow(image), selectElement(List.of(Pooling.values())));
      }
      default -> {
        int[] dimensions = new int[random.nextInt(1, Tensor.MAX_RANK + 1)];
        int remainingElementCount = (int) x.getElementCount();
        for (int i = dimensions.length - 1; i >= 0; i--) {
          dimensions[i] = i == 0 ? remainingElementCount : selectDivisor(remainingElementCount);
          remainingElementCount /= dimensions[i];
        }
        Tensor reshaped = graph.addReshape(graph.addCast(x, DataType.FLOAT32), dimensions);
        yield graph.addCast(reshaped, dataType);
      }
    };
  }

  private Tensor addInput(int... dimensions) {
    String name = "input" + inputCount++;
    Tensor input =
        dimensions.length == 3 && random.nextBoolean()
            ? graph.addPermute(
                graph.addInput(name, DataType.FLOAT32, dimensions[2], dimensions[0], dimensions[1]),
                1,
                2,
                0)
            : graph.addInput(name, DataType.FLOAT32, dimensions);
    return recordTensor(graph.addCast(input, dataType));
  }

  private Tensor addConvolution(Tensor image) {
    boolean upsamples = random.nextInt(4) == 0;
    Tensor x =
        upsamples
            ? recordTensor(
                graph.addResizeNearest(image, 2 * image.getHeight(), 2 * image.getWidth()))
            : image;
    Window window = upsamples || random.nextBoolean() ? Window.SAME_3X3 : selectWindow(x);
    int channels = selectChannelCount();
    int fanIn = x.getChannelCount() * window.getTapCount();
    Weights weights = generateWeights(channels * fanIn, fanIn);
    return addEpilogue(graph.addConv2d(x, window, channels, weights, generateWeights(channels, 1)));
  }

  private Tensor addLinear(Tensor x, int channels) {
    Weights weights = generateWeights(channels * x.getChannelCount(), x.getChannelCount());
    return addEpilogue(graph.addLinear(x, channels, weights, generateWeights(channels, 1)));
  }

  private Tensor addEpilogue(Tensor x) {
    while (random.nextInt(5) < 2) {
      x =
          random.nextInt(4) == 0
              ? graph.addUnary(recordTensor(x), UnaryFunction.RELU)
              : addBinary(x);
    }
    return x;
  }

  private Tensor addGroupNorm(Tensor source) {
    Tensor x = random.nextInt(3) == 0 ? addConcat(source, source.getRank() - 1) : source;
    int channels = x.getChannelCount();
    int sliceOffset = random.nextInt(4);
    Tensor conditioningRow =
        graph.addInput("input" + inputCount++, DataType.FLOAT32, sliceOffset + 2 * channels);
    Tensor firstSlice =
        graph.addCast(graph.addSlice(conditioningRow, 0, sliceOffset, channels), dataType);
    Tensor secondSlice =
        graph.addCast(
            graph.addSlice(conditioningRow, 0, sliceOffset + channels, channels), dataType);
    if (random.nextBoolean()) {
      x =
          recordTensor(
              graph.addSum(x, random.nextBoolean() ? firstSlice : selectOperand(channels)));
    }
    Weights gamma = generateWeights(channels, 1);
    x =
        graph.addGroupNorm(
            x, selectDivisor(channels), EPSILON, gamma, generateWeights(channels, 1));
    if (random.nextInt(3) == 0) {
      x =
          graph.addSum(
              recordTensor(graph.addProduct(recordTensor(x), graph.addSum(firstSlice, 1))),
              secondSlice);
    }
    return random.nextBoolean() ? x : graph.addUnary(recordTensor(x), UnaryFunction.SILU);
  }

  private Tensor addAttention(Tensor x) {
    int channels = x.getChannelCount();
    boolean isCrossAttention = random.nextInt(3) == 0;
    Tensor context = isCrossAttention ? selectOperand(random.nextInt(1, 10), channels) : x;
    Supplier<Tensor> projection =
        () ->
            switch (random.nextInt(4)) {
              case 0 -> selectOperand(context.getDimensions());
              case 1 ->
                  graph.addSlice(addLinear(context, channels + 8), -1, random.nextInt(9), channels);
              default -> addLinear(context, channels);
            };
    return graph.addAttention(
        isCrossAttention ? x : projection.get(),
        projection.get(),
        projection.get(),
        selectDivisor(channels),
        1f / channels,
        !isCrossAttention && random.nextInt(3) == 0);
  }

  private Tensor addBinary(Tensor x) {
    recordTensor(x);
    int[] dimensions =
        switch (random.nextInt(5)) {
          case 0 -> new int[] {1};
          case 1 -> new int[] {x.getChannelCount()};
          case 2 ->
              Arrays.stream(x.getDimensions())
                  .map(dimension -> random.nextBoolean() ? dimension : 1)
                  .toArray();
          default -> x.getDimensions();
        };
    List<Tensor> operands = Arrays.asList(x, selectOperand(dimensions));
    Collections.shuffle(operands, random);
    return random.nextInt(3) == 0
        ? graph.addProduct(operands.getFirst(), operands.getLast())
        : graph.addSum(operands.getFirst(), operands.getLast());
  }

  private Tensor addPermute(Tensor x) {
    Integer[] axes = IntStream.range(0, x.getRank()).boxed().toArray(Integer[]::new);
    Collections.shuffle(Arrays.asList(axes), random);
    return graph.addPermute(x, axes);
  }

  private Tensor addConcat(Tensor x, int axis) {
    List<Tensor> concatInputs = new ArrayList<>(List.of(x));
    do {
      int axisSize = random.nextBoolean() ? x.getSize(axis) : random.nextInt(1, 9);
      concatInputs.add(selectOperand(x.withSize(axis, axisSize).getDimensions()));
    } while (random.nextInt(4) == 0);
    Collections.shuffle(concatInputs, random);
    return recordTensor(graph.addConcat(concatInputs, axis));
  }

  private Tensor reshapeToImage(Tensor x) {
    return x.getRank() == 3
        ? x
        : graph.addReshape(x, x.getHeight(), x.getWidth(), x.getChannelCount());
  }

  /** Returns an existing tensor, a constant, an input or a projection of {@code dimensions}. */
  private Tensor selectOperand(int... dimensions) {
    Tensor shapeTemplate = new Tensor(dataType, dimensions);
    List<Tensor> candidates = tensors.stream().filter(shapeTemplate::hasShapeOf).toList();
    if (!candidates.isEmpty() && random.nextBoolean()) {
      return selectElement(candidates);
    }
    return switch (random.nextInt(4)) {
      case 0 -> addInput(dimensions);
      case 1 -> recordTensor(addLinear(addInput(dimensions), shapeTemplate.getChannelCount()));
      default ->
          recordTensor(
              graph.addConstant(
                  generateWeights((int) shapeTemplate.getElementCount(), 1), dataType, dimensions));
    };
  }

  private Window selectWindow(Tensor image) {
    while (true) {
      int windowHeight = random.nextInt(1, 5);
      int windowWidth = random.nextBoolean() ? windowHeight : random.nextInt(1, 5);
      int extraPadding = random.nextInt(Math.min(2, Math.min(windowHeight, windowWidth)));
      int padTop = random.nextInt(windowHeight - extraPadding);
      int padLeft = random.nextInt(windowWidth - extraPadding);
      if (image.getHeight() + 2 * padTop + extraPadding >= windowHeight
          && image.getWidth() + 2 * padLeft + extraPadding >= windowWidth) {
        int stride = random.nextInt(1, 4);
        return new Window(
            windowHeight,
            windowWidth,
            stride,
            padTop,
            padLeft,
            padTop + extraPadding,
            padLeft + extraPadding);
      }
    }
  }

  private int selectChannelCount() {
    return random.nextBoolean() ? 8 * random.nextInt(1, 5) : random.nextInt(1, 20);
  }

  private int selectDivisor(int dividend) {
    return selectElement(
        IntStream.rangeClosed(1, dividend)
            .filter(divisor -> dividend % divisor == 0)
            .boxed()
            .toList());
  }

  private <T> T selectElement(List<T> elements) {
    return elements.get(random.nextInt(elements.size()));
  }

  /** Adds {@code tensor} to the candidate operands and outputs. */
  private Tensor recordTensor(Tensor tensor) {
    tensors.add(tensor);
    return tensor;
  }

  private Weights generateWeights(int elementCount, int fanIn) {
    return Weights.of(generateValues(random, elementCount, 0.7 / Math.sqrt(fanIn)));
  }
}
