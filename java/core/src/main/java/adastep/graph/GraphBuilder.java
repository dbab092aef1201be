package adastep.graph;

import adastep.BadInputException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Builds a {@link Graph}. Each method infers its output type, and throws a {@link
 * BadInputException} for operands that do not match, so a native kernel never accesses memory out
 * of bounds. Weights are in PyTorch's order, and an absent bias or beta is 0 and an absent gamma is
 * 1.
 */
public final class GraphBuilder {
  /** The size limit of a merged linear layer, which a back end may read into one array. */
  public static final int MAX_MERGED_WEIGHT_COUNT = 1 << 26;

  private final Map<String, Tensor> inputs = new HashMap<>();
  private final Map<String, List<Tensor>> inputSlices = new TreeMap<>();
  private final Set<Tensor> tensors = new HashSet<>();
  private final List<Op> ops = new ArrayList<>();
  private String layerName = "graph";

  /** Sets the layer {@code name} that prefixes the error messages of subsequent operations. */
  public GraphBuilder layer(String name) {
    layerName = name;
    return this;
  }

  public Tensor addInput(String name, DataType dataType, int... dimensions) {
    Tensor tensor = new Tensor(dataType, dimensions);
    checkOperands(
        !inputSlices.containsKey(name) && inputs.putIfAbsent(name, tensor) == null,
        "input names must be unique",
        name);
    tensors.add(tensor);
    return tensor;
  }

  /**
   * Appends channels to the float32 input {@code name}, whose width is the sum over all such calls,
   * and returns them with the data type and dimensions of {@code template}.
   */
  public Tensor addInputSlice(String name, Tensor template) {
    checkOperands(!inputs.containsKey(name), "input names must be unique", name);
    List<Tensor> slices = inputSlices.computeIfAbsent(name, _ -> new ArrayList<>());
    Tensor firstSlice = slices.isEmpty() ? template : slices.getFirst();
    checkOperands(
        template.getDataType() != DataType.INDEX
            && template.getDataType() == firstSlice.getDataType()
            && template.withChannels(1).hasShapeOf(firstSlice.withChannels(1)),
        "the slices of an input must be floating-point, and differ only in their channels",
        firstSlice,
        template);
    Tensor slice = template.withChannels(template.getChannelCount());
    slices.add(slice);
    tensors.add(slice);
    return slice;
  }

  public Tensor addConstant(Weights values, DataType dataType, int... dimensions) {
    Tensor output = new Tensor(dataType, dimensions);
    return appendOp(
        new Op.Constant(checkWeightCount(values, (double) output.getElementCount()), output));
  }

  /** Convolves {@code x}, which has shape {@code [height, width, channels]}. */
  public Tensor addConv2d(
      Tensor x, Window window, int channels, Weights weights, @Nullable Weights bias) {
    Tensor output = inferWindowOutput(x, window, channels);
    int extraPadding = window.padBottom() - window.padTop();
    checkOperands(
        (extraPadding == 0 || extraPadding == 1)
            && window.padRight() - window.padLeft() == extraPadding,
        "padding must be symmetric, or 1 larger at both the bottom and the right",
        window);
    Weights filter =
        checkWeightCount(
            weights, (double) channels * x.getChannelCount() * window.rows() * window.columns());
    return appendOp(
        new Op.Conv2d(x, window, filter, resolveOptionalWeights(bias, channels, 0), output));
  }

  public Tensor addLinear(Tensor x, int channels, Weights weights, @Nullable Weights bias) {
    Tensor output = x.withChannels(channels);
    Weights matrix = checkWeightCount(weights, (double) channels * x.getChannelCount());
    return appendOp(new Op.Linear(x, matrix, resolveOptionalWeights(bias, channels, 0), output));
  }

