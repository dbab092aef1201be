package adastep.cuda;

import adastep.graph.Node;
import adastep.graph.Tensor;
import adastep.graph.fusion.FusedOp;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * The two steps of a linear layer whose gate and residual are applied by the layer norm that
 * follows it, which saves a pass.
 */
sealed interface DeferredGate extends Node {
  /** Writes the product and bias of {@code layer} to the layer's output tensor. */
  record Product(FusedOp.Linear layer) implements DeferredGate {
    @Override
    public List<Tensor> inputs() {
      return List.of(layer.input());
    }

    @Override
    public Tensor output() {
      return layer.output();
    }
  }

  /** Completes the output of {@code layer} in place, and applies {@code norm} to it. */
  record Norm(FusedOp.Linear layer, FusedOp.ModulatedLayerNorm norm) implements DeferredGate {
    @Override
    public List<Tensor> inputs() {
      return Stream.concat(norm.inputs().stream(), layer.inputs().stream().skip(1)).toList();
    }

    @Override
    public Tensor output() {
      return norm.output();
    }
  }

  /** Returns {@code steps}, with each gated layer that directly precedes its norm deferred. */
  static List<Node> deferGates(List<? extends Node> steps) {
    List<Node> newSteps = new ArrayList<>(steps);
    for (int i = 1; i < steps.size(); i++) {
      if (steps.get(i - 1) instanceof FusedOp.Linear layer
          && layer.gate() != null
          && steps.get(i) instanceof FusedOp.ModulatedLayerNorm norm
          && norm.input() == layer.output()
          && norm.scale().tensor() != layer.output()
          && norm.shift().tensor() != layer.output()) {
        newSteps.set(i - 1, new Product(layer));
        newSteps.set(i, new Norm(layer, norm));
      }
    }
    return newSteps;
  }
}
