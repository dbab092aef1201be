package adastep.nn.unet;

import adastep.graph.DataType;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.nn.DenoiserGraph;
import adastep.nn.Layers;
import adastep.nn.SinusoidalEncoding;
import adastep.nn.TextShape;
import java.util.List;

/**
 * Builds the embedding of a timestep, a label and a pooled text, in float32 regardless of the
 * network's precision.
 */
final class TimeEmbedding {
  private final UNetConfig config;
  private final Layers layers;
  private final GraphBuilder graph;

  TimeEmbedding(UNetConfig config, Layers layers) {
    this.config = config;
    this.layers = layers;
    this.graph = layers.graph();
  }

  /** Returns the input of every residual block's time projection. */
  Tensor buildEmbedding(TextShape textShape) {
    Tensor timestep =
        graph.addInput(
            DenoiserGraph.TIMESTEP,
            config.getLearnedTimestepCount() > 0 ? DataType.INDEX : DataType.FLOAT32,
            1);
    Tensor label = graph.addInput(DenoiserGraph.LABEL, DataType.INDEX, 1);
    TextConditionConfig text = config.text;
    Tensor embedding = embedTimestep("time_embedding", timestep);
    if (text != null) {
      embedding = applyActivation(embedding, text.timestepPostActivation);
    }
    if (config.embedsLabelsAsTimesteps()) {
      embedding = graph.addSum(embedding, embedTimestep("class_embedding", label));
    } else if (config.getClassCount() > 0) {
      embedding =
          graph.addSum(
              embedding,
              layers.addEmbedding(
                  "class_embedding", label, config.getClassCount(), config.embeddingWidth));
    }
    if (text != null) {
      if (text.timeIdWidth > 0) {
        embedding = graph.addSum(embedding, embedPooledText(text, textShape));
      }
      embedding = applyActivation(embedding, text.embeddingActivation);
    }
    return graph.addUnary(embedding, config.activation);
  }

  private Tensor embedTimestep(String name, Tensor timestep) {
    int width = config.getBaseChannels();
    int rowCount = config.getLearnedTimestepCount();
    Tensor encoding =
        rowCount > 0
            ? layers.addEmbedding("time_proj", timestep, rowCount, width)
            : encodeValues(timestep, width);
    return layers.addPerceptron(name, encoding, config.embeddingWidth, config.getOuterActivation());
  }

  /** Embeds SDXL's pooled text, followed by the encoding of each of its {@code time_ids}. */
  private Tensor embedPooledText(TextConditionConfig text, TextShape textShape) {
    int pooledWidth = text.getPooledWidth(textShape);
    int idCount = textShape.timeIdCount();
    Tensor input =
        graph.addInput(DenoiserGraph.POOLED_TEXT, DataType.FLOAT32, pooledWidth + idCount);
    Tensor timeIds = graph.addReshape(graph.addSlice(input, 0, pooledWidth, idCount), idCount, 1);
    Tensor encoding =
        graph.addReshape(encodeValues(timeIds, text.timeIdWidth), idCount * text.timeIdWidth);
    return layers.addPerceptron(
        "add_embedding",
        graph.addConcat(List.of(graph.addSlice(input, 0, 0, pooledWidth), encoding), 0),
        config.embeddingWidth,
        UnaryFunction.SILU);
  }

  private Tensor encodeValues(Tensor values, int width) {
    return new SinusoidalEncoding(width, config.isCosineFirst, config.frequencyShift)
        .addEncoding(graph, values);
  }

  private Tensor applyActivation(Tensor x, UnaryFunction function) {
    return function == UnaryFunction.IDENTITY ? x : graph.addUnary(x, function);
  }
}