  /** Normalizes each of the {@code groups} channel groups of {@code x} over all pixels. */
  public Tensor addGroupNorm(
      Tensor x, int groups, float epsilon, @Nullable Weights gamma, @Nullable Weights beta) {
    int channels = x.getChannelCount();
    checkOperands(
        groups > 0 && channels % groups == 0, "groups must divide the channels", groups, x);
    return appendOp(
        new Op.GroupNorm(
            x,
            groups,
            epsilon,
            resolveOptionalWeights(gamma, channels, 1),
            resolveOptionalWeights(beta, channels, 0),
            x.withChannels(channels)));
  }

  /** Normalizes each pixel or token of {@code x} over its channels. */
  public Tensor addLayerNorm(
      Tensor x, float epsilon, @Nullable Weights gamma, @Nullable Weights beta) {
    int channels = x.getChannelCount();
    return appendOp(
        new Op.LayerNorm(
            x,
            epsilon,
            resolveOptionalWeights(gamma, channels, 1),
            resolveOptionalWeights(beta, channels, 0),
            x.withChannels(channels)));
  }

  /**
   * Computes {@code softmax(scale * query key') value} for each head. All dimensions but the last
   * index tokens. If {@code causal}, query {@code i} attends to keys {@code 0} to {@code i}.
   */
  public Tensor addAttention(
      Tensor query, Tensor key, Tensor value, int heads, float scale, boolean causal) {
    int channels = query.getChannelCount();
    checkOperands(
        key.hasShapeOf(value) && key.getChannelCount() == channels,
        "key and value must have one shape, and the query's channels",
        query,
        key,
        value);
    checkOperands(
        heads > 0 && channels % heads == 0, "heads must divide the channels", heads, query);
    checkOperands(scale > 0, "scale must be positive", scale);
    checkOperands(
        !causal || key.getPixelCount() == query.getPixelCount(),
        "causal attention needs as many keys as queries",
        query,
        key);
    return appendOp(
        new Op.Attention(query, key, value, heads, scale, causal, query.withChannels(channels)));
  }

  public Tensor addUnary(Tensor x, UnaryFunction function) {
    return appendOp(new Op.Unary(x, function, x.withChannels(x.getChannelCount())));
  }

  /** Computes {@code left + right} with NumPy's broadcasting. */
  public Tensor addSum(Tensor left, Tensor right) {
    return appendOp(new Op.Binary(Op.Operator.ADD, left, right, inferBroadcastOutput(left, right)));
  }

  public Tensor addSum(Tensor x, float term) {
    return term == 0 ? x : addSum(x, addConstant(Weights.of(term), x.getDataType(), 1));
  }

  /** Computes {@code left * right} elementwise, with NumPy's broadcasting. */
  public Tensor addProduct(Tensor left, Tensor right) {
    return appendOp(
        new Op.Binary(Op.Operator.MULTIPLY, left, right, inferBroadcastOutput(left, right)));
  }

  public Tensor addProduct(Tensor x, float factor) {
    return factor == 1 ? x : addProduct(x, addConstant(Weights.of(factor), x.getDataType(), 1));
  }

  public Tensor addReshape(Tensor x, int... dimensions) {
    Tensor output = new Tensor(x.getDataType(), dimensions);
    checkOperands(
        output.getElementCount() == x.getElementCount(), "element counts must be equal", x, output);
    return appendOp(new Op.Reshape(x, output));
  }

  /** Makes axis {@code axes[i]} of {@code x} the output's axis {@code i}. */
  public Tensor addPermute(Tensor x, Integer... axes) {
    List<Integer> axisOrder = List.of(axes);
    checkOperands(
        axisOrder.stream()
            .sorted()
            .toList()
            .equals(IntStream.range(0, x.getRank()).boxed().toList()),
        "axes must be a permutation of the input's",
        axisOrder,
        x);
    int[] dimensions = axisOrder.stream().mapToInt(x::getSize).toArray();
    return appendOp(new Op.Permute(x, axisOrder, new Tensor(x.getDataType(), dimensions)));
  }

