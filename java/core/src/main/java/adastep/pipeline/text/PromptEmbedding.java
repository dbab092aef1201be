package adastep.pipeline.text;

/**
 * The text encoders' output for one prompt. Callers share the arrays, and must not modify them.
 *
 * @param hiddenStates {@code [tokens, hidden]}, with the encoders concatenated along the channels
 * @param pooled SDXL's {@code text_embeds}, or an empty array
 * @param truncatedTokenCount the number of tokens beyond the encoder's length, which it ignored
 */
@SuppressWarnings("ArrayRecordComponent") // A copy for each request would cost up to 630 KB.
public record PromptEmbedding(float[] hiddenStates, float[] pooled, int truncatedTokenCount) {
  public boolean isTruncated() {
    return truncatedTokenCount > 0;
  }
}
