package adastep.pipeline;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.model.Level;
import adastep.nn.DenoiserGraph;
import adastep.spi.Bindings;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** One predictor's device buffers for the network inputs other than the sample. */
final class ConditioningInputs implements AutoCloseable {
  /**
   * 64 MiB on the device, which fits 1,000 levels of a large model. Other rows are written on
   * demand.
   */
  static final int MAX_TABLE_FLOATS = 1 << 24;

  private final Backend backend;
  private final ConditioningSource source;
  private final int maxBatchSize;
  private final int rowWidth;
  private final RowKeys keys;
  private final List<Buffer> buffers = new ArrayList<>();
  private final @Nullable RowBuffer textRows;
  private final @Nullable RowBuffer imageRows;
  private final FloatBuffer imageStagingBuffer;
  private RowBuffer embeddingRows;
  private List<Level> levels = List.of();

  /** The embeddings of each step of {@code levels}, once prepared or captured. */
  private final List<RowBuffer> stepRows = new ArrayList<>();

  private @Nullable Buffer stepTable;

  ConditioningInputs(Backend backend, ConditioningSource source, int maxBatchSize) {
    this.backend = backend;
    this.source = source;
    this.maxBatchSize = maxBatchSize;
    rowWidth = source.embeddings.rowWidth;
    keys = new RowKeys(maxBatchSize);
    imageStagingBuffer = FloatBuffer.allocate(source.imageLength);
    try {
      embeddingRows = allocateRows(source.isEmbeddingShared() ? 1 : maxBatchSize, rowWidth);
      textRows =
          source.keysAndValues == null
              ? null
              : allocateRows(maxBatchSize, source.keysAndValues.rowWidth);
      imageRows = source.imageLength == 0 ? null : allocateRows(maxBatchSize, source.imageLength);
    } catch (RuntimeException | OutOfMemoryError e) {
      buffers.forEach(Buffer::close);
      throw e;
    }
  }

  static void checkBatchSize(ConditioningSource source, int maxBatchSize) {
    long floatCount = (source.isEmbeddingShared() ? 1L : maxBatchSize) * source.embeddings.rowWidth;
    if (maxBatchSize < 1 || floatCount >= Integer.MAX_VALUE) {
      throw new BadInputException(
          "batch size must be at least 1, with under 2^31 conditioning values; got "
              + maxBatchSize);
    }
  }

  /** Writes the embeddings of {@code newLevels} now, if they do not depend on the batch. */
  void prepareLevels(List<Level> newLevels) {
    levels = List.copyOf(newLevels);
    stepRows.clear();
    if (source.isEmbeddingShared()) {
      allocateStepRows(Math.min(levels.size(), MAX_TABLE_FLOATS / rowWidth), 1);
      for (int step = 0; step < stepRows.size(); step++) {
        keys.truncateKeys(0);
        appendEmbeddingKey(levels.get(step).time(), Conditioning.NONE);
        source.embeddings.writeRows(keys, levels, stepRows.get(step));
      }
    }
  }

  /** Writes and binds the inputs of one call. Equal rows are written once, and shared. */
  void bindCall(int count, double[] timesteps, Conditioning[] conditionings, Bindings bindings) {
    keys.truncateKeys(0);
    for (int i = 0; i < count; i++) {
      source.checkConditioning(conditionings[i]);
      appendEmbeddingKey(timesteps[i], conditionings[i]);
    }
    boolean isShared = keys.mergeUniformKeys();
    bindings.bindInput(DenoiserGraph.CONDITIONING, findOrWriteEmbeddings(), isShared);
    writeTextAndImages(count, conditionings);
    bindTextAndImages(bindings);
  }

  /**
   * Reserves the embeddings of all steps for batches of {@code count}, and returns false if the
   * prepared schedule has another {@code stepCount} or they do not fit.
   */
  boolean reserveSchedule(int stepCount, int count) {
    long rowCount = (long) stepCount * (source.isEmbeddingShared() ? 1 : count);
    if (stepCount != levels.size() || rowCount * rowWidth > MAX_TABLE_FLOATS) {
      return false;
    }
    if (!source.isEmbeddingShared()) {
      allocateStepRows(stepCount, count);
    }
    return true;
  }

