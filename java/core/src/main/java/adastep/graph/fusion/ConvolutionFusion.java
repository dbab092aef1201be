package adastep.graph.fusion;

import adastep.graph.Dataflow;
import adastep.graph.Op;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp.Convolution;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Fuses a convolution or linear layer with a preceding 2x upsample, and with the constant scales
 * and shifts (such as a batch norm), the residual and the ReLU that follow it.
 */
final class ConvolutionFusion {
  private final Dataflow<Op> dataflow;

  ConvolutionFusion(Dataflow<Op> dataflow) {
    this.dataflow = dataflow;
  }

  /**
   * Returns the kernels that compute the output of {@code op}, or an empty list if no pattern
   * matches.
   */
  List<FusedOp> fuseConvolution(Op op) {
    Convolution fusedConvolution = matchConvolution(op);
    if (fusedConvolution == null) {
      return List.of();
    }
    return fusedConvolution.isLinear()
            && fusedConvolution.residual() == null
            && dataflow.findWriter(fusedConvolution.input()) instanceof Op.Concat concat
            && Fusion.isChannelPair(concat)
        ? splitInput(fusedConvolution, concat.inputs().getFirst(), concat.inputs().getLast())
        : List.of(fusedConvolution);
  }

  /** Returns the convolution whose last operation is {@code op}, or null if there is none. */
  @Nullable Convolution matchConvolution(@Nullable Op op) {
    if (op
        instanceof
        Op.Conv2d(Tensor input, Window window, Weights weights, Weights bias, Tensor output)) {
      Tensor source = input;
      if (window.equals(Window.SAME_3X3)
          && dataflow.findWriter(input) instanceof Op.ResizeNearest resize
          && input.getHeight() == 2L * resize.input().getHeight()
          && input.getWidth() == 2L * resize.input().getWidth()) {
        source = resize.input();
      }
      return new Convolution(
          source, source != input, window, weights, bias, null, 0, false, output);
    } else if (op
        instanceof Op.Linear(Tensor input, Weights weights, Weights bias, Tensor output)) {
      return new Convolution(input, false, Window.POINTWISE, weights, bias, null, 0, false, output);
    } else if (op instanceof Op.Unary unary && unary.function() == UnaryFunction.RELU) {
      Convolution innerConvolution = matchConvolution(dataflow.findExclusiveWriter(unary.input()));
      return innerConvolution == null
          ? null
          : new Convolution(
              innerConvolution.input(),
              innerConvolution.upsample(),
              innerConvolution.window(),
              innerConvolution.weights(),
              innerConvolution.bias(),
              innerConvolution.residual(),
              innerConvolution.residualScale(),
              true,
              op.output());
    } else if (op instanceof Op.Binary binary) {
      Convolution fusedConvolution = matchBinary(binary, binary.left(), binary.right());
      return fusedConvolution != null
          ? fusedConvolution
          : matchBinary(binary, binary.right(), binary.left());
    }
    return null;
  }

  private @Nullable Convolution matchBinary(
      Op.Binary op, Tensor convolutionOutput, Tensor operand) {
    Convolution innerConvolution =
        matchConvolution(dataflow.findExclusiveWriter(convolutionOutput));
    if (innerConvolution == null
        || innerConvolution.relu()
        || !convolutionOutput.hasShapeOf(op.output())) {
      return null;
    }
    Weights constant =
        dataflow.findWriter(operand) instanceof Op.Constant writer && operand.getPixelCount() == 1
            ? writer.values()
            : null;
    Weights weights = innerConvolution.weights();
    Weights bias = innerConvolution.bias();
    Tensor residual = innerConvolution.residual();
    float residualScale = innerConvolution.residualScale();
    if (op.operator() == Op.Operator.MULTIPLY) {
      if (constant == null || (residual != null && constant.getSize() > 1)) {
        return null;
      }
      weights = foldConstant(weights, op.operator(), constant);
      bias = foldConstant(bias, op.operator(), constant);
      residualScale = residual == null ? 0 : residualScale * constant.readValues()[0];
    } else if (constant != null) {
      bias = foldConstant(bias, op.operator(), constant);
    } else if (residual == null && operand.hasShapeOf(convolutionOutput)) {
      residual = operand;
      residualScale = 1;
    } else {
      return null;
    }
    return new Convolution(
        innerConvolution.input(),
        innerConvolution.upsample(),
        innerConvolution.window(),
        weights,
        bias,
        residual,
        residualScale,
        false,
        op.output());
  }

  /**
   * Applies {@code operator} to {@code weights} and {@code constant}, which is a scalar or has one
   * value per output channel.
   */
  private static Weights foldConstant(Weights weights, Op.Operator operator, Weights constant) {
    return Weights.createLazy(
        weights.getSize(),
        () -> {
          float[] values = weights.readValues();
          float[] operands = constant.readValues();
          int rowLength = values.length / operands.length;
          for (int row = 0; row < operands.length; row++) {
            float operand = operands[row];
            for (int i = row * rowLength; i < (row + 1) * rowLength; i++) {
              values[i] = operator == Op.Operator.ADD ? values[i] + operand : values[i] * operand;
            }
          }
          return values;
        });
  }

  /**
   * Splits {@code layer} into a sum of linear layers on {@code firstInput} and {@code secondInput},
   * which avoids concatenating them.
   */
  private static List<FusedOp> splitInput(
      Convolution layer, Tensor firstInput, Tensor secondInput) {
    int rowCount = layer.output().getChannelCount();
    Tensor partialSum = layer.output().withChannels(rowCount);
    Weights firstColumns =
        new ColumnRange(layer.weights(), rowCount, 0, firstInput.getChannelCount());
    Weights secondColumns =
        new ColumnRange(
            layer.weights(), rowCount, firstInput.getChannelCount(), secondInput.getChannelCount());
    return List.of(
        new Convolution(
            firstInput,
            false,
            Window.POINTWISE,
            firstColumns,
            layer.bias(),
            null,
            0,
            false,
            partialSum),
        new Convolution(
            secondInput,
            false,
            Window.POINTWISE,
            secondColumns,
            Weights.createFilled(rowCount, 0),
            partialSum,
            1,
            false,
            layer.output()));
  }
}
