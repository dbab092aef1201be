package adastep.pipeline;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.graph.Graph;
import adastep.nn.DenoiserConfig;
import adastep.nn.DenoiserGraph;
import org.jspecify.annotations.Nullable;

/** The caches of one denoiser, and the checks of the inputs from which they compute their rows. */
final class ConditioningSource {
  final ConditioningCache embeddings;

  /** Null if the network has no cross-attention. */
  final @Nullable ConditioningCache keysAndValues;

  /** The float count of a conditioning image, or 0 if the network takes none. */
  final int imageLength;

  private final String modelName;
  private final DenoiserConfig config;
  private final int labelCount;
  private final int hiddenStatesLength;
  private final int pooledTextLength;

  /** Loads the graphs that do not depend on the sample. They are freed with {@code owner}. */
  ConditioningSource(
      String modelName,
      DenoiserConfig config,
      DenoiserGraph graph,
      Backend backend,
      Lifetime owner) {
    this.modelName = modelName;
    this.config = config;
    labelCount = Math.max(config.getClassCount(), config.getNullLabel().orElse(-1) + 1);
    Graph context = graph.context();
    hiddenStatesLength = context == null ? 0 : getLength(context, DenoiserGraph.HIDDEN_STATES);
    pooledTextLength = getLength(graph.embedding(), DenoiserGraph.POOLED_TEXT);
    imageLength = getLength(graph.denoiser(), DenoiserGraph.IMAGE);
    embeddings =
        new ConditioningCache(backend, graph.embedding(), config.getEmbeddingBatchSize(), owner);
    keysAndValues = context == null ? null : new ConditioningCache(backend, context, 1, owner);
  }

  /** Returns whether the embedding depends only on the timestep. */
  boolean isEmbeddingShared() {
    return labelCount == 0 && pooledTextLength == 0;
  }

  /** Throws unless {@code conditioning} has exactly the inputs of the network. */
  void checkConditioning(Conditioning conditioning) {
    int label = conditioning.label;
    if (labelCount == 0 && label != Conditioning.NO_LABEL) {
      throw new BadInputException(modelName + " is not class-conditional, so it takes no label");
    }
    if (labelCount > 0 && (label == Conditioning.NO_LABEL || label >= labelCount)) {
      throw new BadInputException(
          "label must be in [0, %d] for %s; got %s"
              .formatted(
                  labelCount - 1, modelName, label == Conditioning.NO_LABEL ? "none" : label));
    }
    if (config.embedsLabelsAsTimesteps()) {
      checkLearnedIndex("label", (float) label);
    }
    // A text-conditional U-Net without cross-attention layers ignores the hidden states.
    if (keysAndValues != null || config.getContextWidth() == 0) {
      checkLength("the text's hidden states", conditioning.hiddenStates, hiddenStatesLength);
    }
    checkLength("text_embeds and time_ids", conditioning.pooledText, pooledTextLength);
    checkLength("the conditioning image", conditioning.image, imageLength);
  }

  /**
   * Rejects an {@code index} outside the learned embedding table, for which the device would return
   * NaN.
   */
  void checkLearnedIndex(String name, float index) {
    int rowCount = config.getLearnedTimestepCount();
    if (rowCount > 0 && !(index >= 0 && index < rowCount && index == Math.rint(index))) {
      throw new BadInputException(
          "%s must be an integer in [0, %d], since the model's embedding is learned; got %s"
              .formatted(name, rowCount - 1, index));
    }
  }

  private void checkLength(String name, HostVector vector, int expectedLength) {
    if (vector.getLength() != expectedLength) {
      throw new BadInputException(
          "%s must have %d values for %s; got %d"
              .formatted(name, expectedLength, modelName, vector.getLength()));
    }
  }

  private static int getLength(Graph graph, String inputName) {
    var input = graph.getInputs().get(inputName);
    return input == null ? 0 : Math.toIntExact(input.getElementCount());
  }
}
