package adastep.nn.unet;

import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.GraphBuilder;
import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.Window;
import adastep.model.Shape;
import adastep.nn.DenoiserGraph;
import adastep.nn.DenoiserGraphBuilder;
import adastep.nn.Layers;
import adastep.nn.ResnetLayers;
import adastep.nn.TextShape;
import adastep.nn.TransformerLayers;
import adastep.nn.unet.TextConditionConfig.Transformer;
import adastep.nn.unet.UNetConfig.Block;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Builds the blocks of a {@code UNet2DModel} or {@code UNet2DConditionModel} under their names in
 * diffusers.
 */
final class UNetBuilder {
  /** The number of down blocks whose last residual block is a feature. */
  private static final int FEATURE_BLOCK_COUNT = 3;

  private final UNetConfig config;
  private final DataType dataType;
  private final DenoiserGraphBuilder builder;
  private final GraphBuilder graph;
  private final Layers layers;
  private final ResnetLayers resnets;
  private final @Nullable SpatialTransformer transformers;
  private final Tensor embedding;
  private final Deque<Tensor> skipConnections = new ArrayDeque<>();

  UNetBuilder(UNetConfig config, TensorStore store, DataType dataType, TextShape textShape) {
    this.config = config;
    this.dataType = dataType;
    builder = new DenoiserGraphBuilder(store);
    layers = builder.getLayers();
    graph = layers.graph();
    resnets =
        new ResnetLayers(
            layers, config.getJson(), config.groups, config.epsilon, config.activation);
    embedding =
        new TimeEmbedding(config, builder.getTimeProjections().getSourceLayers())
            .buildEmbedding(textShape);
    transformers =
        config.text == null
            ? null
            : new SpatialTransformer(
                config.text,
                resnets,
                builder.getTextProjections(),
                dataType,
                textShape.tokenCount());
  }

  DenoiserGraph buildGraph() {
    Tensor x = addImageInput(DenoiserGraph.SAMPLE, config.getShape().channels());
    if (config.getImageChannelCount() > 0) {
      x =
          graph.addConcat(
              List.of(x, addImageInput(DenoiserGraph.IMAGE, config.getImageChannelCount())), -1);
    }
    int inputKernelSize = config.text == null ? 3 : config.text.inputKernelSize;
    x = addSquareConv2d("conv_in", x, inputKernelSize, config.getBaseChannels());
    skipConnections.push(x);
    for (int i = 0; i < config.downBlocks.size(); i++) {
      x = addDownBlock(i, x);
    }
    x = addMiddleBlock(x);
    for (int i = 0; i < config.upBlocks.size(); i++) {
      x = addUpBlock(i, x);
    }
    x = graph.addUnary(resnets.addNorm("conv_norm_out", x), config.getOuterActivation());
    int outputKernelSize = config.text == null ? 3 : config.text.outputKernelSize;
    return builder.buildGraph(
        addSquareConv2d("conv_out", x, outputKernelSize, config.getOutputChannelCount()));
  }

  private Tensor addImageInput(String name, int channels) {
    Shape shape = config.getShape();
    Tensor input = builder.addPlanarInput(name, channels, shape);
    Tensor x = config.centersInput ? graph.addSum(graph.addProduct(input, 2), -1) : input;
    return graph.addCast(graph.addPermute(x, 1, 2, 0), dataType);
  }

  private Tensor addSquareConv2d(String name, Tensor x, int kernelSize, int channels) {
    return layers.addConv2d(name, x, Window.createSamePadded(kernelSize, kernelSize), channels);
  }

  private Tensor addDownBlock(int blockIndex, Tensor x) {
    String name = "down_blocks." + blockIndex;
    Block block = config.downBlocks.get(blockIndex);
    int layerCount = config.getLayerCount(blockIndex);
    for (int i = 0; i < layerCount; i++) {
      int layerIndex = i;
      x = addResnet(name + ".resnets." + i, x, block.channels(), UnaryOperator.identity());
      if (i == layerCount - 1 && blockIndex < FEATURE_BLOCK_COUNT) {
        builder.addFeatures(x);
      }
      if (block.hasAttention()) {
        x =
            addAttention(
                name + ".attentions." + i,
                x,
                text -> text.getDownTransformer(blockIndex, layerIndex));
      }
      skipConnections.push(x);
    }
    if (blockIndex == config.downBlocks.size() - 1) {
      return x;
    }
    int padding = config.downsamplePadding;
    skipConnections.push(
        block.resamplesWithResnet()
            ? addResnet(
                name + ".downsamplers.0",
                x,
                x.getChannelCount(),
                image -> graph.addPool2d(image, Window.createSquare(2, 2, 0), Pooling.MEAN))
            : layers.addConv2d(
                name + ".downsamplers.0.conv",
                x,
                new Window(3, 3, 2, padding, padding, 1, 1),
                x.getChannelCount()));
    return skipConnections.element();
  }

