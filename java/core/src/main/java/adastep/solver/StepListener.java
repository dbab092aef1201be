package adastep.solver;

import java.nio.FloatBuffer;

/**
 * Observes each step of a {@link Sampler}, on the sampling thread. It may throw to stop sampling.
 */
@FunctionalInterface
public interface StepListener {
  /**
   * Called after each model call, before the solver update.
   *
   * @param step the zero-based step index
   * @param preview the current batch
   */
  void onStep(int step, Preview preview);

  /** A view of the current batch, valid only during {@link StepListener#onStep}. */
  interface Preview {
    /** {@return the index of the batch's first sample} */
    long getFirstIndex();

    /** {@return the number of samples in the batch} */
    int getSampleCount();

    /**
     * Copies the predicted clean samples of the batch.
     *
     * @param target the destination, whose position is advanced
     */
    void readPredictions(FloatBuffer target);
  }
}
