package adastep.nn.clip;

import adastep.checkpoint.format.Config;
import adastep.graph.UnaryFunction;
import java.util.List;

/** A {@code CLIPTextConfig}, validated, with transformers' defaults for absent keys. */
public final class ClipTextConfig {
  private static final int MAX_LAYERS = 128;
  private static final int MAX_CHANNELS = 16_384;
  private static final int MAX_POSITIONS = 4096;
  private static final int MAX_VOCABULARY_SIZE = 1 << 20;

  /** The wrong {@code eos_token_id} of the first CLIP configs, which most checkpoints copied. */
  private static final int LEGACY_END_TOKEN_ID = 2;

  private static final List<String> ARCHITECTURES =
      List.of("CLIPTextModel", "CLIPTextModelWithProjection");

  final int layerCount;
  final int headCount;
  final int intermediateSize;
  final UnaryFunction activation;
  final float epsilon;

  private final int vocabularySize;
  private final int hiddenSize;
  private final int projectionSize;
  private final int positionCount;
  private final int endTokenId;

  public ClipTextConfig(Config json) {
    if (json.hasValue("architectures")
        && !ARCHITECTURES.containsAll(json.getStrings("architectures"))) {
      throw json.createException(
          "architectures", "that is not implemented, only " + String.join(" and ", ARCHITECTURES));
    }
    json.getChoice("model_type", "clip_text_model");
    if (json.hasValue("use_attention_mask") && json.getBoolean("use_attention_mask", false)) {
      throw json.createException("use_attention_mask", "attention masks are not implemented");
    }
    vocabularySize = json.getInt("vocab_size", 1, MAX_VOCABULARY_SIZE, 49_408);
    hiddenSize = json.getInt("hidden_size", 1, MAX_CHANNELS, 512);
    intermediateSize = json.getInt("intermediate_size", 1, 4 * MAX_CHANNELS, 2048);
    projectionSize =
        json.hasValue("projection_dim") ? json.getInt("projection_dim", 1, MAX_CHANNELS) : 512;
    layerCount = json.getInt("num_hidden_layers", 1, MAX_LAYERS, 12);
    headCount = json.getInt("num_attention_heads", 1, MAX_CHANNELS, 8);
    if (hiddenSize % headCount != 0) {
      throw json.createException(
          "num_attention_heads", "it must divide hidden_size = " + hiddenSize);
    }
    positionCount = json.getInt("max_position_embeddings", 2, MAX_POSITIONS, 77);
    epsilon = (float) json.getPositiveDouble("layer_norm_eps", 1e-5);
    endTokenId = json.getInt("eos_token_id", 0, Integer.MAX_VALUE, 49_407);
    activation =
        switch (json.getChoice(
            "hidden_act",
            "quick_gelu",
            "gelu",
            "gelu_new",
            "gelu_pytorch_tanh",
            "relu",
            "silu",
            "swish")) {
          case "quick_gelu" -> UnaryFunction.QUICK_GELU;
          case "gelu" -> UnaryFunction.GELU;
          case "gelu_new", "gelu_pytorch_tanh" -> UnaryFunction.TANH_GELU;
          case "relu" -> UnaryFunction.RELU;
          default -> UnaryFunction.SILU;
        };
  }

  public int getVocabularySize() {
    return vocabularySize;
  }

  public int getHiddenSize() {
    return hiddenSize;
  }

  public int getProjectionSize() {
    return projectionSize;
  }

  /** Returns the maximum token count. */
  public int getPositionCount() {
    return positionCount;
  }

  /** Lists, for the fingerprint, the settings that affect the output but no tensor's shape. */
  public String describeSettings() {
    return List.of(headCount, activation, Float.floatToIntBits(epsilon), endTokenId).toString();
  }

  /**
   * Returns the index of the token whose state is pooled. As in transformers, it is the first
   * {@code eos_token_id}, or 0 if there is none. With the legacy ID, it is the first largest ID.
   */
  public int findPooledIndex(int[] tokenIds) {
    int pooledIndex = 0;
    for (int i = 0; i < tokenIds.length; i++) {
      if (endTokenId == LEGACY_END_TOKEN_ID) {
        pooledIndex = tokenIds[i] > tokenIds[pooledIndex] ? i : pooledIndex;
      } else if (tokenIds[i] == endTokenId) {
        return i;
      }
    }
    return pooledIndex;
  }
}
