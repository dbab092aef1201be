package adastep.pipeline;

import adastep.graph.Graph;
import adastep.graph.Tensor;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.MemoryPlan;
import java.util.List;

/** Estimates a graph's device memory without a back end. */
public final class GraphMemory {
  private GraphMemory() {}

  /** Returns the bytes for each sample of a batch, without a back end's scratch memory. */
  public static long estimateActivationBytes(Graph graph) {
    FusedGraph fusedGraph = FusedGraph.of(graph);
    MemoryPlan plan =
        new MemoryPlan(
            fusedGraph.getOps(),
            fusedGraph.getExportedTensors(),
            List.of(),
            GraphMemory::countBytes);
    return plan.getArenaBytes();
  }

  private static long countBytes(Tensor tensor) {
    return tensor.getElementCount() * tensor.getDataType().getElementBytes();
  }
}
