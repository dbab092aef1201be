package adastep.graph.fusion;

import adastep.graph.Graph;
import adastep.graph.Tensor;
import java.util.List;
import java.util.Set;

/**
 * A graph lowered for a back end. The execution order is {@code imports}, {@code ops}, {@code
 * exports}.
 */
public final class FusedGraph {
  private final Graph sourceGraph;
  private final List<Transfer> imports;
  private final List<FusedOp> ops;
  private final List<Transfer> exports;

  FusedGraph(Graph sourceGraph, List<Transfer> imports, List<FusedOp> ops, List<Transfer> exports) {
    this.sourceGraph = sourceGraph;
    this.imports = List.copyOf(imports);
    this.ops = List.copyOf(ops);
    this.exports = List.copyOf(exports);
  }

  /** Lowers {@code graph} to the kernels that every back end has. */
  public static FusedGraph of(Graph graph) {
    return of(graph, Set.of());
  }

  /** Lowers {@code graph} for a back end that also has kernels for {@code patterns}. */
  public static FusedGraph of(Graph graph, Set<FusionPattern> patterns) {
    return new Fusion(graph, patterns).fuseGraph();
  }

  public Graph getSourceGraph() {
    return sourceGraph;
  }

  public List<Transfer> getImports() {
    return imports;
  }

  public List<FusedOp> getOps() {
    return ops;
  }

  public List<Transfer> getExports() {
    return exports;
  }

  /** Returns the tensors that must still be live after the last operation. */
  public List<Tensor> getExportedTensors() {
    return exports.stream().map(Transfer::tensor).toList();
  }
}
