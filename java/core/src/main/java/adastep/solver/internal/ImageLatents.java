package adastep.solver.internal;

import adastep.BadInputException;
import adastep.model.Condition;
import adastep.model.ScoreModel;
import adastep.model.internal.ConditionList;
import adastep.model.internal.Pixels;
import java.util.LinkedHashMap;
import java.util.SequencedMap;
import java.util.function.LongFunction;

/**
 * Converts the images of conditions to clean samples of a model, and caches the most recent ones.
 * It is not thread-safe.
 */
public final class ImageLatents {
  private static final int MAX_CACHED_FLOATS = 1 << 22;

  private final ScoreModel model;
  private final LongFunction<Condition> conditions;
  private final SequencedMap<Pixels, float[]> cache = new LinkedHashMap<>();

  /** Uses the images of {@link ScoreModel#getConditions}. */
  public ImageLatents(ScoreModel model) {
    this(model, new ConditionList(model.getConditions()));
  }

  ImageLatents(ScoreModel model, LongFunction<Condition> conditions) {
    this.model = model;
    this.conditions = conditions;
  }

  /**
   * Returns the encoder's mean for the image of sample {@code sampleIndex}, or the image itself if
   * the model has no autoencoder. The caller must not modify the array.
   */
  public float[] getLatents(long sampleIndex) {
    Condition condition = conditions.apply(sampleIndex);
    if (!condition.hasImage()) {
      throw new BadInputException(
          "image-to-image sampling requires an image, but the condition of sample %d has none"
              .formatted(sampleIndex));
    }
    Pixels image = Pixels.getImage(condition);
    float[] latents = cache.get(image);
    if (latents == null) {
      float[] values = image.convertTo(model.getImageShape());
      latents = model.getAutoencoder().map(encoder -> encoder.encode(values)).orElse(values);
      if ((long) cache.size() * latents.length > MAX_CACHED_FLOATS) {
        cache.pollFirstEntry();
      }
    }
    cache.putLast(image, latents);
    return latents;
  }

  /** Must be called if the contents of an image's array may have changed. */
  void clearCache() {
    cache.clear();
  }
}
