package adastep.pipeline.text;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.backend.Precision;
import adastep.backend.ReferenceBackend;
import adastep.checkpoint.format.SeededTensors;
import adastep.pipeline.CodecFixture;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** {@code CodecCases} tests the embeddings' values. */
class PromptEncoderTest {
  private final CodecFixture.Component component =
      CodecFixture.loadResource("clip").text().components().getFirst();
  private int openCount;

  @Test
  void loadsWeightsOnlyForUncachedPrompt() {
    PromptEncoder encoder = createEncoder(component.config(), 0);
    assertThat(encoder.estimateMinMemoryBytes()).isPositive();
    assertThat(encoder.countTruncatedTokens("cat ".repeat(13))).isEqualTo(3);
    assertThat(openCount).isZero();

    PromptEmbedding embedding = encoder.encodePrompt("a cat");
    encoder.encodePrompt("a mat");
    encoder.releaseWeights();
    assertThat(encoder.encodePrompt("a cat")).isSameAs(embedding);
    assertThat(openCount).isEqualTo(1);

    assertThat(encoder.encodePrompt("A  CAT").hiddenStates()).isEqualTo(embedding.hiddenStates());
    assertThat(openCount).isEqualTo(2);
    encoder.close();
    assertThatThrownBy(() -> encoder.encodePrompt("a cat"))
        .isInstanceOf(IllegalStateException.class);
  }

  @Test
  void evictsLeastRecentlyUsedPrompt() {
    EmbeddingCache cache = new EmbeddingCache(10_000);
    PromptEmbedding embedding = new PromptEmbedding(new float[1000], new float[0], 0);
    cache.addEmbedding("first", embedding);
    cache.addEmbedding("second", embedding);
    assertThat(cache.findEmbedding("first")).isSameAs(embedding);
    cache.addEmbedding("third", embedding);
    assertThat(cache.findEmbedding("second")).isNull();
    assertThat(cache.findEmbedding("first")).isSameAs(embedding);
  }

  @Test
  void fingerprintCoversWeightsAndSettings() {
    JsonObject otherConfig = component.config().deepCopy();
    otherConfig.addProperty("hidden_act", "gelu");
    assertThat(createEncoder(component.config(), 0).computeFingerprint())
        .isEqualTo(createEncoder(component.config(), 0).computeFingerprint())
        .isNotEqualTo(createEncoder(component.config(), 1).computeFingerprint())
        .isNotEqualTo(createEncoder(otherConfig, 0).computeFingerprint());
  }

  @ParameterizedTest
  @CsvSource({
    "architectures, [T5EncoderModel]",
    "model_type, t5",
    "hidden_act, tanh",
    "num_attention_heads, 3",
    "use_attention_mask, true",
    "max_position_embeddings, 11"
  })
  void rejectsConfigKeyByName(String key, String value) {
    JsonObject config = component.config().deepCopy();
    config.add(key, JsonParser.parseString(value));
    assertThatThrownBy(() -> createEncoder(config, 0))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(key);
  }

  private PromptEncoder createEncoder(JsonObject config, long seed) {
    TextComponent files =
        new TextComponent(
            CodecFixture.toConfig(config),
            () -> {
              openCount++;
              return new SeededTensors(seed);
            },
            CodecFixture.openFiles(component.tokenizerFiles()));
    return new PromptEncoder(
        List.of(files),
        PromptEncoder.Output.LAST_HIDDEN_STATE,
        new ReferenceBackend(),
        Precision.FLOAT32);
  }
}
