package adastep.backend;

import adastep.BadInputException;
import adastep.spi.LifetimeGuard;

/**
 * The sampling kernels of one device. Arguments are validated before any native call. A call
 * allocates nothing, and may return before the device has finished.
 */
public abstract class Kernels {
  /**
   * The number of floats in the four rows of a {@link #simulatePath} that share one Philox draw.
   */
  public static final int PATH_FLOATS_PER_DRAW = 16;

  private final Backend backend;

  /**
   * Creates the kernels of a device.
   *
   * @param backend the device that must own every buffer argument
   */
  protected Kernels(Backend backend) {
    this.backend = backend;
  }

  /**
   * Fills {@code result} with standard normal noise.
   *
   * @param batch the seed and sample indices
   * @param purpose the noise stream
   * @param step the step index of the noise, in [0, {@link StepRow#MAX_STEP}]
   * @param result receives {@code batch.size()} floats
   */
  public final void normal(Batch batch, Purpose purpose, int step, Buffer result) {
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      guard.acquireBuffer(backend, "noise", result, batch.size());
      launchNormal(batch, purpose, StepRow.checkStep(step), result);
    }
  }

  /**
   * Applies one solver step. {@link StepRow#eulerMaruyama} gives the paper's Eq. 4.
   *
   * @param batch the seed and sample indices
   * @param row the coefficients
   * @param buffers the inputs and outputs
   */
  public final void step(Batch batch, StepRow row, StepBuffers buffers) {
    if (buffers.history().size() != row.getHistoryLength()) {
      throw new BadInputException(
          "buffers.history() must have row.getHistoryLength()=%s entries; got %s"
              .formatted(row.getHistoryLength(), buffers.history().size()));
    }
    if (row.k() != 0
        && (buffers.output() == null
            || batch.getOutputElementsPerSample() == batch.getElementsPerSample())) {
      throw new BadInputException(
          "row.k() must be 0 unless the output has a learned variance; got " + row.k());
    }
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      guard.acquireBuffer(backend, "state", buffers.x(), batch.size());
      guard.acquireBuffer(backend, "output", buffers.output(), batch.getOutputSize());
      guard.acquireBuffer(backend, "next state", buffers.next(), batch.size());
      guard.acquireBuffer(backend, "record", buffers.record(), batch.size());
      for (int j = 0; j < row.getHistoryLength(); j++) {
        guard.acquireBuffer(backend, "history", buffers.history().get(j), batch.size());
      }
      launchStep(batch, row, buffers);
    }
  }

  /**
   * Computes each sample's {@code mean((p noisy + q output - z)^2)}, summed in a fixed order.
   * {@code z} is the {@link Purpose#DAE} noise of step 0, which is regenerated instead of stored.
   *
   * @param batch the seed and sample indices
   * @param p the weight of {@code noisy}; 0 for a model that predicts noise
   * @param noisy the noisy samples, which are not read if {@code p} is 0
   * @param q the weight of {@code output}; 1 for a model that predicts noise
   * @param output the model output
   * @param losses receives one float per sample
   */
  public final void daeLoss(
      Batch batch, double p, Buffer noisy, double q, Buffer output, Buffer losses) {
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      guard.acquireBuffer(backend, "noisy", noisy, batch.size());
      guard.acquireBuffer(backend, "output", output, batch.getOutputSize());
      guard.acquireBuffer(backend, "losses", losses, batch.getSampleCount());
      launchDaeLoss(batch, (float) p, noisy, (float) q, output, losses);
    }
  }

  /**
   * Starts each element at 0, applies {@code x = a x + b center + c + s z} for every row, and
   * writes only the final value. {@code adastep.h} specifies the counter of the noise.
   *
   * @param batch the seed and sample indices
   * @param center one sample
   * @param rows a, b, c and s of each row; the row count must be a multiple of 4
   * @param result receives {@code batch.size()} floats
   */
  public final void simulatePath(Batch batch, Buffer center, Buffer rows, Buffer result) {
    long drawCount = rows.size() / PATH_FLOATS_PER_DRAW;
    if (rows.size() % PATH_FLOATS_PER_DRAW != 0 || drawCount > StepRow.MAX_STEP + 1) {
      throw new BadInputException(
          "rows.size() must be a multiple of 16 and at most 2^28; got " + rows.size());
    }
    if (batch.getElementsPerSample() > 1L << 32) {
      throw new BadInputException(
          "elementsPerSample must be at most 2^32 for a path; got " + batch.getElementsPerSample());
    }
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      guard.acquireBuffer(backend, "center", center, batch.getElementsPerSample());
      guard.acquireBuffer(backend, "rows", rows, rows.size());
      guard.acquireBuffer(backend, "result", result, batch.size());
      launchPath(batch, center, rows, (int) drawCount, result);
    }
  }

  /**
   * Copies a buffer with the platform's memory copy.
   *
   * @param source the buffer to copy
   * @param target at least as large as {@code source}, which it must not overlap
   */
  public final void copyBuffer(Buffer source, Buffer target) {
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      guard.acquireBuffer(backend, "source", source, source.size());
      guard.acquireBuffer(backend, "target", target, source.size());
      launchCopy(source, target);
    }
  }

  /**
   * Implements {@link #copyBuffer} for validated arguments.
   *
   * @param source the buffer to copy
   * @param target the destination
   */
  protected abstract void launchCopy(Buffer source, Buffer target);

  /**
   * Implements {@link #normal} for validated arguments.
   *
   * @param batch the seed and sample indices
   * @param purpose the noise stream
   * @param step the step index of the noise
   * @param result receives the noise
   */
  protected abstract void launchNormal(Batch batch, Purpose purpose, int step, Buffer result);

  /**
   * Implements {@link #step} for validated arguments.
   *
   * @param batch the seed and sample indices
   * @param row the coefficients
   * @param buffers the inputs and outputs
   */
  protected abstract void launchStep(Batch batch, StepRow row, StepBuffers buffers);

  /**
   * Implements {@link #daeLoss} for validated arguments.
   *
   * @param batch the seed and sample indices
   * @param p the weight of {@code noisy}
   * @param noisy the noisy samples
   * @param q the weight of {@code output}
   * @param output the model output
   * @param losses receives one float per sample
   */
  protected abstract void launchDaeLoss(
      Batch batch, float p, Buffer noisy, float q, Buffer output, Buffer losses);

  /**
   * Implements {@link #simulatePath} for validated arguments.
   *
   * @param batch the seed and sample indices
   * @param center one sample
   * @param rows a, b, c and s of each row
   * @param drawCount the row count divided by 4
   * @param result receives the final values
   */
  protected abstract void launchPath(
      Batch batch, Buffer center, Buffer rows, int drawCount, Buffer result);
}
