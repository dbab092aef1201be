package adastep.nn.clip;

import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.Weights;
import adastep.nn.Layers;
import java.util.Arrays;
import java.util.Map;

/**
 * A {@code CLIPTextModel} or {@code CLIPTextModelWithProjection}.
 *
 * @param encoder maps {@link #EMBEDDINGS} to {@link #HIDDEN_STATES}, both {@code [tokens, hidden]}.
 *     With {@link Output#PENULTIMATE_AND_POOLED}, it also maps {@link #POOLED_INDEX} to {@link
 *     #POOLED}
 * @param tokenTable the embedding of each token ID. It is up to a third of the weights, and a
 *     prompt reads few of its rows, so it stays off the device
 */
public record ClipTextGraph(Graph encoder, Weights tokenTable) {
  public static final String EMBEDDINGS = "embeddings";
  public static final String POOLED_INDEX = "pooled_index";
  public static final String HIDDEN_STATES = "hidden_states";
  public static final String POOLED = "pooled";

  private static final String PREFIX = "text_model.";
  private static final String TOKEN_TABLE = "embeddings.token_embedding.weight";

  /** The outputs that a pipeline reads. */
  public enum Output {
    /** The output of the final layer norm. */
    LAST,
    /** The input of the last layer. */
    PENULTIMATE,
    /** Also the projection of the last hidden state of the end-of-text token. */
    PENULTIMATE_AND_POOLED
  }

  /** Checks the name and shape of every tensor of {@code store}, without reading its values. */
  public static ClipTextGraph of(
      ClipTextConfig config, TensorStore store, int tokenCount, Output output, DataType dataType) {
    // Since version 5, transformers saves a new CLIPTextModel without the prefix.
    String prefix =
        !store.hasTensor(PREFIX + TOKEN_TABLE) && store.hasTensor(TOKEN_TABLE) ? "" : PREFIX;
    int hiddenSize = config.getHiddenSize();
    Weights tokenTable =
        store.takeTensor(prefix + TOKEN_TABLE, config.getVocabularySize(), hiddenSize);
    Weights positionTable =
        store.takeTensor(
            prefix + "embeddings.position_embedding.weight", config.getPositionCount(), hiddenSize);
    int elementCount = tokenCount * hiddenSize;
    Weights positions =
        Weights.createLazy(
            elementCount, () -> Arrays.copyOf(positionTable.readValues(), elementCount));

    GraphBuilder graph = new GraphBuilder();
    Layers layers = new Layers(graph, store);
    Tensor x = graph.addInput(EMBEDDINGS, DataType.FLOAT32, tokenCount, hiddenSize);
    x = graph.addSum(x, graph.addConstant(positions, DataType.FLOAT32, tokenCount, hiddenSize));
    x = graph.addCast(x, dataType);
    Tensor penultimate = x;
    for (int i = 0; i < config.layerCount; i++) {
      penultimate = x;
      x = addEncoderLayer(config, layers, prefix + "encoder.layers." + i, x);
    }
    Tensor last = layers.addLayerNorm(prefix + "final_layer_norm", x, config.epsilon);
    Tensor hiddenStates =
        graph.addCast(output == Output.LAST ? last : penultimate, DataType.FLOAT32);
    Map<String, Tensor> outputs = Map.of(HIDDEN_STATES, hiddenStates);
    if (output == Output.PENULTIMATE_AND_POOLED) {
      Tensor pooled = graph.addGather(last, graph.addInput(POOLED_INDEX, DataType.INDEX, 1));
      pooled = layers.addLinearWithoutBias("text_projection", pooled, config.getProjectionSize());
      outputs =
          Map.of(HIDDEN_STATES, hiddenStates, POOLED, graph.addCast(pooled, DataType.FLOAT32));
    }
    store.ignoreTensors(
        name -> name.endsWith("embeddings.position_ids") || name.equals("text_projection.weight"));
    store.requireAllTensorsUsed();
    return new ClipTextGraph(graph.build(outputs), tokenTable);
  }

  private static Tensor addEncoderLayer(
      ClipTextConfig config, Layers layers, String name, Tensor x) {
    GraphBuilder graph = layers.graph();
    int hiddenSize = config.getHiddenSize();
    Tensor hidden = layers.addLayerNorm(name + ".layer_norm1", x, config.epsilon);
    hidden =
        graph.addAttention(
            layers.addLinear(name + ".self_attn.q_proj", hidden, hiddenSize),
            layers.addLinear(name + ".self_attn.k_proj", hidden, hiddenSize),
            layers.addLinear(name + ".self_attn.v_proj", hidden, hiddenSize),
            config.headCount,
            (float) Math.sqrt((double) config.headCount / hiddenSize),
            true);
    x = graph.addSum(layers.addLinear(name + ".self_attn.out_proj", hidden, hiddenSize), x);
    hidden = layers.addLayerNorm(name + ".layer_norm2", x, config.epsilon);
    hidden = layers.addLinear(name + ".mlp.fc1", hidden, config.intermediateSize);
    hidden = graph.addUnary(hidden, config.activation);
    return graph.addSum(layers.addLinear(name + ".mlp.fc2", hidden, hiddenSize), x);
  }
}
