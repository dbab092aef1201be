package adastep.cuda;

import adastep.graph.Node;
import adastep.graph.Tensor;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Operations that one fused kernel can run. No other operation reads their intermediate results.
 *
 * @param layers a convolution followed by the 1x1 convolutions whose sum is its residual, or the
 *     query and output projections of {@code attention}
 * @param unfusedParts the unfused fallback: the block's operations, or smaller blocks
 */
record Block(
    FusedOp.@Nullable GroupNorm norm,
    List<FusedOp.Convolution> layers,
    FusedOp.@Nullable Attention attention,
    List<Node> unfusedParts)
    implements Node {
  /** Returns the one or two tensors that are concatenated and normalised for the first layer. */
  List<Tensor> getSources() {
    return norm == null ? List.of(layers.getFirst().input()) : norm.sources();
  }

  List<Tensor> getShortcutInputs() {
    return attention == null
        ? layers.stream().skip(1).map(FusedOp.Convolution::input).toList()
        : List.of();
  }

  /** Returns the layer that writes the block's output. */
  FusedOp.Convolution getOutputLayer() {
    return attention == null ? layers.getFirst() : layers.getLast();
  }

  /** Returns the stored tensor that is added to the output, or null. */
  @Nullable Tensor getResidual() {
    return getShortcutInputs().isEmpty() ? getOutputLayer().residual() : null;
  }

  /** Returns the factor of the residual or of the shortcuts, and 0 if there is neither. */
  float getResidualScale() {
    return getOutputLayer().residual() == null ? 0 : getOutputLayer().residualScale();
  }

  /** Returns the operation to which a profile attributes the block's time. */
  FusedOp getMainOperation() {
    return attention == null ? layers.getFirst() : attention;
  }

  @Override
  public List<Tensor> inputs() {
    List<Tensor> inputs = new ArrayList<>(getSources());
    inputs.addAll(getShortcutInputs());
    Stream.ofNullable(getResidual()).forEach(inputs::add);
    if (norm != null && norm.conditioningValues() != null) {
      inputs.add(norm.conditioningValues().tensor());
    }
    return inputs;
  }

  @Override
  public Tensor output() {
    return getOutputLayer().output();
  }

  /** Returns the block's part of its {@link EngineCache} key. The format is persistent. */
  String toCacheKey() {
    Window window = getOutputLayer().window();
    return "%s of %sx%sx%s to %sx%sx%s, padding %s, norm %s, shortcuts %s, residual %s"
        .formatted(
            attention == null ? window.rows() + "x" + window.columns() : "attention",
            getSources().getFirst().getHeight(),
            getSources().getFirst().getWidth(),
            getSources().stream().map(Tensor::getChannelCount).toList(),
            output().getHeight(),
            output().getWidth(),
            output().getChannelCount(),
            window.padTop(),
            norm == null
                ? "none"
                : norm.groups() + " " + norm.activation() + " " + norm.conditioning(),
            getShortcutInputs().stream().map(Tensor::getChannelCount).toList(),
            getResidual() != null);
  }
}
