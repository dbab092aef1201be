package adastep.nn.unet;

import adastep.graph.DataType;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Window;
import adastep.nn.DenoiserGraph;
import adastep.nn.Layers;
import adastep.nn.ProjectionTable;
import adastep.nn.ResnetLayers;
import adastep.nn.TransformerLayers;
import adastep.nn.unet.TextConditionConfig.Transformer;

/** Builds the {@code Transformer2DModel} layers of a U-Net, whose pixels attend to the text. */
final class SpatialTransformer {
  // These layers ignore the config's norm_eps.
  private static final float GROUP_NORM_EPSILON = 1e-6f;
  private static final float LAYER_NORM_EPSILON = 1e-5f;

  private final TextConditionConfig config;
  private final ResnetLayers resnets;
  private final Layers layers;
  private final GraphBuilder graph;
  private final ProjectionTable projections;
  private final Tensor context;

  SpatialTransformer(
      TextConditionConfig config,
      ResnetLayers resnets,
      ProjectionTable projections,
      DataType dataType,
      int tokenCount) {
    this.config = config;
    this.resnets = resnets;
    this.projections = projections;
    layers = resnets.layers();
    graph = layers.graph();
    Layers textLayers = projections.getSourceLayers();
    Tensor input =
        textLayers
            .graph()
            .addInput(
                DenoiserGraph.HIDDEN_STATES, DataType.FLOAT32, tokenCount, config.getInputWidth());
    Tensor hiddenStates = textLayers.graph().addCast(input, dataType);
    context =
        config.encoderWidth == 0
            ? hiddenStates
            : textLayers.addLinear("encoder_hid_proj", hiddenStates, config.crossAttentionWidth);
  }

  Tensor addTransformer(String name, Tensor x, Transformer transformer) {
    int channels = x.getChannelCount();
    if (channels % transformer.heads() != 0) {
      throw resnets
          .json()
          .createException(
              "attention_head_dim",
              "it must divide the %d channels of %s".formatted(channels, name));
    }
    Tensor hidden =
        resnets.addNorm(name + ".norm", x, "norm_num_groups", resnets.groups(), GROUP_NORM_EPSILON);
    hidden = addProjection(name + ".proj_in", hidden);
    for (int i = 0; i < transformer.depth(); i++) {
      hidden = addBlock(name + ".transformer_blocks." + i, hidden, transformer);
    }
    return graph.addSum(addProjection(name + ".proj_out", hidden), x);
  }

  private Tensor addBlock(String name, Tensor x, Transformer transformer) {
    TransformerLayers modules = new TransformerLayers(layers);
    int heads = transformer.heads();
    Tensor hidden = layers.addLayerNorm(name + ".norm1", x, LAYER_NORM_EPSILON);
    hidden =
        transformer.hasOnlyCrossAttention()
            ? modules.addCrossAttention(name + ".attn1", hidden, projections, context, heads)
            : modules.addSelfAttention(
                name + ".attn1", hidden, heads, x.getChannelCount() / heads, false);
    x = graph.addSum(hidden, x);
    hidden = layers.addLayerNorm(name + ".norm2", x, LAYER_NORM_EPSILON);
    hidden = modules.addCrossAttention(name + ".attn2", hidden, projections, context, heads);
    x = graph.addSum(hidden, x);
    hidden = layers.addLayerNorm(name + ".norm3", x, LAYER_NORM_EPSILON);
    return graph.addSum(modules.addFeedForward(name + ".ff", hidden, UnaryFunction.GELU, true), x);
  }

  private Tensor addProjection(String name, Tensor x) {
    return config.usesLinearProjection
        ? layers.addLinear(name, x, x.getChannelCount())
        : layers.addConv2d(name, x, Window.POINTWISE, x.getChannelCount());
  }
}