  /** Frees what {@link #reserveSchedule} has allocated. */
  void releaseSchedule() {
    if (!source.isEmbeddingShared() && stepTable != null) {
      stepRows.clear();
      stepTable.close();
      stepTable = null;
    }
  }

  /** Binds the inputs that {@link #writeSchedule} writes for {@code step}. */
  void bindStep(int step, Bindings bindings) {
    bindings.bindInput(
        DenoiserGraph.CONDITIONING, stepRows.get(step).buffer, source.isEmbeddingShared());
    bindTextAndImages(bindings);
  }

  /** Writes the inputs of all reserved steps. */
  void writeSchedule(int count, Conditioning[] conditionings) {
    for (int i = 0; i < count; i++) {
      source.checkConditioning(conditionings[i]);
    }
    for (int step = 0; step < stepRows.size() && !source.isEmbeddingShared(); step++) {
      keys.truncateKeys(0);
      for (int i = 0; i < count; i++) {
        appendEmbeddingKey(levels.get(step).time(), conditionings[i]);
      }
      source.embeddings.writeRows(keys, levels, stepRows.get(step));
    }
    writeTextAndImages(count, conditionings);
  }

  @Override
  public void close() {
    buffers.forEach(Buffer::close);
    if (stepTable != null) {
      stepTable.close();
    }
  }

  private void appendEmbeddingKey(double timestep, Conditioning conditioning) {
    source.checkLearnedIndex("timestep", (float) timestep);
    keys.appendKey((float) timestep, Math.max(conditioning.label, 0), conditioning.pooledText);
  }

  private Buffer findOrWriteEmbeddings() {
    for (int step = 0; step < stepRows.size() && keys.getSize() == 1; step++) {
      if (stepRows.get(step).keys.matchesKey(0, keys, 0)) {
        return stepRows.get(step).buffer;
      }
    }
    if (keys.getSize() > embeddingRows.keys.getCapacity()) {
      embeddingRows = allocateRows(maxBatchSize, rowWidth);
    }
    source.embeddings.writeRows(keys, levels, embeddingRows);
    return embeddingRows.buffer;
  }

  private void writeTextAndImages(int count, Conditioning[] conditionings) {
    if (textRows != null) {
      keys.truncateKeys(0);
      for (int i = 0; i < count; i++) {
        keys.appendKey(0, 0, conditionings[i].hiddenStates);
      }
      Objects.requireNonNull(source.keysAndValues).writeRows(keys, List.of(), textRows);
    }
    keys.truncateKeys(0);
    for (int i = 0; i < count && imageRows != null; i++) {
      keys.appendKey(0, 0, conditionings[i].image);
      if (!imageRows.keys.matchesKey(i, keys, i)) {
        conditionings[i].image.appendTo(imageStagingBuffer.clear());
        imageRows.getRow(i).write(0, imageStagingBuffer.flip());
      }
      imageRows.keys.copyKey(i, keys, i);
    }
  }

  private void bindTextAndImages(Bindings bindings) {
    if (textRows != null) {
      bindings.bindInput(DenoiserGraph.KEYS_AND_VALUES, textRows.buffer, false);
    }
    if (imageRows != null) {
      bindings.bindInput(DenoiserGraph.IMAGE, imageRows.buffer, false);
    }
  }

  private RowBuffer allocateRows(int rowCount, int width) {
    buffers.add(backend.allocate((long) rowCount * width));
    return new RowBuffer(buffers.getLast(), width);
  }

  /** The table never shrinks, because a search prepares many schedules in sequence. */
  private void allocateStepRows(int stepCount, int rowsPerStep) {
    long stepFloatCount = (long) rowsPerStep * rowWidth;
    stepRows.clear();
    for (int step = 0; step < stepCount; step++) {
      if (stepTable == null || stepTable.size() < stepCount * stepFloatCount) {
        Buffer oldTable = stepTable;
        stepTable = backend.allocate(stepCount * stepFloatCount);
        if (oldTable != null) {
          oldTable.close();
        }
      }
      stepRows.add(new RowBuffer(stepTable.slice(step * stepFloatCount, stepFloatCount), rowWidth));
    }
  }
}
