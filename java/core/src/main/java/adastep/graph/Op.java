package adastep.graph;

import java.util.List;

/**
 * An unfused operation on one sample. {@link GraphBuilder} creates them, and documents their
 * shapes.
 */
public sealed interface Op extends Node {
  /** An operation with one input. */
  sealed interface SingleInput extends Op {
    Tensor input();

    @Override
    default List<Tensor> inputs() {
      return List.of(input());
    }
  }

  /** A tensor whose {@code values} are equal for every sample. */
  record Constant(Weights values, Tensor output) implements Op {
    @Override
    public List<Tensor> inputs() {
      return List.of();
    }
  }

  record Conv2d(Tensor input, Window window, Weights weights, Weights bias, Tensor output)
      implements SingleInput {}

  record Linear(Tensor input, Weights weights, Weights bias, Tensor output)
      implements SingleInput {}

  record GroupNorm(
      Tensor input, int groups, float epsilon, Weights gamma, Weights beta, Tensor output)
      implements SingleInput {}

  record LayerNorm(Tensor input, float epsilon, Weights gamma, Weights beta, Tensor output)
      implements SingleInput {}

  record Attention(
      Tensor query, Tensor key, Tensor value, int heads, float scale, boolean causal, Tensor output)
      implements Op {
    @Override
    public List<Tensor> inputs() {
      return List.of(query, key, value);
    }
  }

  record Unary(Tensor input, UnaryFunction function, Tensor output) implements SingleInput {}

  enum Operator {
    ADD,
    MULTIPLY
  }

  record Binary(Operator operator, Tensor left, Tensor right, Tensor output) implements Op {
    @Override
    public List<Tensor> inputs() {
      return List.of(left, right);
    }
  }

  record Reshape(Tensor input, Tensor output) implements SingleInput {}

  record Permute(Tensor input, List<Integer> axes, Tensor output) implements SingleInput {}

  record Slice(Tensor input, int axis, int startIndex, Tensor output) implements SingleInput {}

  record Concat(List<Tensor> inputs, int axis, Tensor output) implements Op {}

  record Gather(Tensor table, Tensor indices, Tensor output) implements Op {
    @Override
    public List<Tensor> inputs() {
      return List.of(table, indices);
    }
  }

  record ResizeNearest(Tensor input, Tensor output) implements SingleInput {}

  record Pool2d(Tensor input, Window window, Pooling pooling, Tensor output)
      implements SingleInput {}

  record Cast(Tensor input, Tensor output) implements SingleInput {}
}
