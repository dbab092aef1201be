package adastep.pipeline;

import adastep.checkpoint.format.Config;
import adastep.checkpoint.hub.PipelineIndex;
import adastep.model.Condition;
import adastep.model.Shape;
import adastep.nn.TextShape;
import adastep.pipeline.text.PromptEmbedding;
import adastep.pipeline.text.PromptEncoder;
import java.lang.System.Logger;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;

/** Converts prompts to a denoiser's inputs, as the pipeline's class does. It is thread-safe. */
final class TextConditioner {
  /** The number of SDXL embeddings that fit in the cache of a {@link PromptEncoder}. */
  private static final int MAX_PREENCODED_CONDITIONS = 100;

  /** The defaults of diffusers for the SDXL refiner. */
  private static final float AESTHETIC_SCORE = 6;

  private static final float NEGATIVE_AESTHETIC_SCORE = 2.5f;

  private final PromptEncoder encoder;
  private final boolean zeroesNegativePrompt;

  /** SDXL's {@code time_ids}: the original size, the crop offset, and the size or the score. */
  private final float[] timeIds;

  private final float[] negativeTimeIds;
  private final Set<String> reportedPrompts =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

  TextConditioner(PromptEncoder encoder, PipelineIndex index, Shape imageShape) {
    this.encoder = encoder;
    boolean isSdxl = index.kind() == PipelineIndex.Kind.SDXL;
    zeroesNegativePrompt = isSdxl && index.json().getBoolean("force_zeros_for_empty_prompt", true);
    float height = (float) imageShape.height();
    float width = (float) imageShape.width();
    if (isSdxl && index.json().getBoolean("requires_aesthetics_score", false)) {
      timeIds = new float[] {height, width, 0, 0, AESTHETIC_SCORE};
      negativeTimeIds = new float[] {height, width, 0, 0, NEGATIVE_AESTHETIC_SCORE};
    } else {
      timeIds = new float[] {height, width, 0, 0, height, width};
      negativeTimeIds = timeIds;
    }
  }

  TextShape getTextShape() {
    return new TextShape(encoder.getTokenCount(), timeIds.length);
  }

  /** Lists, for the fingerprint, the pipeline's options that change the denoiser's inputs. */
  String describeSettings() {
    return zeroesNegativePrompt + Arrays.toString(timeIds);
  }

  Conditioning encodePrompt(Condition condition) {
    return toConditioning(encodeText(condition.getPrompt().orElseThrow()), timeIds);
  }

  Conditioning encodeNegativePrompt(Condition condition) {
    return toConditioning(
        condition.getNegativePrompt().isEmpty() && zeroesNegativePrompt
            ? encoder.createZeroEmbedding()
            : encodeText(condition.getNegativePrompt().orElse("")),
        negativeTimeIds);
  }

  boolean isTruncated(String prompt) {
    return encoder.countTruncatedTokens(prompt) > 0;
  }

  /** Caches the embeddings of {@code conditions} if they all fit, and frees the weights. */
  void releaseWeights(List<Condition> conditions) {
    // Sampling would evict and encode again each prompt of a longer list.
    if (conditions.size() < MAX_PREENCODED_CONDITIONS) {
      for (Condition condition : conditions) {
        encodePrompt(condition);
        encodeNegativePrompt(condition);
      }
    }
    encoder.releaseWeights();
  }

  private PromptEmbedding encodeText(String prompt) {
    PromptEmbedding embedding = encoder.encodePrompt(prompt);
    if (embedding.isTruncated() && reportedPrompts.add(prompt)) {
      System.getLogger("adastep")
          .log(
              Logger.Level.WARNING,
              "the prompt %s exceeds the text encoder's %d tokens: its last %d tokens are ignored"
                  .formatted(
                      Config.quoteString(prompt),
                      encoder.getTokenCount(),
                      embedding.truncatedTokenCount()));
    }
    return embedding;
  }

  private static Conditioning toConditioning(PromptEmbedding embedding, float[] timeIds) {
    Conditioning conditioning = Conditioning.ofText(embedding.hiddenStates());
    return embedding.pooled().length == 0
        ? conditioning
        : conditioning.withPooledText(embedding.pooled(), timeIds);
  }
}
