package adastep.cuda;

import adastep.graph.DataType;
import adastep.graph.Dataflow;
import adastep.graph.Node;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Window;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Groups a graph's operations into the {@link Block}s that a fused kernel could run. */
final class CudaFusion {
  private final Dataflow<FusedOp> dataflow;

  /** The outputs of the operations that have been fused into a block. */
  private final Set<Tensor> fusedOutputs = new HashSet<>();

  private CudaFusion(FusedGraph graph) {
    dataflow = new Dataflow<>(graph.getOps(), graph.getExportedTensors());
  }

  /**
   * Returns blocks and the remaining operations. Each block is at the index of its last operation.
   */
  static List<Node> findBlocks(FusedGraph graph) {
    CudaFusion fusion = new CudaFusion(graph);
    List<Node> nodes = new ArrayList<>();
    for (FusedOp op : graph.getOps().reversed()) {
      if (!fusion.fusedOutputs.contains(op.output())) {
        nodes.add(
            op instanceof FusedOp.Convolution layer && isFusable(layer)
                ? fusion.fuseBlock(layer)
                : op);
      }
    }
    return nodes.reversed();
  }

  private Block fuseBlock(FusedOp.Convolution layer) {
    Block outputBlock = fuseConvolution(layer);
    if (!(layer.isLinear()
        && dataflow.findExclusiveWriter(layer.input()) instanceof FusedOp.Attention attention
        && dataflow.findExclusiveWriter(attention.query().tensor())
            instanceof FusedOp.Convolution projection
        && isMergedSelfAttention(projection, attention))) {
      return outputBlock;
    }
    // The projection and the attention both read the normalized input.
    FusedOp.GroupNorm norm =
        dataflow.getReadCount(projection.input()) == 2
                && dataflow.findWriter(projection.input()) instanceof FusedOp.GroupNorm writer
            ? writer
            : null;
    List<Node> unfusedParts =
        new ArrayList<>(List.of(fuseConvolution(projection), attention, outputBlock));
    if (norm != null) {
      unfusedParts.addFirst(norm);
    }
    unfusedParts.forEach(part -> fusedOutputs.add(part.output()));
    return new Block(norm, List.of(projection, layer), attention, unfusedParts);
  }

  /**
   * Returns whether the input of {@code projection} is both the keys and the values of one head.
   */
  private static boolean isMergedSelfAttention(
      FusedOp.Convolution projection, FusedOp.Attention attention) {
    int channelCount = attention.output().getChannelCount();
    FusedOp.ChannelView keyValueView = new FusedOp.ChannelView(projection.input(), 0);
    return isFusable(projection)
        && projection.isLinear()
        && projection.residual() == null
        && projection.input().getChannelCount() == channelCount
        && projection.output().getChannelCount() == channelCount
        && attention.key().equals(keyValueView)
        && attention.value().equals(keyValueView)
        && attention.heads() == 1
        && attention.scale() == 1 / (float) Math.sqrt(channelCount)
        && !attention.causal();
  }

  private Block fuseConvolution(FusedOp.Convolution layer) {
    FusedOp.GroupNorm norm =
        dataflow.findExclusiveWriter(layer.input()) instanceof FusedOp.GroupNorm writer
                && (writer.activation() == UnaryFunction.SILU
                    || writer.activation() == UnaryFunction.IDENTITY)
            ? writer
            : null;
    List<FusedOp.Convolution> shortcuts =
        layer.window().equals(Window.SAME_3X3) && !layer.upsample()
            ? findShortcuts(layer.residual())
            : List.of();
    List<Node> unfusedParts = new ArrayList<>(shortcuts);
    if (norm != null) {
      unfusedParts.addFirst(norm);
    }
    unfusedParts.forEach(part -> fusedOutputs.add(part.output()));
    unfusedParts.add(layer);
    List<FusedOp.Convolution> layers = new ArrayList<>(shortcuts);
    layers.addFirst(layer);
    return new Block(norm, layers, null, unfusedParts);
  }

  /** Returns the one or two 1x1 convolutions whose sum is {@code residual}, or an empty list. */
  private List<FusedOp.Convolution> findShortcuts(@Nullable Tensor residual) {
    if (!(dataflow.findExclusiveWriter(residual) instanceof FusedOp.Convolution lastShortcut
        && lastShortcut.isLinear())) {
      return List.of();
    }
    if (lastShortcut.residual() == null) {
      return List.of(lastShortcut);
    }
    return lastShortcut.residualScale() == 1
            && dataflow.findExclusiveWriter(lastShortcut.residual())
                instanceof FusedOp.Convolution firstShortcut
            && firstShortcut.isLinear()
            && firstShortcut.residual() == null
        ? List.of(firstShortcut, lastShortcut)
        : List.of();
  }

  private static boolean isFusable(FusedOp.Convolution layer) {
    Window window = layer.window();
    boolean isDownsample =
        window.rows() == 3
            && window.columns() == 3
            && window.stride() == 2
            && window.padTop() == window.padLeft()
            && window.padTop() <= 1
            && window.padBottom() <= 1;
    return (layer.isLinear() || window.equals(Window.SAME_3X3) || isDownsample)
        && !layer.relu()
        && layer.output().getDataType() == DataType.FLOAT16;
  }
}
