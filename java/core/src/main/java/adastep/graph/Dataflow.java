package adastep.graph;

import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The writer and the read count of each tensor in a list of nodes. */
public final class Dataflow<N extends Node> {
  private final Map<Tensor, N> writers = new HashMap<>();
  private final Map<Tensor, Integer> readCounts = new HashMap<>();

  /** Indexes {@code nodes}. Each tensor in {@code outputs} adds 1 to its read count. */
  public Dataflow(List<N> nodes, Collection<Tensor> outputs) {
    for (N node : nodes) {
      writers.put(node.output(), node);
      countReads(node.inputs());
    }
    countReads(outputs);
  }

  public @Nullable N findWriter(Tensor tensor) {
    return writers.get(tensor);
  }

  /** Returns the node that writes {@code tensor}, if the tensor is read exactly once. */
  public @Nullable N findExclusiveWriter(@Nullable Tensor tensor) {
    return getReadCount(tensor) == 1 ? writers.get(tensor) : null;
  }

  public int getReadCount(@Nullable Tensor tensor) {
    return readCounts.getOrDefault(tensor, 0);
  }

  private void countReads(Collection<Tensor> tensors) {
    for (Tensor tensor : tensors) {
      readCounts.put(tensor, readCounts.getOrDefault(tensor, 0) + 1);
    }
  }
}
