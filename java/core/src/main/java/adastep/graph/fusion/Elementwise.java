package adastep.graph.fusion;

import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The unfused kernel of all operations that compute an output element from one element of each
 * operand: {@code output = function(combine(operands))}. Strides express broadcasts, slices and
 * permutations.
 */
public record Elementwise(
    Combination combination, UnaryFunction function, List<Operand> operands, Tensor output)
    implements FusedOp {
  /** The ordinals match {@code Combination} in {@code native/common/elementwise.h}. */
  public enum Combination {
    FIRST,
    ADD,
    MULTIPLY,
    /** The second operand is the index of a row of the first. */
    GATHER
  }

  /**
   * Maps an output index to the element {@code offset + dot(index, strides)} of {@code tensor}.
   *
   * @param constant the values of {@code tensor} if it is constant, in which case it uses no arena
   *     memory
   */
  public record Operand(
      Tensor tensor, @Nullable Weights constant, long offset, List<Long> strides) {}

  @Override
  public List<Tensor> inputs() {
    return operands.stream()
        .filter(operand -> operand.constant() == null)
        .map(Operand::tensor)
        .toList();
  }

  @Override
  public List<Weights> getParameters() {
    return Stream.of(operands.getFirst(), operands.getLast())
        .map(operand -> Objects.requireNonNullElse(operand.constant(), Weights.of()))
        .toList();
  }

  /** Returns whether {@code output} has the elements of the only input, in their order and type. */
  public boolean isCopy() {
    Operand operand = operands.getFirst();
    return combination == Combination.FIRST
        && function == UnaryFunction.IDENTITY
        && operand.constant() == null
        && operand.tensor().getDataType() == output.getDataType()
        && operand.tensor().getElementCount() == output.getElementCount()
        && operand.strides().equals(ElementwiseLowering.computeStrides(output));
  }

  /** Returns the fields of {@code ElementwiseSpec} in {@code native/common/elementwise.h}. */
  public long[] encodeSpec() {
    Tensor table = operands.getFirst().tensor();
    int leadingAxisCount = Tensor.MAX_RANK - output.getRank();
    List<Long> fields = new ArrayList<>();
    fields.add((long) combination.ordinal());
    fields.add((long) function.ordinal());
    fields.add((long) table.getSize(0));
    fields.add(table.getElementCount() / table.getSize(0));
    for (int axis = -leadingAxisCount; axis < output.getRank(); axis++) {
      fields.add(axis < 0 ? 1L : output.getSize(axis));
    }
    for (Operand operand : List.of(operands.getFirst(), operands.getLast())) {
      fields.add(operand.tensor().getElementCount());
      fields.add(operand.constant() == null ? 0L : 1L);
      fields.add(operand.offset());
      for (int axis = -leadingAxisCount; axis < output.getRank(); axis++) {
        fields.add(axis < 0 ? 0 : operand.strides().get(axis));
      }
    }
    return fields.stream().mapToLong(Long::longValue).toArray();
  }
}
