package adastep.graph;

import adastep.BadInputException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;

/**
 * A network for any batch size, with named inputs and outputs. Only {@link GraphBuilder} and the
 * passes of this package create one, so all of its shapes are valid.
 */
public final class Graph {
  private final SortedMap<String, Tensor> inputs;
  private final SortedMap<String, Tensor> outputs;
  private final List<Op> ops;

  /** Retains only the operations on a path from {@code inputs} or a constant to {@code outputs}. */
  Graph(Map<String, Tensor> inputs, Map<String, Tensor> outputs, List<Op> ops) {
    this.inputs = Collections.unmodifiableSortedMap(new TreeMap<>(inputs));
    this.outputs = Collections.unmodifiableSortedMap(new TreeMap<>(outputs));
    Set<Tensor> sourceTensors = new HashSet<>(inputs.values());
    Set<Tensor> requiredTensors = new HashSet<>(outputs.values());
    if (outputs.isEmpty() || !areFloat32(sourceTensors) || !areFloat32(requiredTensors)) {
      throw new BadInputException(
          "a graph needs an output, and its inputs and outputs must be FLOAT32 or INDEX; got inputs=%s, outputs=%s"
              .formatted(this.inputs, this.outputs));
    }
    List<Op> usedOps = new ArrayList<>();
    for (Op op : ops.reversed()) {
      if (!sourceTensors.contains(op.output()) && requiredTensors.remove(op.output())) {
        requiredTensors.addAll(op.inputs());
        usedOps.add(op);
      }
    }
    requiredTensors.removeAll(sourceTensors);
    if (!requiredTensors.isEmpty()) {
      throw new BadInputException(
          "outputs=%s depend on %s, which inputs=%s do not include"
              .formatted(this.outputs, requiredTensors, this.inputs));
    }
    this.ops = List.copyOf(usedOps.reversed());
  }

  public SortedMap<String, Tensor> getInputs() {
    return inputs;
  }

  public SortedMap<String, Tensor> getOutputs() {
    return outputs;
  }

  /** Returns the operations in execution order. */
  public List<Op> getOps() {
    return ops;
  }

  /** Returns the subgraph that computes {@code newOutputs} from {@code newInputs}. */
  public Graph extractSubgraph(Map<String, Tensor> newInputs, Map<String, Tensor> newOutputs) {
    return new Graph(newInputs, newOutputs, ops);
  }

  /** Returns whether any operation writes a tensor of {@code dataType}. */
  public boolean usesType(DataType dataType) {
    return ops.stream().anyMatch(op -> op.output().getDataType() == dataType);
  }

  /** Returns the size of the constants and filters, each in the data type of its operation. */
  public long countWeightBytes() {
    long byteCount = 0;
    for (Op op : ops) {
      long weightCount =
          switch (op) {
            case Op.Constant constant -> constant.values().getSize();
            case Op.Conv2d convolution -> convolution.weights().getSize();
            case Op.Linear linear -> linear.weights().getSize();
            default -> 0;
          };
      byteCount += weightCount * op.output().getDataType().getElementBytes();
    }
    return byteCount;
  }

  private static boolean areFloat32(Set<Tensor> tensors) {
    return tensors.stream()
        .allMatch(tensor ->
            tensor.getDataType() == DataType.FLOAT32 || tensor.getDataType() == DataType.INDEX);
  }
}