  private Tensor addMiddleBlock(Tensor x) {
    if (config.middleResnetCount == 0) {
      return x;
    }
    x = addMiddleResnet(0, x);
    if (config.middleResnetCount == 1) {
      return x;
    }
    String name = "mid_block.attentions.0";
    if (config.text != null) {
      x = addAttention(name, x, TextConditionConfig::getMiddleTransformer);
    } else if (config.hasMiddleAttention) {
      x = addSelfAttention(name, x, config.middleAttentionGroups);
      x = graph.addProduct(x, 1 / config.middleScale);
    }
    return addMiddleResnet(1, x);
  }

  private Tensor addMiddleResnet(int index, Tensor x) {
    Tensor output =
        addResnet("mid_block.resnets." + index, x, x.getChannelCount(), UnaryOperator.identity());
    return graph.addProduct(output, 1 / config.middleScale);
  }

  private Tensor addUpBlock(int blockIndex, Tensor x) {
    String name = "up_blocks." + blockIndex;
    Block block = config.upBlocks.get(blockIndex);
    int downIndex = config.downBlocks.size() - 1 - blockIndex;
    for (int i = 0; i <= config.getLayerCount(downIndex); i++) {
      int layerIndex = i;
      x = graph.addConcat(List.of(x, skipConnections.pop()), -1);
      x = addResnet(name + ".resnets." + i, x, block.channels(), UnaryOperator.identity());
      if (block.hasAttention()) {
        x =
            addAttention(
                name + ".attentions." + i,
                x,
                text -> text.getUpTransformer(blockIndex, layerIndex));
      }
    }
    if (downIndex == 0) {
      return x;
    }
    // After an odd side was halved, the factor is not exactly 2.
    Tensor nextSkip = skipConnections.element();
    UnaryOperator<Tensor> upsampler =
        image -> graph.addResizeNearest(image, nextSkip.getHeight(), nextSkip.getWidth());
    return block.resamplesWithResnet()
        ? addResnet(name + ".upsamplers.0", x, x.getChannelCount(), upsampler)
        : layers.addConv2d(
            name + ".upsamplers.0.conv", upsampler.apply(x), Window.SAME_3X3, x.getChannelCount());
  }

  private Tensor addResnet(String name, Tensor x, int channels, UnaryOperator<Tensor> resampler) {
    return resnets.addResnet(name, x, channels, resampler, hidden -> addTimeNorm(name, hidden));
  }

  /**
   * Adds a residual block's second norm, with the time embedding as a bias or a scale and shift.
   */
  private Tensor addTimeNorm(String name, Tensor x) {
    int channels = x.getChannelCount();
    Tensor projection =
        builder
            .getTimeProjections()
            .addProjection(
                name + ".time_emb_proj",
                embedding,
                config.usesScaleShift ? 2 * channels : channels,
                true);
    if (!config.usesScaleShift) {
      return resnets.addNorm(name + ".norm2", graph.addSum(x, graph.addCast(projection, dataType)));
    }
    Tensor scale = graph.addCast(graph.addSlice(projection, -1, 0, channels), dataType);
    Tensor shift = graph.addCast(graph.addSlice(projection, -1, channels, channels), dataType);
    Tensor normalized = resnets.addNorm(name + ".norm2", x);
    return graph.addSum(graph.addProduct(normalized, graph.addSum(scale, 1)), shift);
  }

  /** Adds the transformer that {@code selector} returns, or self-attention if there is no text. */
  private Tensor addAttention(
      String name, Tensor x, Function<TextConditionConfig, Transformer> selector) {
    return config.text == null
        ? addSelfAttention(name, x, config.groups)
        : Objects.requireNonNull(transformers).addTransformer(name, x, selector.apply(config.text));
  }

  /** Adds a self-attention block. It has no norm if {@code groups} is 0. */
  private Tensor addSelfAttention(String name, Tensor x, int groups) {
    int headWidth = config.headWidth == 0 ? x.getChannelCount() : config.headWidth;
    int heads = x.getChannelCount() / headWidth;
    if (heads == 0) {
      throw config
          .getJson()
          .createException(
              "attention_head_dim", name + " has " + x.getChannelCount() + " channels");
    }
    String key = groups == config.groups ? "norm_num_groups" : "attn_norm_num_groups";
    Tensor normalized =
        groups == 0 ? x : resnets.addNorm(name + ".group_norm", x, key, groups, config.epsilon);
    return graph.addSum(
        new TransformerLayers(layers).addSelfAttention(name, normalized, heads, headWidth, true),
        x);
  }
}
