package adastep.pipeline.text;

import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A thread-safe cache that evicts the least recently used prompts above {@code maxBytes}. */
final class EmbeddingCache {
  private static final int ENTRY_OVERHEAD_BYTES = 128;

  private final long maxBytes;
  private final LinkedHashMap<String, PromptEmbedding> entries =
      new LinkedHashMap<>(16, 0.75f, true);
  private long totalBytes;

  EmbeddingCache(long maxBytes) {
    this.maxBytes = maxBytes;
  }

  synchronized @Nullable PromptEmbedding findEmbedding(String prompt) {
    return entries.get(prompt);
  }

  synchronized void addEmbedding(String prompt, PromptEmbedding embedding) {
    if (entries.putIfAbsent(prompt, embedding) == null) {
      totalBytes += countBytes(prompt, embedding);
    }
    while (totalBytes > maxBytes) {
      Map.Entry<String, PromptEmbedding> eldest = entries.pollFirstEntry();
      totalBytes -= countBytes(eldest.getKey(), eldest.getValue());
    }
  }

  private static long countBytes(String prompt, PromptEmbedding embedding) {
    return ENTRY_OVERHEAD_BYTES
        + (long) Character.BYTES * prompt.length()
        + (long) Float.BYTES * (embedding.hiddenStates().length + embedding.pooled().length);
  }
}
