package adastep.graph.fusion;

import adastep.graph.Dataflow;
import adastep.graph.Op;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.fusion.FusedOp.ChannelView;
import adastep.graph.fusion.FusedOp.Convolution;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Matches each requested {@link FusionPattern}. */
final class TransformerFusion {
  private final Dataflow<Op> dataflow;
  private final Set<FusionPattern> patterns;
  private final ConvolutionFusion convolutionFusion;
  private final ConditioningMatcher conditioningMatcher;

  TransformerFusion(Dataflow<Op> dataflow, Set<FusionPattern> patterns) {
    this.dataflow = dataflow;
    this.patterns = patterns;
    this.convolutionFusion = new ConvolutionFusion(dataflow);
    this.conditioningMatcher = new ConditioningMatcher(dataflow);
  }

  /** Returns the kernel that computes the output of {@code op}, or null if no pattern matches. */
  @Nullable FusedOp matchPattern(Op op) {
    for (FusionPattern pattern : FusionPattern.values()) {
      FusedOp fusedOp =
          !patterns.contains(pattern)
              ? null
              : switch (pattern) {
                case LINEAR_ACTIVATION -> matchActivation(op);
                case GATED_ACTIVATION -> matchGatedActivation(op);
                case GATED_RESIDUAL -> matchGatedResidual(op);
                case MODULATED_LAYER_NORM -> matchModulatedNorm(op);
              };
      if (fusedOp != null) {
        return fusedOp;
      }
    }
    return null;
  }

  private @Nullable FusedOp matchActivation(Op op) {
    // A convolution has its own ReLU.
    if (op instanceof Op.Unary(Tensor input, UnaryFunction function, Tensor output)
        && isActivation(function)
        && function != UnaryFunction.RELU) {
      Convolution layer = matchLinear(dataflow.findExclusiveWriter(input));
      return layer == null
          ? null
          : new FusedOp.Linear(
              layer.input(), layer.weights(), layer.bias(), function, false, null, null, output);
    }
    return null;
  }

  private @Nullable FusedOp matchGatedActivation(Op op) {
    return matchCommutative(
        op,
        Op.Operator.MULTIPLY,
        (value, activated) -> {
          int channelCount = op.output().getChannelCount();
          if (dataflow.findExclusiveWriter(value) instanceof Op.Slice valueSlice
              && dataflow.findExclusiveWriter(activated) instanceof Op.Unary unary
              && isActivation(unary.function())
              && dataflow.findExclusiveWriter(unary.input()) instanceof Op.Slice gateSlice
              && valueSlice.input() == gateSlice.input()
              && isChannelHalf(valueSlice, 0, channelCount)
              && isChannelHalf(gateSlice, channelCount, channelCount)
              && dataflow.getReadCount(valueSlice.input()) == 2) {
            Convolution layer = matchLinear(dataflow.findWriter(valueSlice.input()));
            return layer == null
                ? null
                : new FusedOp.Linear(
                    layer.input(),
                    layer.weights(),
                    layer.bias(),
                    unary.function(),
                    true,
                    null,
                    null,
                    op.output());
          }
          return null;
        });
  }

  private @Nullable FusedOp matchGatedResidual(Op op) {
    Tensor output = op.output();
    return matchCommutative(
        op,
        Op.Operator.ADD,
        (product, residual) ->
            matchCommutative(
                dataflow.findExclusiveWriter(product),
                Op.Operator.MULTIPLY,
                (projection, factor) -> {
                  if (!residual.hasShapeOf(output)) {
                    return null;
                  }
                  ChannelView gate =
                      conditioningMatcher.findConditioning(factor, projection, output);
                  Convolution layer =
                      gate == null ? null : matchLinear(dataflow.findExclusiveWriter(projection));
                  if (gate != null && layer != null) {
                    return new FusedOp.Linear(
                        layer.input(),
                        layer.weights(),
                        layer.bias(),
                        UnaryFunction.IDENTITY,
                        false,
                        gate,
                        residual,
                        output);
                  }
                  return null;
                }));
  }

  private @Nullable FusedOp matchModulatedNorm(Op op) {
    ConditioningMatcher.Modulation modulation = conditioningMatcher.matchModulation(op);
    if (modulation != null
        && dataflow.findExclusiveWriter(modulation.input()) instanceof Op.LayerNorm norm) {
      return new FusedOp.ModulatedLayerNorm(
          norm.input(),
          norm.epsilon(),
          norm.gamma(),
          norm.beta(),
          modulation.scale(),
          modulation.shift(),
          op.output());
    }
    return null;
  }

  private @Nullable Convolution matchLinear(@Nullable Op op) {
    Convolution layer = convolutionFusion.matchConvolution(op);
    return layer != null && layer.isLinear() && layer.residual() == null ? layer : null;
  }

  private interface OperandMatcher {
    @Nullable FusedOp matchOperands(Tensor first, Tensor second);
  }

  /** Applies {@code matcher} to both operand orders of {@code op}, if it has {@code operator}. */
  private static @Nullable FusedOp matchCommutative(
      @Nullable Op op, Op.Operator operator, OperandMatcher matcher) {
    if (!(op instanceof Op.Binary binary) || binary.operator() != operator) {
      return null;
    }
    FusedOp fusedOp = matcher.matchOperands(binary.left(), binary.right());
    return fusedOp != null ? fusedOp : matcher.matchOperands(binary.right(), binary.left());
  }

  private static boolean isChannelHalf(Op.Slice slice, int startIndex, int channelCount) {
    return slice.axis() == slice.input().getRank() - 1
        && slice.startIndex() == startIndex
        && slice.output().getChannelCount() == channelCount
        && slice.input().getChannelCount() == 2L * channelCount;
  }

  private static boolean isActivation(UnaryFunction function) {
    return function != UnaryFunction.SIN && function != UnaryFunction.COS;
  }
}
