package adastep.spi;

import adastep.backend.Batch;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;

/** A schedule's network calls and solver steps, as one launch on fixed buffers. */
@FunctionalInterface
public interface CapturedSchedule {
  /**
   * The network maps {@code buffers.x()} to {@code buffers.output()}, then {@code row} is applied.
   */
  record Step(StepRow row, StepBuffers buffers) {}

  /**
   * Runs the captured launches with the seed and first index of {@code batch}. {@code
   * batch.sampleCount()} must equal the captured sample count.
   */
  void replayBatch(Batch batch);
}
