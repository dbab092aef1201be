package adastep.nn.vae;

import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import adastep.model.Shape;
import adastep.nn.Layers;
import adastep.nn.ResnetLayers;
import adastep.nn.vae.AutoencoderConfig.Block;
import java.util.Arrays;
import java.util.Map;
import java.util.stream.IntStream;

/** Builds one graph, the decoder or the encoder, from the blocks' names in diffusers. */
final class AutoencoderBuilder {
  private static final float EPSILON = 1e-6f;

  /** The encoder pads only the bottom and the right. */
  private static final Window DOWNSAMPLING_WINDOW = new Window(3, 3, 2, 0, 0, 1, 1);

  private final AutoencoderConfig config;
  private final DataType dataType;
  private final GraphBuilder graph = new GraphBuilder();
  private final Layers layers;
  private final ResnetLayers resnets;

  AutoencoderBuilder(AutoencoderConfig config, TensorStore store, DataType dataType) {
    this.config = config;
    this.dataType = dataType;
    layers = new Layers(graph, store);
    resnets = new ResnetLayers(layers, config.json, config.groups, EPSILON, config.activation);
  }

  Graph buildDecoder(Shape latentShape) {
    Tensor x = addInput(latentShape.channels(), latentShape.height(), latentShape.width());
    x = graph.addCast(addAffine(x, config.latentScales, config.latentOffsets), dataType);
    if (config.hasPostQuantConv) {
      x = layers.addConv2d("post_quant_conv", x, Window.POINTWISE, config.bottleneckChannels);
    }
    int baseChannels = config.upBlocks.getFirst().channels();
    x = layers.addConv2d("decoder.conv_in", x, Window.SAME_3X3, baseChannels);
    x = addMiddleBlock("decoder.mid_block", x);
    for (int i = 0; i < config.upBlocks.size(); i++) {
      String name = "decoder.up_blocks." + i;
      x = addBlock(name, x, config.upBlocks.get(i), config.layersPerBlock + 1);
      if (i < config.upBlocks.size() - 1) {
        x = graph.addResizeNearest(x, 2 * x.getHeight(), 2 * x.getWidth());
        x = layers.addConv2d(name + ".upsamplers.0.conv", x, Window.SAME_3X3, x.getChannelCount());
      }
    }
    x = addOutputLayer("decoder", x, config.getImageChannelCount());
    return buildGraph(graph.addCast(x, DataType.FLOAT32));
  }

  Graph buildEncoder(int height, int width) {
    Tensor x = graph.addCast(addInput(config.getInputChannelCount(), height, width), dataType);
    int baseChannels = config.downBlocks.getFirst().channels();
    x = layers.addConv2d("encoder.conv_in", x, Window.SAME_3X3, baseChannels);
    for (int i = 0; i < config.downBlocks.size(); i++) {
      String name = "encoder.down_blocks." + i;
      x = addBlock(name, x, config.downBlocks.get(i), config.layersPerBlock);
      if (i < config.downBlocks.size() - 1) {
        x =
            layers.addConv2d(
                name + ".downsamplers.0.conv", x, DOWNSAMPLING_WINDOW, x.getChannelCount());
      }
    }
    x = addMiddleBlock("encoder.mid_block", x);
    // An AutoencoderKL outputs the mean, and then the log variance.
    int momentCount = config.codeCount == 0 ? 2 : 1;
    int latentChannels = config.getLatentChannelCount();
    x = addOutputLayer("encoder", x, momentCount * config.bottleneckChannels);
    if (config.hasQuantConv) {
      x = layers.addConv2d("quant_conv", x, Window.POINTWISE, momentCount * latentChannels);
    }
    if (momentCount > 1) {
      x = graph.addSlice(x, -1, 0, latentChannels);
    }
    double[] scales = Arrays.stream(config.latentScales).map(scale -> 1 / scale).toArray();
    double[] offsets =
        IntStream.range(0, latentChannels)
            .mapToDouble(channel -> -config.latentOffsets[channel] * scales[channel])
            .toArray();
    return buildGraph(addAffine(graph.addCast(x, DataType.FLOAT32), scales, offsets));
  }

  private Tensor addInput(int channels, int height, int width) {
    return graph.addPermute(
        graph.addInput(AutoencoderGraph.INPUT, DataType.FLOAT32, channels, height, width), 1, 2, 0);
  }

  private Graph buildGraph(Tensor output) {
    return graph.build(Map.of(AutoencoderGraph.OUTPUT, graph.addPermute(output, 2, 0, 1)));
  }

  /** Computes {@code scales[c] * x + offsets[c]} for each channel c. */
  private Tensor addAffine(Tensor x, double[] scales, double[] offsets) {
    return isUniform(scales) && isUniform(offsets)
        ? graph.addSum(graph.addProduct(x, (float) scales[0]), (float) offsets[0])
        : graph.addSum(graph.addProduct(x, addVector(scales)), addVector(offsets));
  }

  private Tensor addVector(double[] values) {
    float[] floats = new float[values.length];
    for (int i = 0; i < floats.length; i++) {
      floats[i] = (float) values[i];
    }
    return graph.addConstant(Weights.of(floats), DataType.FLOAT32, floats.length);
  }

  private static boolean isUniform(double[] values) {
    return Arrays.stream(values).allMatch(value -> value == values[0]);
  }

  private Tensor addBlock(String name, Tensor x, Block block, int layerCount) {
    for (int i = 0; i < layerCount; i++) {
      x = resnets.addResnet(name + ".resnets." + i, x, block.channels());
      if (block.hasAttention()) {
        x = resnets.addSelfAttention(name + ".attentions." + i, x, 1);
      }
    }
    return x;
  }

  private Tensor addMiddleBlock(String name, Tensor x) {
    x = resnets.addResnet(name + ".resnets.0", x, x.getChannelCount());
    if (config.hasMiddleAttention) {
      x = resnets.addSelfAttention(name + ".attentions.0", x, 1);
    }
    return resnets.addResnet(name + ".resnets.1", x, x.getChannelCount());
  }

  /** The last activation is SiLU for every {@code act_fn}. */
  private Tensor addOutputLayer(String name, Tensor x, int channels) {
    x = resnets.addNorm(name + ".conv_norm_out", x);
    return layers.addConv2d(
        name + ".conv_out", graph.addUnary(x, UnaryFunction.SILU), Window.SAME_3X3, channels);
  }
}
