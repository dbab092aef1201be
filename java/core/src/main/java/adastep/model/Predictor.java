package adastep.model;

import adastep.BadInputException;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import java.util.List;
import java.util.function.LongFunction;

/** Calls a model, from one thread at a time. */
public interface Predictor extends AutoCloseable {
  /**
   * The arguments of {@link #predict} that vary within one {@link #predictAll}.
   *
   * @param level the noise level of {@code x}
   * @param x the states
   * @param output receives the model's output
   * @param guidance the scale for {@link #predictGuided}, or NaN for {@link #predict}
   */
  record Call(Level level, Buffer x, Buffer output, double guidance) {
    /**
     * Creates a call with the guidance scale of the condition or the model.
     *
     * @param level the noise level of {@code x}
     * @param x the states
     * @param output receives the model's output
     */
    public Call(Level level, Buffer x, Buffer output) {
      this(level, x, output, Double.NaN);
    }
  }

  /**
   * Sets the conditions of later calls. A sampler calls this at the start of each request, with
   * conditions that {@link ScoreModel#checkCondition} accepts.
   *
   * @param conditions maps a sample index to its condition, without allocating
   */
  default void setConditions(LongFunction<Condition> conditions) {}

  /**
   * Precomputes per-level data for {@code levels}, so that {@link #predict} allocates nothing for
   * them. Other levels remain valid.
   *
   * @param levels the levels of a schedule
   */
  default void prepare(List<Level> levels) {}

  /**
   * Calls the model once.
   *
   * @param batch the sample indices, by which a conditional model selects its labels or prompts
   * @param level the noise level of {@code x}
   * @param x the states
   * @param output receives the model's output
   */
  void predict(Batch batch, Level level, Buffer x, Buffer output);

  /**
   * Calls the model once with a classifier-free guidance scale that replaces that of the condition
   * or the model. The output is {@code guidance * conditional + (1 - guidance) * unconditional}.
   *
   * @param batch the sample indices
   * @param level the noise level of {@code x}
   * @param guidance the scale; 1 skips the unconditional prediction, and NaN is {@link #predict}
   * @param x the states
   * @param output receives the model's output
   */
  default void predictGuided(Batch batch, Level level, double guidance, Buffer x, Buffer output) {
    if (guidance != 1 && !Double.isNaN(guidance)) {
      throw new BadInputException(
          "guidance requires a model with prompts or labels; got guidance=" + guidance);
    }
    predict(batch, level, x, output);
  }

  /**
   * Runs {@code calls} on the samples of {@code batch}. A model may merge them into one batch.
   *
   * @param batch the sample indices
   * @param calls the calls; their count is at most the predictor's batch size divided by the sample
   *     count
   */
  default void predictAll(Batch batch, List<Call> calls) {
    calls.forEach(
        call -> predictGuided(batch, call.level(), call.guidance(), call.x(), call.output()));
  }

  @Override
  default void close() {}
}
