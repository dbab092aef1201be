package adastep.nn;

import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;

/** Adds diffusers' {@code Attention} and {@code FeedForward} modules, without their residuals. */
public record TransformerLayers(Layers layers) {
  private static final int FEED_FORWARD_EXPANSION = 4;

  /** Adds attention among the tokens of {@code x}. The output layer always has a bias. */
  public Tensor addSelfAttention(String name, Tensor x, int heads, int headWidth, boolean hasBias) {
    int width = heads * headWidth;
    Tensor query = addProjection(name + ".to_q", x, width, hasBias);
    Tensor key = addProjection(name + ".to_k", x, width, hasBias);
    Tensor value = addProjection(name + ".to_v", x, width, hasBias);
    return addAttentionOutput(name, query, key, value, heads, x.getChannelCount());
  }

  /** Adds attention from {@code x} to {@code context}, a source tensor of {@code projections}. */
  public Tensor addCrossAttention(
      String name, Tensor x, ProjectionTable projections, Tensor context, int heads) {
    int width = x.getChannelCount();
    Tensor query = layers.addLinearWithoutBias(name + ".to_q", x, width);
    Tensor key = projections.addProjection(name + ".to_k", context, width, false);
    Tensor value = projections.addProjection(name + ".to_v", context, width, false);
    return addAttentionOutput(name, query, key, value, heads, width);
  }

  /**
   * Adds a two-layer perceptron. If {@code isGated}, the first layer has twice the outputs, and the
   * {@code activation} of its second half multiplies its first half.
   */
  public Tensor addFeedForward(String name, Tensor x, UnaryFunction activation, boolean isGated) {
    GraphBuilder graph = layers.graph();
    int width = FEED_FORWARD_EXPANSION * x.getChannelCount();
    Tensor hidden = layers.addLinear(name + ".net.0.proj", x, isGated ? 2 * width : width);
    Tensor activated =
        isGated
            ? graph.addProduct(
                graph.addSlice(hidden, -1, 0, width),
                graph.addUnary(graph.addSlice(hidden, -1, width, width), activation))
            : graph.addUnary(hidden, activation);
    return layers.addLinear(name + ".net.2", activated, x.getChannelCount());
  }

  private Tensor addProjection(String name, Tensor x, int channels, boolean hasBias) {
    return hasBias
        ? layers.addLinear(name, x, channels)
        : layers.addLinearWithoutBias(name, x, channels);
  }

  private Tensor addAttentionOutput(
      String name, Tensor query, Tensor key, Tensor value, int heads, int channels) {
    int headWidth = query.getChannelCount() / heads;
    float scale = 1 / (float) Math.sqrt(headWidth);
    Tensor attention = layers.graph().addAttention(query, key, value, heads, scale, false);
    return layers.addLinear(name + ".to_out.0", attention, channels);
  }
}
