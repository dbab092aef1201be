package adastep.solver.internal;

import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.model.Condition;
import adastep.model.Level;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.model.internal.Pixels;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.function.LongFunction;

/**
 * After each step, replaces the unmasked region of a state by the image, noised to the next level
 * with the sample's initial noise, as diffusers does. It runs on the host, so it supports every
 * back end; its cost is two copies of the state per step.
 */
final class Inpainter {
  /** {@code offset} is the sample's index in the batch. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  private record MaskedSample(int offset, BitSet retainedElements, float[] image, float[] noise) {}

  private final ScoreModel model;
  private final List<Level> levels;
  private final LongFunction<Condition> conditions;
  private final ImageLatents imageLatents;
  private final List<MaskedSample> maskedSamples = new ArrayList<>();

  Inpainter(
      ScoreModel model,
      List<Level> levels,
      LongFunction<Condition> conditions,
      ImageLatents imageLatents) {
    this.model = model;
    this.levels = levels;
    this.conditions = conditions;
    this.imageLatents = imageLatents;
  }

  /** Stores the image and the unit {@code noise} of each sample of {@code batch} with a mask. */
  void beginBatch(Batch batch, Buffer noise) {
    maskedSamples.clear();
    if (model.hasMaskInput()) {
      return;
    }
    for (int offset = 0; offset < batch.getSampleCount(); offset++) {
      long sampleIndex = batch.getFirstIndex() + offset;
      Condition condition = conditions.apply(sampleIndex);
      if (condition.hasMask()) {
        maskedSamples.add(
            new MaskedSample(
                offset,
                findRetainedElements(Pixels.getMask(condition)),
                imageLatents.getLatents(sampleIndex),
                readSample(batch, noise, offset)));
      }
    }
  }

  /** Returns whether {@link #restoreUnmaskedRegion} changes the current batch. */
  boolean isActive() {
    return !maskedSamples.isEmpty();
  }

  void restoreUnmaskedRegion(Batch batch, int step, Buffer x) {
    Level level = step + 1 < levels.size() ? levels.get(step + 1) : Level.CLEAN;
    for (int i = 0; i < maskedSamples.size(); i++) {
      MaskedSample sample = maskedSamples.get(i);
      float[] state = readSample(batch, x, sample.offset);
      for (int j = 0; j < state.length; j++) {
        if (sample.retainedElements.get(j)) {
          state[j] = (float) (level.alpha() * sample.image[j] + level.sigma() * sample.noise[j]);
        }
      }
      x.write(sample.offset * batch.getElementsPerSample(), FloatBuffer.wrap(state));
    }
  }

  private BitSet findRetainedElements(Pixels mask) {
    Shape shape = model.spec().shape();
    int elementCount = shape.elements();
    BitSet retainedElements = new BitSet(elementCount);
    for (int i = 0; i < elementCount; i++) {
      retainedElements.set(i, !mask.isRepainted(shape, i));
    }
    return retainedElements;
  }

  private static float[] readSample(Batch batch, Buffer buffer, int offset) {
    return buffer
        .slice(offset * batch.getElementsPerSample(), batch.getElementsPerSample())
        .toArray();
  }
}