  /**
   * Selects {@code length} indices of {@code axis}, starting at {@code startIndex}. A negative
   * {@code axis} is relative to the rank.
   */
  public Tensor addSlice(Tensor x, int axis, int startIndex, int length) {
    int axisIndex = resolveAxis(x, axis);
    checkOperands(
        startIndex >= 0 && length > 0 && length <= x.getSize(axisIndex) - startIndex,
        "start and length must select a range of the axis",
        startIndex,
        length,
        x);
    return appendOp(new Op.Slice(x, axisIndex, startIndex, x.withSize(axisIndex, length)));
  }

  /**
   * Concatenates {@code parts} along {@code axis}. A negative {@code axis} is relative to the rank.
   */
  public Tensor addConcat(List<Tensor> parts, int axis) {
    checkOperands(!parts.isEmpty(), "concat needs an input", parts);
    Tensor firstPart = parts.getFirst();
    int axisIndex = resolveAxis(firstPart, axis);
    long axisSize = 0;
    for (Tensor part : parts) {
      checkOperands(
          part.getRank() == firstPart.getRank()
              && part.withSize(axisIndex, 1).hasShapeOf(firstPart.withSize(axisIndex, 1)),
          "the other dimensions must be equal",
          parts);
      axisSize += part.getSize(axisIndex);
    }
    Tensor output = firstPart.withSize(axisIndex, toDimension(axisSize));
    return parts.size() == 1
        ? firstPart
        : appendOp(new Op.Concat(List.copyOf(parts), axisIndex, output));
  }

  /**
   * Selects {@code indices} along the first axis of {@code table}. An out-of-range index yields
   * NaN.
   */
  public Tensor addGather(Tensor table, Tensor indices) {
    checkOperands(
        indices.getDataType() == DataType.INDEX, "indices must be of type INDEX", indices);
    int[] dimensions =
        IntStream.concat(
                Arrays.stream(indices.getDimensions()),
                Arrays.stream(table.getDimensions()).skip(1))
            .toArray();
    return appendOp(new Op.Gather(table, indices, new Tensor(table.getDataType(), dimensions)));
  }

  public Tensor addResizeNearest(Tensor x, int height, int width) {
    checkOperands(x.getRank() == 3, "the input must be [height, width, channels]", x);
    return appendOp(
        new Op.ResizeNearest(x, new Tensor(x.getDataType(), height, width, x.getChannelCount())));
  }

  public Tensor addPool2d(Tensor x, Window window, Pooling pooling) {
    return appendOp(
        new Op.Pool2d(x, window, pooling, inferWindowOutput(x, window, x.getChannelCount())));
  }

  public Tensor addCast(Tensor x, DataType dataType) {
    return dataType == x.getDataType()
        ? x
        : appendOp(new Op.Cast(x, new Tensor(dataType, x.getDimensions())));
  }

  /** Returns the graph, without unused operations and with linear layers merged where possible. */
  public Graph build(Map<String, Tensor> outputs) {
    Map<String, Tensor> allInputs = new HashMap<>(inputs);
    List<Op> allOps = new ArrayList<>();
    inputSlices.forEach((name, slices) -> allInputs.put(name, splitInput(slices, allOps)));
    allOps.addAll(ops);
    Graph graph = new Graph(allInputs, outputs, allOps);
    graph = new Graph(allInputs, outputs, AttentionMerger.mergeProjections(graph));
    return new Graph(allInputs, outputs, LinearMerger.mergeLinears(graph.getOps()));
  }

  /** Returns a new input, and appends the operations that compute {@code slices} from it. */
  private Tensor splitInput(List<Tensor> slices, List<Op> targetOps) {
    long channels = slices.stream().mapToLong(Tensor::getChannelCount).sum();
    Tensor source = slices.getFirst().withChannels(toDimension(channels));
    Tensor input = source;
    if (source.getDataType() != DataType.FLOAT32) {
      input = new Tensor(DataType.FLOAT32, source.getDimensions());
      targetOps.add(new Op.Cast(input, source));
    }
    int channelOffset = 0;
    for (Tensor slice : slices) {
      targetOps.add(new Op.Slice(source, source.getRank() - 1, channelOffset, slice));
      channelOffset += slice.getChannelCount();
    }
    return input;
  }

