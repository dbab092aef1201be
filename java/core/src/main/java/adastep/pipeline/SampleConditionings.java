package adastep.pipeline;

import adastep.model.Condition;
import adastep.model.internal.Pixels;
import java.util.Arrays;
import java.util.List;
import java.util.function.LongFunction;
import java.util.function.LongToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Maps sample indices to a denoiser's inputs, for one thread. It retains the encoded conditions of
 * the current batch, so that only the first step of a new condition allocates.
 */
final class SampleConditionings {
  /** The inputs of {@code condition}, without the label. */
  private static final class Entry {
    final Condition condition;
    final Conditioning conditional;
    @Nullable Conditioning unconditional;

    Entry(Condition condition, Conditioning conditional) {
      this.condition = condition;
      this.conditional = conditional;
    }
  }

  private final ConditionEncoder encoder;
  private final @Nullable LongToIntFunction labelFunction;

  /** Indexed by the sample index modulo the batch size. */
  private final @Nullable Entry[] entries;

  private LongFunction<Condition> conditions;
  private @Nullable Entry newestEntry;

  /** The image and the mask of {@code maskedImage}, which a list of prompts usually shares. */
  private List<Pixels> maskedImageSources = List.of();

  private float[] maskedImage = {};

  SampleConditionings(
      ConditionEncoder encoder,
      LongFunction<Condition> conditions,
      @Nullable LongToIntFunction labelFunction,
      int maxBatchSize) {
    this.encoder = encoder;
    this.conditions = conditions;
    this.labelFunction = labelFunction;
    entries = new Entry[usesOnlyLabels() ? 0 : maxBatchSize];
  }

  void setConditions(LongFunction<Condition> newConditions) {
    conditions = newConditions;
    // The caller may have rewritten the arrays of the image and the mask.
    if (encoder.hasMaskInput()) {
      Arrays.fill(entries, null);
      newestEntry = null;
      maskedImageSources = List.of();
    }
  }

  Condition getCondition(long sampleIndex) {
    return conditions.apply(sampleIndex);
  }

  Conditioning getConditional(long sampleIndex) {
    if (usesOnlyLabels()) {
      return encoder.hasClasses() ? Conditioning.ofLabel(getLabel(sampleIndex)) : Conditioning.NONE;
    }
    Conditioning conditioning = getOrCreateEntry(sampleIndex).conditional;
    return encoder.hasClasses() ? conditioning.withLabel(getLabel(sampleIndex)) : conditioning;
  }

  Conditioning getUnconditional(long sampleIndex) {
    if (usesOnlyLabels()) {
      return Conditioning.ofLabel(getNegativeLabel(sampleIndex));
    }
    Entry entry = getOrCreateEntry(sampleIndex);
    if (entry.unconditional == null) {
      entry.unconditional = encodeCondition(entry.condition, true);
    }
    return encoder.hasClasses()
        ? entry.unconditional.withLabel(getNegativeLabel(sampleIndex))
        : entry.unconditional;
  }

  private boolean usesOnlyLabels() {
    return encoder.getTextConditioner().isEmpty();
  }

  private int getLabel(long sampleIndex) {
    Condition condition = getCondition(sampleIndex);
    if (condition.getLabel().isPresent()) {
      return condition.getLabel().getAsInt();
    }
    if (labelFunction == null) {
      throw encoder.createMissingLabelException();
    }
    return encoder.checkLabel(labelFunction.applyAsInt(sampleIndex));
  }

  private int getNegativeLabel(long sampleIndex) {
    return encoder.selectNegativeLabel(getCondition(sampleIndex), getLabel(sampleIndex));
  }

  private Entry getOrCreateEntry(long sampleIndex) {
    Condition condition = getCondition(sampleIndex);
    int slot = (int) (sampleIndex % entries.length);
    Entry entry = entries[slot];
    if (entry == null || !entry.condition.equals(condition)) {
      if (newestEntry == null || !newestEntry.condition.equals(condition)) {
        encoder.checkCondition(condition);
        newestEntry = new Entry(condition, encodeCondition(condition, false));
      }
      entry = newestEntry;
      entries[slot] = entry;
    }
    return entry;
  }

  private Conditioning encodeCondition(Condition condition, boolean isNegative) {
    TextConditioner text = encoder.getTextConditioner().orElseThrow();
    Conditioning conditioning =
        isNegative ? text.encodeNegativePrompt(condition) : text.encodePrompt(condition);
    if (!encoder.hasMaskInput()) {
      return conditioning;
    }
    List<Pixels> sources = List.of(Pixels.getImage(condition), Pixels.getMask(condition));
    if (!sources.equals(maskedImageSources)) {
      maskedImage = encoder.encodeMaskedImage(sources.getFirst(), sources.getLast());
      maskedImageSources = sources;
    }
    return conditioning.withImage(maskedImage);
  }
}
