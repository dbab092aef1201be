package adastep.nn;

import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.model.Shape;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Collects the parts of a {@link DenoiserGraph}, for any architecture. */
public final class DenoiserGraphBuilder {
  private final GraphBuilder graph = new GraphBuilder();
  private final Layers layers;
  private final ProjectionTable timeProjections;
  private final ProjectionTable textProjections;
  private final List<Tensor> pooledFeatures = new ArrayList<>();

  public DenoiserGraphBuilder(TensorStore store) {
    layers = new Layers(graph, store);
    timeProjections =
        new ProjectionTable(
            new Layers(new GraphBuilder(), store), graph, DenoiserGraph.CONDITIONING);
    textProjections =
        new ProjectionTable(
            new Layers(new GraphBuilder(), store), graph, DenoiserGraph.KEYS_AND_VALUES);
  }

  /** Returns the layers of the part that depends on the sample. */
  public Layers getLayers() {
    return layers;
  }

  public ProjectionTable getTimeProjections() {
    return timeProjections;
  }

  public ProjectionTable getTextProjections() {
    return textProjections;
  }

  /**
   * Adds a float32 input of {@code channels} planes, with the height and width of {@code shape}.
   */
  public Tensor addPlanarInput(String name, int channels, Shape shape) {
    return graph.addInput(name, DataType.FLOAT32, channels, shape.height(), shape.width());
  }

  /** Adds {@code activations} to the outputs of {@link DenoiserGraph#features}. */
  public void addFeatures(Tensor activations) {
    pooledFeatures.add(FeaturePooling.addPooledFeatures(graph, activations));
  }

  /** Builds the graphs, with {@code output} of shape {@code [height, width, channels]}. */
  public DenoiserGraph buildGraph(Tensor output) {
    Tensor prediction = graph.addPermute(graph.addCast(output, DataType.FLOAT32), 2, 0, 1);
    Tensor features = graph.addConcat(pooledFeatures, -1);
    Graph fullGraph =
        graph.build(Map.of(DenoiserGraph.PREDICTION, prediction, "features", features));
    Map<String, Tensor> inputs = fullGraph.getInputs();
    return new DenoiserGraph(
        timeProjections.buildGraph(),
        textProjections.isEmpty() ? null : textProjections.buildGraph(),
        fullGraph.extractSubgraph(inputs, Map.of(DenoiserGraph.PREDICTION, prediction)),
        fullGraph.extractSubgraph(inputs, Map.of(DenoiserGraph.PREDICTION, features)),
        pooledFeatures.stream().map(Tensor::getChannelCount).toList());
  }
}
