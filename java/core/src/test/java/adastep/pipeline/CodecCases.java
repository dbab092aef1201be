package adastep.pipeline;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.checkpoint.format.SeededTensors;
import adastep.model.Shape;
import adastep.nn.vae.AutoencoderConfig;
import adastep.pipeline.latent.LatentCodec;
import adastep.pipeline.text.PromptEmbedding;
import adastep.pipeline.text.PromptEncoder;
import adastep.pipeline.text.TextComponent;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/**
 * Compares the autoencoders and prompt encoders with diffusers'. The system property {@code
 * adastep.codecFixtures} names a directory of fixtures that replace the committed fixtures.
 */
public abstract class CodecCases {
  private static final List<String> FIXTURES =
      List.of("kl", "kl-shifted", "kl-statistics", "vq", "clip", "clip-xl", "clip-refiner");

  /** Opens the backend. Each case calls this once, and closes the result. */
  protected abstract Backend openBackend();

  protected Precision getPrecision() {
    return Precision.FLOAT32;
  }

  /** Returns the maximum relative L2 error. */
  protected double getTolerance() {
    return 1e-4;
  }

  @TestFactory
  protected List<DynamicTest> matchesDiffusers() throws IOException {
    Map<String, CodecFixture> fixtures =
        CodecFixture.loadFixtures("adastep.codecFixtures", "codecs", FIXTURES, CodecFixture.class);
    assertThat(fixtures).isNotEmpty();
    return fixtures.entrySet().stream()
        .map(entry -> dynamicTest(entry.getKey(), () -> checkFixture(entry.getValue())))
        .toList();
  }

  private void checkFixture(CodecFixture fixture) {
    try (Backend backend = openBackend()) {
      if (fixture.autoencoder() != null) {
        checkAutoencoder(backend, fixture.autoencoder(), fixture.seed());
      } else {
        checkPrompts(backend, fixture.text(), fixture.seed());
      }
    }
  }

  private void checkAutoencoder(Backend backend, CodecFixture.Autoencoder fixture, long seed) {
    AutoencoderConfig config = fixture.parseConfig();
    Shape latentShape = fixture.getLatentShape();
    Shape outputShape = config.getImageShape(latentShape);
    Shape imageShape =
        Shape.of(config.getInputChannelCount(), outputShape.height(), outputShape.width());
    float[] latents =
        CodecFixture.generateInput(seed, "latents", fixture.count() * latentShape.elements());
    float[] images =
        CodecFixture.generateInput(seed, "images", fixture.count() * imageShape.elements());
    try (LatentCodec codec =
        new LatentCodec(config, () -> new SeededTensors(seed), backend, getPrecision())) {
      assertMatchesFixture(codec.decodeLatents(latentShape, latents), fixture.decoded());
      assertMatchesFixture(codec.encodeImages(imageShape, images), fixture.encoded());
    }
  }

  private void checkPrompts(Backend backend, CodecFixture.Text fixture, long seed) {
    List<TextComponent> components =
        fixture.components().stream().map(component -> component.openComponent(seed)).toList();
    try (PromptEncoder encoder =
        new PromptEncoder(components, fixture.output(), backend, getPrecision())) {
      for (CodecFixture.Prompt prompt : fixture.prompts()) {
        PromptEmbedding embedding = encoder.encodePrompt(prompt.text());
        assertMatchesFixture(embedding.hiddenStates(), prompt.hiddenStates());
        if (prompt.pooled().isEmpty()) {
          assertThat(embedding.pooled()).isEmpty();
        } else {
          assertMatchesFixture(embedding.pooled(), prompt.pooled());
        }
        assertThat(embedding.truncatedTokenCount()).isEqualTo(prompt.truncatedTokenCount());
      }
    }
  }

  private void assertMatchesFixture(float[] actual, String expectedBase64) {
    assertClose(actual, Fixture.decodeFloats(expectedBase64), getTolerance());
  }
}
