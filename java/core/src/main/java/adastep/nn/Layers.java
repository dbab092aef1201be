package adastep.nn;

import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;

/**
 * Adds PyTorch modules to a graph, with the weight and bias that a checkpoint stores under each
 * name. Each method validates the tensor shapes without reading the values.
 */
public record Layers(GraphBuilder graph, TensorStore store) {
  public Tensor addConv2d(String name, Tensor x, Window window, int channels) {
    Weights weights =
        store.takeTensor(
            name + ".weight", channels, x.getChannelCount(), window.rows(), window.columns());
    return graph
        .layer(name)
        .addConv2d(x, window, channels, weights, store.takeTensor(name + ".bias", channels));
  }

  public Tensor addLinear(String name, Tensor x, int channels) {
    Weights weights = store.takeTensor(name + ".weight", channels, x.getChannelCount());
    return graph
        .layer(name)
        .addLinear(x, channels, weights, store.takeTensor(name + ".bias", channels));
  }

  public Tensor addLinearWithoutBias(String name, Tensor x, int channels) {
    Weights weights = store.takeTensor(name + ".weight", channels, x.getChannelCount());
    return graph.layer(name).addLinear(x, channels, weights, null);
  }

  /** Adds the {@code TimestepEmbedding} module of diffusers: two layers of {@code channels}. */
  public Tensor addPerceptron(String name, Tensor x, int channels, UnaryFunction activation) {
    Tensor hidden = addLinear(name + ".linear_1", x, channels);
    return addLinear(name + ".linear_2", graph.addUnary(hidden, activation), channels);
  }

  public Tensor addLayerNorm(String name, Tensor x, float epsilon) {
    Weights gamma = store.takeTensor(name + ".weight", x.getChannelCount());
    return graph
        .layer(name)
        .addLayerNorm(x, epsilon, gamma, store.takeTensor(name + ".bias", x.getChannelCount()));
  }

  public Tensor addGroupNorm(String name, Tensor x, int groups, float epsilon) {
    Weights gamma = store.takeTensor(name + ".weight", x.getChannelCount());
    return graph
        .layer(name)
        .addGroupNorm(
            x, groups, epsilon, gamma, store.takeTensor(name + ".bias", x.getChannelCount()));
  }

  public Tensor addEmbedding(String name, Tensor indices, int rowCount, int channels) {
    Weights table = store.takeTensor(name + ".weight", rowCount, channels);
    return graph
        .layer(name)
        .addGather(graph.addConstant(table, DataType.FLOAT32, rowCount, channels), indices);
  }
}
