package adastep.graph.fusion;

import adastep.graph.Dataflow;
import adastep.graph.Op;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.fusion.Elementwise.Combination;
import adastep.graph.fusion.Elementwise.Operand;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Creates the {@link Elementwise} kernel of an operation that no pattern has fused. */
final class ElementwiseLowering {
  private final Dataflow<Op> dataflow;

  ElementwiseLowering(Dataflow<Op> dataflow) {
    this.dataflow = dataflow;
  }

  /** Applies {@code function} to the elements in row-major order, so it also reshapes and casts. */
  Elementwise lowerUnary(Tensor input, UnaryFunction function, Tensor output) {
    return createUnary(createOperand(input, 0, computeStrides(output)), function, output);
  }

  Elementwise lowerCopy(Tensor input, Tensor output) {
    return lowerUnary(input, UnaryFunction.IDENTITY, output);
  }

  Elementwise lowerSlice(Op.Slice op) {
    List<Long> strides = computeStrides(op.input());
    long offset = op.startIndex() * strides.get(op.axis());
    return createUnary(
        createOperand(op.input(), offset, strides), UnaryFunction.IDENTITY, op.output());
  }

  Elementwise lowerPermute(Op.Permute op) {
    List<Long> strides = op.axes().stream().map(computeStrides(op.input())::get).toList();
    return createUnary(createOperand(op.input(), 0, strides), UnaryFunction.IDENTITY, op.output());
  }

  Elementwise lowerBinary(Op.Binary op) {
    int rank = op.output().getRank();
    return new Elementwise(
        op.operator() == Op.Operator.ADD ? Combination.ADD : Combination.MULTIPLY,
        UnaryFunction.IDENTITY,
        List.of(broadcastOperand(op.left(), rank), broadcastOperand(op.right(), rank)),
        op.output());
  }

  Elementwise lowerGather(Op.Gather op) {
    int rowRank = op.table().getRank() - 1;
    List<Long> tableStrides = new ArrayList<>(Collections.nCopies(op.indices().getRank(), 0L));
    tableStrides.addAll(computeStrides(op.table()).subList(1, 1 + rowRank));
    List<Long> indexStrides = computeStrides(op.indices());
    indexStrides.addAll(Collections.nCopies(rowRank, 0L));
    return new Elementwise(
        Combination.GATHER,
        UnaryFunction.IDENTITY,
        List.of(
            createOperand(op.table(), 0, tableStrides),
            createOperand(op.indices(), 0, indexStrides)),
        op.output());
  }

  private Operand broadcastOperand(Tensor tensor, int outputRank) {
    List<Long> strides = computeStrides(tensor);
    for (int axis = 0; axis < tensor.getRank(); axis++) {
      if (tensor.getSize(axis) == 1) {
        strides.set(axis, 0L);
      }
    }
    strides.addAll(0, Collections.nCopies(outputRank - tensor.getRank(), 0L));
    return createOperand(tensor, 0, strides);
  }

  private Operand createOperand(Tensor tensor, long offset, List<Long> strides) {
    Weights values =
        dataflow.findWriter(tensor) instanceof Op.Constant constant ? constant.values() : null;
    return new Operand(tensor, values, offset, strides);
  }

  private static Elementwise createUnary(Operand operand, UnaryFunction function, Tensor output) {
    return new Elementwise(Combination.FIRST, function, List.of(operand), output);
  }

  static List<Long> computeStrides(Tensor tensor) {
    List<Long> strides = new ArrayList<>();
    long stride = tensor.getElementCount();
    for (int size : tensor.getDimensions()) {
      stride /= size;
      strides.add(stride);
    }
    return strides;
  }
}
