package adastep.pipeline.text;

import adastep.backend.Backend;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.Weights;
import adastep.nn.clip.ClipTextConfig;
import adastep.nn.clip.ClipTextGraph;
import adastep.nn.clip.ClipTextGraph.Output;
import adastep.pipeline.GraphMemory;
import adastep.pipeline.HostNetwork;
import adastep.spi.NetworkLoader;
import java.nio.FloatBuffer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One tokenizer and text encoder, each loaded on first use. */
final class ClipEncoder {
  private record LoadedModel(HostNetwork network, Weights tokenTable) {}

  private final ClipTextConfig config;
  private final Supplier<TensorStore> weightsOpener;
  private final ClipTokenizer tokenizer;
  private final Output output;
  private final Backend backend;
  private final DataType dataType;
  private @Nullable LoadedModel model;

  ClipEncoder(TextComponent component, Output output, Backend backend, DataType dataType) {
    config = new ClipTextConfig(component.encoderConfig());
    weightsOpener = component.weightsOpener();
    tokenizer =
        new ClipTokenizer(
            component.tokenizerFiles(), config.getPositionCount(), config.getVocabularySize());
    this.output = output;
    this.backend = backend;
    this.dataType = dataType;
  }

  ClipTokenizer getTokenizer() {
    return tokenizer;
  }

  int getHiddenSize() {
    return config.getHiddenSize();
  }

  int getPooledSize() {
    return output == Output.PENULTIMATE_AND_POOLED ? config.getProjectionSize() : 0;
  }

  long estimateMemoryBytes() {
    try (TensorStore store = weightsOpener.get()) {
      return estimateMemoryBytes(store);
    }
  }

  long estimateMemoryBytes(TensorStore store) {
    Graph graph = buildGraph(store).encoder();
    return NetworkLoader.of(backend).estimateBytes(graph)
        + GraphMemory.estimateActivationBytes(graph);
  }

  String computeFingerprint() {
    try (TensorStore store = weightsOpener.get()) {
      buildGraph(store);
      return store.computeFingerprint(config.describeSettings() + output + tokenizer.computeHash());
    }
  }

  /**
   * Encodes {@code prompt} in a batch of 1, so that its embedding does not depend on other prompts.
   * One thread calls it at a time.
   */
  PromptEmbedding encodePrompt(String prompt) {
    ClipTokenizer.Tokens tokens = tokenizer.tokenize(prompt);
    int[] ids = tokens.ids();
    LoadedModel loadedModel = getOrLoadModel();
    int hiddenSize = getHiddenSize();
    float[] embeddings = new float[ids.length * hiddenSize];
    for (int i = 0; i < ids.length; i++) {
      loadedModel.tokenTable.readRange(ids[i] * hiddenSize, hiddenSize, embeddings, i * hiddenSize);
    }
    FloatBuffer pooledIndex = FloatBuffer.wrap(new float[] {config.findPooledIndex(ids)});
    FloatBuffer hiddenStates = FloatBuffer.allocate(embeddings.length);
    FloatBuffer pooled = FloatBuffer.allocate(getPooledSize());
    FloatBuffer input = FloatBuffer.wrap(embeddings);
    if (getPooledSize() > 0) {
      loadedModel.network.runSamples(
          1, new FloatBuffer[] {input, pooledIndex}, new FloatBuffer[] {hiddenStates, pooled});
    } else {
      loadedModel.network.runSamples(
          1, new FloatBuffer[] {input}, new FloatBuffer[] {hiddenStates});
    }
    return new PromptEmbedding(hiddenStates.array(), pooled.array(), tokens.truncatedCount());
  }

  void releaseWeights() {
    if (model != null) {
      model.network.close();
      model = null;
    }
  }

  private LoadedModel getOrLoadModel() {
    if (model == null) {
      TensorStore store = weightsOpener.get();
      ClipTextGraph graph;
      try {
        graph = buildGraph(store);
      } catch (RuntimeException | Error e) {
        store.close();
        throw e;
      }
      model =
          new LoadedModel(new HostNetwork(backend, graph.encoder(), store, 1), graph.tokenTable());
    }
    return model;
  }

  private ClipTextGraph buildGraph(TensorStore store) {
    return ClipTextGraph.of(config, store, tokenizer.getTokenCount(), output, dataType);
  }
}
