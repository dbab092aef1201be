package adastep.nn;

import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.Weights;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Linear layers that do not depend on the sample. They run in a separate graph, whose output
 * concatenates their results and is an input of the denoiser.
 */
public final class ProjectionTable {
  private record Projection(Tensor input, Weights weights, Weights bias) {}

  private final Layers sourceLayers;
  private final GraphBuilder denoiser;
  private final String tableName;
  private final List<Projection> projections = new ArrayList<>();

  ProjectionTable(Layers sourceLayers, GraphBuilder denoiser, String tableName) {
    this.sourceLayers = sourceLayers;
    this.denoiser = denoiser;
    this.tableName = tableName;
  }

  /** Returns the layers of the separate graph, which compute the inputs of the projections. */
  public Layers getSourceLayers() {
    return sourceLayers;
  }

  /**
   * Applies the linear layer {@code name} to {@code x}, a tensor of the separate graph, and returns
   * the result as a tensor of the denoiser.
   */
  public Tensor addProjection(String name, Tensor x, int channels, boolean hasBias) {
    projections.add(
        new Projection(
            x,
            sourceLayers.store().takeTensor(name + ".weight", channels, x.getChannelCount()),
            hasBias
                ? sourceLayers.store().takeTensor(name + ".bias", channels)
                : Weights.createFilled(channels, 0)));
    return denoiser.layer(name).addInputSlice(tableName, x.withChannels(channels));
  }

  boolean isEmpty() {
    return projections.isEmpty();
  }

  /** Builds the separate graph, with one layer for consecutive projections of the same input. */
  Graph buildGraph() {
    GraphBuilder graph = sourceLayers.graph().layer(tableName);
    List<Tensor> parts = new ArrayList<>();
    List<Projection> group = new ArrayList<>();
    long weightCount = 0;
    for (Projection projection : projections) {
      weightCount += projection.weights.getSize();
      if (!group.isEmpty()
          && (projection.input != group.getFirst().input
              || weightCount > GraphBuilder.MAX_MERGED_WEIGHT_COUNT)) {
        parts.add(addMergedLayer(group));
        group.clear();
        weightCount = projection.weights.getSize();
      }
      group.add(projection);
    }
    parts.add(addMergedLayer(group));
    return graph.build(
        Map.of(tableName, graph.addCast(graph.addConcat(parts, -1), DataType.FLOAT32)));
  }

  private Tensor addMergedLayer(List<Projection> group) {
    Weights weights = Weights.concatenateWeights(group.stream().map(Projection::weights).toList());
    Weights bias = Weights.concatenateWeights(group.stream().map(Projection::bias).toList());
    return sourceLayers.graph().addLinear(group.getFirst().input, bias.getSize(), weights, bias);
  }
}
