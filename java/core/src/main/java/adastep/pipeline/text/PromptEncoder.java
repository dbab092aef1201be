package adastep.pipeline.text;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.checkpoint.format.SeededTensors;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.nn.clip.ClipTextGraph;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Encodes prompts with a pipeline's CLIP text encoders, and caches the results. The weights are
 * loaded when a prompt is not in the cache. It is thread-safe, and a cached prompt does not wait
 * for another thread's encoding.
 */
public final class PromptEncoder implements AutoCloseable {
  /** About 280 prompts of Stable Diffusion 1, or 100 of SDXL. */
  private static final long MAX_CACHE_BYTES = 64 << 20;

  /** The outputs that a pipeline reads. */
  public enum Output {
    /** The last hidden state, as in Stable Diffusion 1 and 2. */
    LAST_HIDDEN_STATE,
    /** Each encoder's penultimate hidden state and the last one's projection, as in SDXL. */
    PENULTIMATE_AND_POOLED
  }

  private final List<ClipEncoder> encoders = new ArrayList<>();
  private final EmbeddingCache cache = new EmbeddingCache(MAX_CACHE_BYTES);
  private volatile boolean isClosed;

  /** Validates the configs of {@code components}. It reads neither weights nor vocabularies. */
  public PromptEncoder(
      List<TextComponent> components, Output output, Backend backend, Precision precision) {
    if (components.isEmpty()) {
      throw new BadInputException("components must contain a text encoder; got none");
    }
    for (TextComponent component : components) {
      ClipTextGraph.Output graphOutput =
          output == Output.LAST_HIDDEN_STATE
              ? ClipTextGraph.Output.LAST
              : encoders.size() < components.size() - 1
                  ? ClipTextGraph.Output.PENULTIMATE
                  : ClipTextGraph.Output.PENULTIMATE_AND_POOLED;
      encoders.add(
          new ClipEncoder(component, graphOutput, backend, DataType.valueOf(precision.name())));
    }
    List<Integer> tokenCounts =
        encoders.stream().map(encoder -> encoder.getTokenizer().getTokenCount()).toList();
    if (tokenCounts.stream().distinct().count() > 1) {
      throw new BadInputException(
          "the tokenizers must have the same model_max_length; got " + tokenCounts);
    }
  }

  /** Returns the length of every token sequence, with its start, end and padding tokens. */
  public int getTokenCount() {
    return encoders.getFirst().getTokenizer().getTokenCount();
  }

  public int getHiddenSize() {
    return encoders.stream().mapToInt(ClipEncoder::getHiddenSize).sum();
  }

  public int getPooledSize() {
    return encoders.getLast().getPooledSize();
  }

  /** Returns a lower bound of {@link #estimateMemoryBytes}, without opening the weights files. */
  public long estimateMinMemoryBytes() {
    TensorStore placeholders = SeededTensors.createFloat16Placeholders();
    return encoders.stream().mapToLong(encoder -> encoder.estimateMemoryBytes(placeholders)).sum();
  }

  /** Returns the device memory of the loaded encoders, for the stored types of their weights. */
  public long estimateMemoryBytes() {
    return encoders.stream().mapToLong(ClipEncoder::estimateMemoryBytes).sum();
  }

  /**
   * Returns a hash of the settings, tokenizers and weights. It reads the vocabularies, and checks
   * each tensor's name and shape without uploading it.
   */
  public String computeFingerprint() {
    return encoders.stream().map(ClipEncoder::computeFingerprint).collect(Collectors.joining("+"));
  }

  /** Returns the number of tokens of {@code prompt} that exceed the length. It loads no weights. */
  public int countTruncatedTokens(String prompt) {
    return encoders.stream()
        .mapToInt(encoder -> encoder.getTokenizer().tokenize(prompt).truncatedCount())
        .reduce(0, Math::max);
  }

  /** Returns SDXL's embedding of an absent negative prompt. */
  public PromptEmbedding createZeroEmbedding() {
    return new PromptEmbedding(
        new float[getTokenCount() * getHiddenSize()], new float[getPooledSize()], 0);
  }

  public PromptEmbedding encodePrompt(String prompt) {
    requireOpen();
    PromptEmbedding embedding = cache.findEmbedding(prompt);
    return embedding != null ? embedding : encodeAndCache(prompt);
  }

  /** Frees the device memory. The cache remains, and a new prompt loads the weights again. */
  public synchronized void releaseWeights() {
    encoders.forEach(ClipEncoder::releaseWeights);
  }

  @Override
  public synchronized void close() {
    isClosed = true;
    releaseWeights();
  }

  private synchronized PromptEmbedding encodeAndCache(String prompt) {
    requireOpen();
    // Another thread may have encoded the prompt while this one waited.
    PromptEmbedding embedding = cache.findEmbedding(prompt);
    if (embedding == null) {
      embedding =
          concatenateEmbeddings(
              encoders.stream().map(encoder -> encoder.encodePrompt(prompt)).toList());
      cache.addEmbedding(prompt, embedding);
    }
    return embedding;
  }

  private PromptEmbedding concatenateEmbeddings(List<PromptEmbedding> parts) {
    int tokenCount = getTokenCount();
    float[] hiddenStates = new float[tokenCount * getHiddenSize()];
    int offset = 0;
    for (int token = 0; token < tokenCount; token++) {
      for (PromptEmbedding part : parts) {
        int width = part.hiddenStates().length / tokenCount;
        System.arraycopy(part.hiddenStates(), token * width, hiddenStates, offset, width);
        offset += width;
      }
    }
    return new PromptEmbedding(
        hiddenStates,
        parts.getLast().pooled(),
        parts.stream().mapToInt(PromptEmbedding::truncatedTokenCount).reduce(0, Math::max));
  }

  private void requireOpen() {
    if (isClosed) {
      throw new IllegalStateException("the text encoder is closed");
    }
  }
}