  private Tensor appendOp(Op op) {
    Tensor output = op.output();
    for (Tensor input : op instanceof Op.Gather gather ? List.of(gather.table()) : op.inputs()) {
      checkOperands(
          op instanceof Op.Cast || input.getDataType() == output.getDataType(),
          "data types must be equal",
          op.inputs());
    }
    checkOperands(
        output.getDataType() != DataType.INDEX, "only a graph's input can be an INDEX", output);
    checkOperands(
        tensors.containsAll(op.inputs()), "inputs must belong to this graph", op.inputs());
    tensors.add(output);
    ops.add(op);
    return output;
  }

  private Tensor inferBroadcastOutput(Tensor left, Tensor right) {
    int[] dimensions = new int[Math.max(left.getRank(), right.getRank())];
    for (int reverseAxis = 1; reverseAxis <= dimensions.length; reverseAxis++) {
      int leftSize = reverseAxis > left.getRank() ? 1 : left.getSize(left.getRank() - reverseAxis);
      int rightSize =
          reverseAxis > right.getRank() ? 1 : right.getSize(right.getRank() - reverseAxis);
      checkOperands(
          leftSize == rightSize || leftSize == 1 || rightSize == 1,
          "shapes must broadcast",
          left,
          right);
      dimensions[dimensions.length - reverseAxis] = Math.max(leftSize, rightSize);
    }
    return new Tensor(left.getDataType(), dimensions);
  }

  private Tensor inferWindowOutput(Tensor x, Window window, int channels) {
    long maxRowOffset = (long) x.getHeight() + window.padTop() + window.padBottom() - window.rows();
    long maxColumnOffset =
        (long) x.getWidth() + window.padLeft() + window.padRight() - window.columns();
    checkOperands(
        x.getRank() == 3
            && window.stride() > 0
            && Math.min(window.padTop(), window.padBottom()) >= 0
            && Math.min(window.padLeft(), window.padRight()) >= 0
            && Math.max(window.padTop(), window.padBottom()) < window.rows()
            && Math.max(window.padLeft(), window.padRight()) < window.columns()
            && Math.min(maxRowOffset, maxColumnOffset) >= 0,
        "the window must fit the padded [height, width, channels], with stride > 0 and 0 <= padding < size",
        window,
        x);
    checkOperands(
        (long) window.rows() * window.columns() <= Tensor.MAX_DIMENSION,
        "the window must have at most 2^30 taps",
        window);
    return new Tensor(
        x.getDataType(),
        toDimension(maxRowOffset / window.stride() + 1),
        toDimension(maxColumnOffset / window.stride() + 1),
        channels);
  }

  private int resolveAxis(Tensor x, int axis) {
    checkOperands(
        axis >= -x.getRank() && axis < x.getRank(), "axis must be within the rank", axis, x);
    return Math.floorMod(axis, x.getRank());
  }

  private int toDimension(long size) {
    checkOperands(size <= Tensor.MAX_DIMENSION, "a dimension must be at most 2^30", size);
    return (int) size;
  }

  private Weights resolveOptionalWeights(@Nullable Weights weights, int size, float defaultValue) {
    return weights == null
        ? Weights.createFilled(size, defaultValue)
        : checkWeightCount(weights, size);
  }

  private Weights checkWeightCount(Weights weights, double expectedSize) {
    checkOperands(
        weights.getSize() == expectedSize,
        "the actual and the expected weight count must be equal",
        weights.getSize(),
        (long) expectedSize);
    return weights;
  }

  private void checkOperands(boolean condition, String constraint, Object... actualValues) {
    if (!condition) {
      throw new BadInputException(
          layerName + ": " + constraint + "; got " + Arrays.toString(actualValues));
    }
  }
}
