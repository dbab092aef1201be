package adastep.graph.fusion;

import adastep.graph.DataType;
import adastep.graph.Dataflow;
import adastep.graph.Op;
import adastep.graph.Tensor;
import adastep.graph.fusion.FusedOp.ChannelView;
import org.jspecify.annotations.Nullable;

/** Finds the operands that have one value for each sample and channel. */
final class ConditioningMatcher {
  /** {@code input * (scale + 1) + shift}. */
  record Modulation(Tensor input, ChannelView scale, ChannelView shift) {}

  private final Dataflow<Op> dataflow;

  ConditioningMatcher(Dataflow<Op> dataflow) {
    this.dataflow = dataflow;
  }

  /** Returns the modulation whose last operation is {@code op}, or null if there is none. */
  @Nullable Modulation matchModulation(@Nullable Op op) {
    if (op instanceof Op.Binary sum
        && sum.operator() == Op.Operator.ADD
        && dataflow.findExclusiveWriter(sum.left()) instanceof Op.Binary product
        && product.operator() == Op.Operator.MULTIPLY
        && dataflow.findWriter(product.right()) instanceof Op.Binary factor
        && isIncrement(factor)) {
      ChannelView scale = findConditioning(factor.left(), product.left(), sum.output());
      ChannelView shift = findConditioning(sum.right(), product.left(), sum.output());
      return scale == null || shift == null ? null : new Modulation(product.left(), scale, shift);
    }
    return null;
  }

  /**
   * Returns the float32 source of {@code operand}, if it has one value for each channel of {@code
   * image} and broadcasts with it to the shape of {@code result}.
   */
  @Nullable ChannelView findConditioning(Tensor operand, Tensor image, Tensor result) {
    if (operand.getPixelCount() != 1
        || operand.getChannelCount() != image.getChannelCount()
        || !image.hasShapeOf(result)) {
      return null;
    }
    Tensor source = dataflow.findWriter(operand) instanceof Op.Cast cast ? cast.input() : operand;
    return source.getDataType() == DataType.FLOAT32 ? Fusion.resolveSlices(dataflow, source) : null;
  }

  private boolean isIncrement(Op.Binary op) {
    return op.operator() == Op.Operator.ADD
        && dataflow.findWriter(op.right()) instanceof Op.Constant constant
        && constant.values().getSize() == 1
        && constant.values().readValues()[0] == 1;
  }
}
