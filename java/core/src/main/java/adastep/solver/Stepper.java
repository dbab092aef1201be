package adastep.solver;

import adastep.AdastepException;
import adastep.BadInputException;
import adastep.backend.Batch;
import adastep.backend.JavaBackend;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.schedule.Spacing;
import adastep.schedule.internal.Timesteps;
import adastep.solver.internal.ScheduleValidator;
import adastep.solver.internal.SolverState;
import adastep.solver.internal.StepTable;
import java.nio.FloatBuffer;
import java.util.OptionalDouble;
import java.util.stream.Stream;

/**
 * A solver that the caller advances one step at a time, on Java arrays and without native code. It
 * is not thread-safe.
 *
 * <pre>
 * Stepper stepper = new Stepper(spec, schedule, count);
 * float[] x = stepper.start(seed, first);
 * while (stepper.hasNext()) {
 *   stepper.step(x, model(x, stepper.level().time()));
 * }
 * </pre>
 */
public final class Stepper {
  private final Schedule schedule;
  private final StepTable table;
  private final Batch batch;
  private final SolverState state;
  private int nextStepIndex;

  /**
   * Creates a stepper that starts at the first level of {@code schedule}.
   *
   * @param spec the model's shape, noise scale and prediction type
   * @param schedule a schedule for the noise levels of {@code spec}
   * @param sampleCount the number of samples, which are consecutive in each array
   */
  public Stepper(ModelSpec spec, Schedule schedule, int sampleCount) {
    ScheduleValidator.validateLevels(schedule, spec);
    this(schedule, spec, sampleCount);
  }

  /** Creates a stepper for a schedule whose levels have been checked. */
  private Stepper(Schedule schedule, ModelSpec spec, int sampleCount) {
    this.schedule = schedule;
    table = StepTable.of(spec, schedule);
    batch = spec.newBatch().moveTo(0, 0, sampleCount);
    state = new SolverState(new JavaBackend(), spec, sampleCount, table.computeHistoryLength());
  }

  /**
   * {@return a stepper for states that are already at {@code timestep}, such as noised images} Its
   * model calls are at {@code timestep} and at each lower timestep of {@code schedule}. Fitted
   * weights must have been tuned with {@code Tuner.startFromStates(timestep)}.
   *
   * @param timestep the timestep of the initial states
   * @param spec the model's shape, noise scale and prediction type
   * @param schedule a schedule for the noise levels of {@code spec}
   * @param sampleCount the number of samples, which are consecutive in each array
   */
  public static Stepper from(double timestep, ModelSpec spec, Schedule schedule, int sampleCount) {
    if (schedule.solver() == Solver.FITTED) {
      requireFittedToStates(timestep, spec, schedule);
    }
    ScheduleValidator.validateLevels(schedule, spec);
    Level firstLevel =
        schedule.levels().stream()
            .filter(level -> level.time() == timestep)
            .findFirst()
            .orElseGet(() ->
                spec.scale()
                    .getLevel(Timesteps.validateAndSort(spec.scale(), new double[] {timestep})[0]));
    Stream<Level> lowerLevels =
        schedule.levels().stream()
            .filter(level ->
                level.time() <= timestep && level.computeLambda() > firstLevel.computeLambda());
    return new Stepper(
        schedule.withLastLevels(Stream.concat(Stream.of(firstLevel), lowerLevels).toList()),
        spec,
        sampleCount);
  }

  private static void requireFittedToStates(double timestep, ModelSpec spec, Schedule schedule) {
    double firstTimestep = schedule.timesteps()[0];
    // At the highest timestep, a noised sample is indistinguishable from noise.
    boolean tunedOnStates =
        schedule.initialState() == InitialState.NOISED_SAMPLE
            || firstTimestep >= Spacing.findMaxUsableTimestep(spec);
    if (timestep != firstTimestep || !tunedOnStates) {
      throw new BadInputException(
          "the fitted weights were tuned on %s at timestep %s, not on states at timestep %s: tune with Tuner.startFromStates(%3$s)"
              .formatted(
                  tunedOnStates ? "states" : "pure noise",
                  NoiseScale.formatNumber(firstTimestep),
                  NoiseScale.formatNumber(timestep)));
    }
  }

  /**
   * Resets to the first step, for states that the caller supplies. The arguments select the noise
   * of a stochastic solver, and are initially 0.
   *
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   */
  public void restart(long seed, long first) {
    batch.moveTo(seed, first, batch.getSampleCount());
    nextStepIndex = 0;
  }

  /**
   * Restarts, and generates the same initial states as a {@link Sampler}.
   *
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @return the initial states, in a new array
   */
  public float[] start(long seed, long first) {
    ScheduleValidator.requireNoiseStart(schedule);
    restart(seed, first);
    state.generateInitialNoise(batch);
    state.transformState(batch, table.createInitialRow());
    return state.getX().toArray();
  }

  /** {@return whether a step remains} After the last step, the states are the final samples. */
  public boolean hasNext() {
    return nextStepIndex < table.getStepCount();
  }

  /** {@return the current level of the states, at which the model must be called next} */
  public Level level() {
    return hasNext() ? table.levels().get(nextStepIndex) : schedule.finalLevel();
  }

  /**
   * {@return the schedule's guidance scale for the next model call, or empty if it has none} The
   * caller applies it to the model output.
   */
  public OptionalDouble getGuidance() {
    return hasNext() && !schedule.guidance().isEmpty()
        ? OptionalDouble.of(schedule.guidance().get(nextStepIndex))
        : OptionalDouble.empty();
  }

  /**
   * Advances {@code x} to the next level, in place. The caller may modify {@code x} between steps,
   * as inpainting does.
   *
   * @param x the states at {@link #level()}
   * @param output the model's output for {@code x}
   */
  public void step(float[] x, float[] output) {
    if (!hasNext()) {
      throw new IllegalStateException(
          "all " + nextStepIndex + " steps are complete: call restart or start");
    }
    validateArray("x", x, batch.size());
    validateArray("output", output, batch.getOutputSize());
    state.getX().write(x);
    state.getOutput().write(output);
    state.applyStep(batch, nextStepIndex, table.rows().get(nextStepIndex));
    state.getX().read(0, FloatBuffer.wrap(x));
    nextStepIndex++;
    if (!isFinite(x)) {
      throw new AdastepException(
          "step " + nextStepIndex + " diverged: use more steps, or clipping");
    }
  }

  private void validateArray(String parameterName, float[] values, long expectedLength) {
    if (values.length != expectedLength) {
      throw new BadInputException(
          "%s must have length %s for %s samples; got %s floats"
              .formatted(parameterName, expectedLength, batch.getSampleCount(), values.length));
    }
    if (!isFinite(values)) {
      throw new BadInputException(
          parameterName + " is not finite at timestep " + NoiseScale.formatNumber(level().time()));
    }
  }

  private static boolean isFinite(float[] values) {
    for (float value : values) {
      if (!Float.isFinite(value)) {
        return false;
      }
    }
    return true;
  }
}
