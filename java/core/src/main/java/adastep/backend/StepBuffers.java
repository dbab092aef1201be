package adastep.backend;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The inputs and outputs of one {@link Kernels#step}. Each element is read before it is written, so
 * {@code next} may be {@code x}, and {@code record} may be an entry of {@code history}. Buffers
 * must not overlap otherwise.
 *
 * @param x the current state
 * @param output the model output, or null for zeros
 * @param next receives the next state
 * @param history the records of previous steps, newest first
 * @param record receives this step's record, or null if no later step reads it
 */
public record StepBuffers(
    Buffer x, @Nullable Buffer output, Buffer next, List<Buffer> history, @Nullable Buffer record) {
  /** Copies {@code history}. */
  public StepBuffers {
    history = List.copyOf(history);
  }

  /**
   * {@return the buffers of a step that overwrites {@code x} and has no history}
   *
   * @param x the state
   * @param output the model output, or null for zeros
   */
  public static StepBuffers inPlace(Buffer x, @Nullable Buffer output) {
    return new StepBuffers(x, output, x, List.of(), null);
  }
}
