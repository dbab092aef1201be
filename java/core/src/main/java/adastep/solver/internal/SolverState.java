package adastep.solver.internal;

import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Purpose;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import adastep.model.ModelSpec;
import adastep.spi.CapturedSchedule;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The device memory of one batch: states, model outputs and a ring buffer of history records. */
public final class SolverState implements AutoCloseable {
  private static final StepRow COPY_ROW = StepRow.of(1, 0, 0);

  private final Backend backend;
  private final Buffer memory;
  private final Buffer x;
  private final Buffer output;
  private final StepBuffers stateOnlyBuffers;
  private final StepBuffers correctionBuffers;
  private final @Nullable DynamicThresholding thresholding;

  /** Indexed by ring buffer slot, then by history length. */
  private final StepBuffers[][] stepBuffers;

  /** Allocates for {@code capacity} samples and {@code historyLength} history records. */
  public SolverState(Backend backend, ModelSpec spec, int capacity, int historyLength) {
    this.backend = backend;
    Batch fullBatch = spec.newBatch().moveTo(0, 0, capacity);
    // A multiple of 64 floats keeps every slice aligned for vector loads.
    long alignedSize = (fullBatch.size() + 63) / 64 * 64;
    boolean usesThresholding = spec.sampling().thresholdQuantile().isPresent();
    long outputOffset = (1 + historyLength + (usesThresholding ? 1 : 0)) * alignedSize;
    memory = backend.allocate(outputOffset + fullBatch.getOutputSize());
    thresholding =
        usesThresholding
            ? new DynamicThresholding(
                backend.kernels(), spec, memory.slice(outputOffset - alignedSize, fullBatch.size()))
            : null;
    x = memory.slice(0, fullBatch.size());
    output = memory.slice(outputOffset, fullBatch.getOutputSize());
    stateOnlyBuffers = StepBuffers.inPlace(x, null);
    correctionBuffers = StepBuffers.inPlace(x, output);
    stepBuffers = new StepBuffers[Math.max(1, historyLength)][historyLength + 1];
    for (int slot = 0; slot < stepBuffers.length; slot++) {
      Buffer record =
          historyLength == 0 ? null : memory.slice((1 + slot) * alignedSize, fullBatch.size());
      List<Buffer> earlierRecords = new ArrayList<>();
      for (int length = 0; length <= historyLength; length++) {
        if (length > 0) {
          earlierRecords.add(
              memory.slice(
                  (1 + Math.floorMod(slot - length, historyLength)) * alignedSize,
                  fullBatch.size()));
        }
        stepBuffers[slot][length] = new StepBuffers(x, output, x, earlierRecords, record);
      }
    }
  }

  public Buffer getX() {
    return x;
  }

  /** Returns the buffer that receives the model output. */
  public Buffer getOutput() {
    return output;
  }

  /** Returns the record written by {@code step}, which is valid until its slot is reused. */
  public Buffer getHistoryRecord(int step) {
    return Objects.requireNonNull(stepBuffers[step % stepBuffers.length][0].record());
  }

  /** Fills the states with the standard normal initial noise of {@code batch}. */
  public void generateInitialNoise(Batch batch) {
    backend.kernels().normal(batch, Purpose.START, 0, x);
  }

  /** Applies {@code row} before the first model call, without reading {@code output}. */
  public void transformState(Batch batch, StepRow row) {
    backend.kernels().step(batch, row, stateOnlyBuffers);
  }

  /** Applies {@code row} after a step, without changing that step's history record. */
  public void applyCorrection(Batch batch, StepRow row) {
    backend.kernels().step(batch, row, correctionBuffers);
  }

  public void applyStep(Batch batch, int step, StepRow row) {
    applyRow(batch, row, getStepBuffers(step, row));
  }

  /**
   * Applies {@code row} to {@code buffers}, with the model's dynamic thresholding if {@code
   * row.clip()} is finite.
   */
  void applyRow(Batch batch, StepRow row, StepBuffers buffers) {
    if (thresholding != null && Double.isFinite(row.clip())) {
      thresholding.applyRow(batch, row, buffers);
    } else {
      backend.kernels().step(batch, row, buffers);
    }
  }

  /** Returns the launches that {@link #applyStep} would issue for {@code table}. */
  List<CapturedSchedule.Step> createCaptureSteps(StepTable table) {
    List<StepRow> rows = table.rows();
    return IntStream.range(0, rows.size())
        .mapToObj(
            step -> new CapturedSchedule.Step(rows.get(step), getStepBuffers(step, rows.get(step))))
        .toList();
  }

  /** Copies the states, outputs and history of {@code other}, which must have the same size. */
  public void copyFrom(SolverState other) {
    backend
        .kernels()
        .step(
            new Batch(memory.size()),
            COPY_ROW,
            new StepBuffers(other.memory, null, memory, List.of(), null));
  }

  @Override
  public void close() {
    memory.close();
  }

  private StepBuffers getStepBuffers(int step, StepRow row) {
    return stepBuffers[step % stepBuffers.length][row.getHistoryLength()];
  }
}
