package adastep.graph.fusion;

import adastep.graph.Tensor;
import adastep.graph.Window;
import java.util.List;

/**
 * The nominal cost of a fused operation on a batch, independent of the back end's algorithm: {@code
 * flops} assumes direct convolution, and {@code bytes} assumes one access to each tensor and
 * weight.
 */
public record OpCost(String kind, String name, long flops, long bytes) {
  /** FLOPs per element: 3 for the statistics, 2 for the scale and shift, and 4 for SiLU. */
  private static final int GROUP_NORM_FLOPS_PER_ELEMENT = 9;

  private record SampleCost(String kind, String nameSuffix, long flops) {}

  public static OpCost of(FusedOp op, int batchSize) {
    Tensor output = op.output();
    SampleCost cost =
        switch (op) {
          case FusedOp.Convolution convolution ->
              new SampleCost(
                  "convolution",
                  formatWindowSize(convolution.window())
                      + (convolution.residual() == null ? "" : " +residual"),
                  2L * convolution.weights().getSize() * output.getPixelCount());
          case FusedOp.Linear linear ->
              new SampleCost(
                  "linear",
                  linear.gate() != null
                      ? " +gate +residual"
                      : (linear.isGated() ? " +gated " : " +") + linear.activation(),
                  2L * linear.weights().getSize() * output.getPixelCount());
          case FusedOp.ModulatedLayerNorm _ ->
              new SampleCost("layer norm", " +modulation", 7 * output.getElementCount());
          case FusedOp.GroupNorm _ ->
              new SampleCost(
                  "group norm", "", GROUP_NORM_FLOPS_PER_ELEMENT * output.getElementCount());
          case FusedOp.LayerNorm _ ->
              new SampleCost("layer norm", "", 5 * output.getElementCount());
          case FusedOp.Attention attention ->
              new SampleCost(
                  "attention",
                  " heads=" + attention.heads(),
                  4 * attention.key().tensor().getPixelCount() * output.getElementCount());
          case FusedOp.Pool pool ->
              new SampleCost(
                  "pool",
                  formatWindowSize(pool.window()),
                  pool.window().getTapCount() * output.getElementCount());
          case FusedOp.ResizeNearest _ -> new SampleCost("resize", "", 0);
          case FusedOp.Concat _ -> new SampleCost("concat", "", 0);
          case Elementwise _ -> new SampleCost("elementwise", "", output.getElementCount());
        };
    List<Tensor> inputs =
        switch (op) {
          case FusedOp.GroupNorm norm -> norm.sources();
          case FusedOp.ModulatedLayerNorm norm -> List.of(norm.input());
          case FusedOp.Linear linear -> linear.inputs().stream().limit(2).toList();
          default -> op.inputs();
        };
    long elementCount =
        inputs.stream().mapToLong(Tensor::getElementCount).sum() + output.getElementCount();
    long weightCount =
        op instanceof FusedOp.Convolution || op instanceof FusedOp.Linear
            ? op.getParameters().getFirst().getSize()
            : 0;
    String shapes =
        formatShape(inputs.isEmpty() ? output : inputs.getFirst()) + " to " + formatShape(output);
    return new OpCost(
        cost.kind,
        cost.kind + cost.nameSuffix + ", " + shapes,
        batchSize * cost.flops,
        (batchSize * elementCount + weightCount) * output.getDataType().getElementBytes());
  }

  private static String formatWindowSize(Window window) {
    return " " + window.rows() + "x" + window.columns();
  }

  private static String formatShape(Tensor tensor) {
    return tensor.getHeight() + "x" + tensor.getWidth() + "x" + tensor.getChannelCount();
  }
}
