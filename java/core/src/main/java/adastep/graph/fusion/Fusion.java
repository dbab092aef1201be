package adastep.graph.fusion;

import adastep.graph.Dataflow;
import adastep.graph.Graph;
import adastep.graph.Op;
import adastep.graph.Tensor;
import adastep.graph.fusion.FusedOp.ChannelView;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;

/**
 * Lowers a graph in reverse topological order. Each required tensor is computed by the longest
 * pattern that outputs it, or by its operation's unfused kernel, so a pattern changes only speed
 * and rounding.
 */
final class Fusion {
  private final Graph graph;
  private final Dataflow<Op> dataflow;
  private final TransferFusion transferFusion;
  private final ConvolutionFusion convolutionFusion;
  private final GroupNormFusion groupNormFusion;
  private final TransformerFusion transformerFusion;
  private final ElementwiseLowering elementwiseLowering;

  Fusion(Graph graph, Set<FusionPattern> patterns) {
    this.graph = graph;
    dataflow = new Dataflow<>(graph.getOps(), graph.getOutputs().values());
    transferFusion = new TransferFusion(dataflow, List.copyOf(graph.getInputs().values()));
    convolutionFusion = new ConvolutionFusion(dataflow);
    groupNormFusion = new GroupNormFusion(dataflow);
    transformerFusion = new TransformerFusion(dataflow, patterns);
    elementwiseLowering = new ElementwiseLowering(dataflow);
  }

  FusedGraph fuseGraph() {
    List<Transfer> exports = new ArrayList<>();
    Set<Tensor> requiredTensors = new LinkedHashSet<>();
    for (Tensor output : graph.getOutputs().values()) {
      exports.add(transferFusion.createExport(exports.size(), output));
      requiredTensors.add(exports.getLast().tensor());
    }
    List<FusedOp> reversedOps = new ArrayList<>();
    for (Op op : graph.getOps().reversed()) {
      if (requiredTensors.contains(op.output()) && transferFusion.findImport(op.output()) == null) {
        for (FusedOp fusedOp : lowerOp(op).reversed()) {
          requiredTensors.remove(fusedOp.output());
          requiredTensors.addAll(fusedOp.inputs());
          reversedOps.add(fusedOp);
        }
      }
    }
    List<Transfer> imports = new ArrayList<>();
    for (Tensor tensor : requiredTensors) {
      imports.add(Objects.requireNonNull(transferFusion.findImport(tensor)));
    }
    return new FusedGraph(graph, imports, reversedOps.reversed(), exports);
  }

  static boolean isChannelPair(Op.Concat op) {
    return op.inputs().size() == 2 && op.axis() == op.output().getRank() - 1;
  }

  /** Returns {@code tensor} as a view of the tensor whose channels it is sliced from. */
  static ChannelView resolveSlices(Dataflow<Op> dataflow, Tensor tensor) {
    if (dataflow.findWriter(tensor) instanceof Op.Slice slice
        && slice.axis() == tensor.getRank() - 1) {
      ChannelView base = resolveSlices(dataflow, slice.input());
      return new ChannelView(base.tensor(), base.offset() + slice.startIndex());
    }
    return new ChannelView(tensor, 0);
  }

  private List<FusedOp> lowerOp(Op op) {
    FusedOp fusedOp = transformerFusion.matchPattern(op);
    if (fusedOp != null) {
      return List.of(fusedOp);
    }
    List<FusedOp> fusedOps = convolutionFusion.fuseConvolution(op);
    if (fusedOps.isEmpty()) {
      fusedOps = groupNormFusion.fuseGroupNorm(op);
    }
    if (!fusedOps.isEmpty()) {
      return fusedOps;
    }
    return op instanceof Op.Concat concat ? lowerConcat(concat) : List.of(lowerToSingleKernel(op));
  }

  private FusedOp lowerToSingleKernel(Op op) {
    Tensor output = op.output();
    return switch (op) {
      case Op.Attention attention ->
          new FusedOp.Attention(
              resolveSlices(dataflow, attention.query()),
              resolveSlices(dataflow, attention.key()),
              resolveSlices(dataflow, attention.value()),
              attention.heads(),
              attention.scale(),
              attention.causal(),
              output);
      case Op.LayerNorm norm ->
          new FusedOp.LayerNorm(norm.input(), norm.epsilon(), norm.gamma(), norm.beta(), output);
      case Op.ResizeNearest resize -> new FusedOp.ResizeNearest(resize.input(), output);
      case Op.Pool2d pool -> new FusedOp.Pool(pool.input(), pool.window(), pool.pooling(), output);
      case Op.Unary unary ->
          elementwiseLowering.lowerUnary(unary.input(), unary.function(), output);
      case Op.Binary binary -> elementwiseLowering.lowerBinary(binary);
      case Op.Slice slice -> elementwiseLowering.lowerSlice(slice);
      case Op.Permute permute -> elementwiseLowering.lowerPermute(permute);
      case Op.Gather gather -> elementwiseLowering.lowerGather(gather);
      case Op.Reshape reshape -> elementwiseLowering.lowerCopy(reshape.input(), output);
      case Op.Cast cast -> elementwiseLowering.lowerCopy(cast.input(), output);
      case Op.Constant _ -> elementwiseLowering.lowerCopy(output, output);
      case Op.Conv2d _, Op.Linear _, Op.GroupNorm _, Op.Concat _ ->
          throw new AssertionError("already lowered: " + op);
    };
  }

  /**
   * Lowers {@code op}. If its axis is not the channel axis, each input is first flattened to two
   * dimensions, split at that axis.
   */
  private List<FusedOp> lowerConcat(Op.Concat op) {
    List<FusedOp> kernels = new ArrayList<>();
    Tensor output = op.output();
    if (op.axis() == output.getRank() - 1) {
      appendConcat(op.inputs(), output, kernels);
      return kernels;
    }
    List<Tensor> flatParts = new ArrayList<>();
    for (Tensor part : op.inputs()) {
      flatParts.add(flattenFromAxis(part, op.axis()));
      kernels.add(elementwiseLowering.lowerCopy(part, flatParts.getLast()));
    }
    Tensor flatOutput = flattenFromAxis(output, op.axis());
    appendConcat(flatParts, flatOutput, kernels);
    kernels.add(elementwiseLowering.lowerCopy(flatOutput, output));
    return kernels;
  }

  /**
   * Concatenates {@code parts} into {@code output} by bisection, which minimizes the number of
   * copies of each part.
   */
  private static void appendConcat(List<Tensor> parts, Tensor output, List<FusedOp> kernels) {
    int middleIndex = parts.size() / 2;
    List<Tensor> halves = new ArrayList<>();
    for (List<Tensor> half :
        List.of(parts.subList(0, middleIndex), parts.subList(middleIndex, parts.size()))) {
      if (half.size() == 1) {
        halves.add(half.getFirst());
      } else {
        halves.add(output.withChannels(half.stream().mapToInt(Tensor::getChannelCount).sum()));
        appendConcat(half, halves.getLast(), kernels);
      }
    }
    kernels.add(new FusedOp.Concat(halves.getFirst(), halves.getLast(), output));
  }

  private static Tensor flattenFromAxis(Tensor tensor, int axis) {
    int rowCount = Arrays.stream(tensor.getDimensions(), 0, axis).reduce(1, Math::multiplyExact);
    return new Tensor(
        tensor.getDataType(), rowCount, Math.toIntExact(tensor.getElementCount() / rowCount));
  }
}
