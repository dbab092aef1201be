package adastep.graph.fusion;

import adastep.graph.Dataflow;
import adastep.graph.Op;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.fusion.FusedOp.ChannelView;
import adastep.graph.fusion.FusedOp.Conditioning;
import java.util.List;

/**
 * Fuses a group norm with a preceding concatenation, a per-sample bias or scale and shift, and the
 * activation that follows it.
 */
final class GroupNormFusion {
  private final Dataflow<Op> dataflow;
  private final ConditioningMatcher conditioningMatcher;

  GroupNormFusion(Dataflow<Op> dataflow) {
    this.dataflow = dataflow;
    this.conditioningMatcher = new ConditioningMatcher(dataflow);
  }

  /**
   * Returns the fused operation that computes the output of {@code root}, or an empty list if no
   * pattern matches.
   */
  List<FusedOp> fuseGroupNorm(Op root) {
    Op op = root;
    UnaryFunction activation = UnaryFunction.IDENTITY;
    if (op instanceof Op.Unary unary && unary.function().compareTo(UnaryFunction.MISH) <= 0) {
      activation = unary.function();
      op = dataflow.findExclusiveWriter(unary.input());
    }
    Conditioning conditioning = Conditioning.NONE;
    ChannelView conditioningValues = null;
    if (conditioningMatcher.matchModulation(op)
        instanceof ConditioningMatcher.Modulation(Tensor input, var scale, var shift)) {
      if (!shift.equals(
          new ChannelView(scale.tensor(), scale.offset() + input.getChannelCount()))) {
        return List.of();
      }
      conditioning = Conditioning.SCALE_SHIFT;
      conditioningValues = scale;
      op = dataflow.findExclusiveWriter(input);
    }
    if (!(op instanceof Op.GroupNorm norm)) {
      return List.of();
    }
    Tensor input = norm.input();
    if (conditioningValues == null
        && dataflow.findExclusiveWriter(input) instanceof Op.Binary sum
        && sum.operator() == Op.Operator.ADD) {
      conditioningValues = conditioningMatcher.findConditioning(sum.right(), sum.left(), input);
      if (conditioningValues != null) {
        conditioning = Conditioning.BIAS;
        input = sum.left();
      }
    }
    List<Tensor> sources =
        dataflow.findWriter(input) instanceof Op.Concat concat && Fusion.isChannelPair(concat)
            ? concat.inputs()
            : List.of(input);
    return List.of(
        new FusedOp.GroupNorm(
            sources,
            norm.groups(),
            norm.epsilon(),
            norm.gamma(),
            norm.beta(),
            conditioning,
            conditioningValues,
            activation,
            root.output()));
  }
}
