package adastep.solver.internal;

import adastep.BadInputException;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.ScoreModel;
import adastep.schedule.internal.SchedulerLevels;
import adastep.solver.InitialState;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.lang.System.Logger;
import java.util.List;
import java.util.Locale;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.IntStream;

/** Validates a schedule against the model that will be sampled with it. */
public final class ScheduleValidator {
  /** A relative tolerance for the rounding error of cumulative products of betas in float32. */
  private static final double LEVEL_TOLERANCE = 1e-3;

  private ScheduleValidator() {}

  /**
   * Throws if {@code schedule} is incompatible with {@code model}. Logs a warning for a different
   * fingerprint or an unstable step.
   */
  public static void validateSchedule(Schedule schedule, ScoreModel model) {
    validateLevels(schedule, model.spec());
    if (schedule.strength().isEmpty()) {
      requireNoiseStart(schedule);
    }
    if (!model.supportsGuidance() && schedule.guidance().stream().anyMatch(scale -> scale != 1)) {
      throw new BadInputException(
          "the schedule has guidance scales, which require a model with prompts or labels; got "
              + schedule.guidance());
    }
    if (!schedule.fingerprint().equals(model.fingerprint())) {
      logWarning("the schedule was tuned for another model with the same noise levels");
    }
    if (schedule.solver() == Solver.EULER_MARUYAMA) {
      warnIfUnstable(schedule);
    }
  }

  public static void requireNoiseStart(Schedule schedule) {
    if (schedule.initialState() == InitialState.NOISED_SAMPLE) {
      throw new BadInputException(
          "the schedule was tuned for noised samples at timestep %s and cannot start from noise: pass such states to Stepper.from"
              .formatted(NoiseScale.formatNumber(schedule.timesteps()[0])));
    }
  }

  public static void validateLevels(Schedule schedule, ModelSpec spec) {
    try {
      validateLevels(schedule, spec.scale());
    } catch (BadInputException e) {
      if (!hasSchedulerLevels(schedule, spec) && !hasInterpolatedLevels(schedule, spec)) {
        throw e;
      }
    }
  }

  /** The model's scheduler may interpolate levels between the timesteps of the scale. */
  private static boolean hasSchedulerLevels(Schedule schedule, ModelSpec spec) {
    if (spec.scheduler() == null
        || schedule.steps() > spec.scale().getMaxTimestep() + 1
        || !spec.scale().isDiscrete()) {
      return false;
    }
    List<Level> expectedLevels =
        new SchedulerLevels(spec, spec.scheduler(), schedule.steps()).computeLevels();
    return IntStream.range(0, schedule.steps())
        .noneMatch(i -> exceedsTolerance(schedule.levels().get(i), expectedLevels.get(i)));
  }

  /**
   * An image-to-image schedule does not record the step count from which it was cut, so each level
   * is only required to lie between those of the adjacent timesteps.
   */
  private static boolean hasInterpolatedLevels(Schedule schedule, ModelSpec spec) {
    NoiseScale scale = spec.scale();
    DoubleUnaryOperator lambdaFunction =
        timestep -> scale.getLevel(scale.findNearestTimestep(timestep)).computeLambda();
    return schedule.strength().isPresent()
        && spec.scheduler() != null
        && scale.isDiscrete()
        && schedule.levels().stream()
            .allMatch(level ->
                level.computeLambda()
                        <= lambdaFunction.applyAsDouble(level.time() - 1) + LEVEL_TOLERANCE
                    && level.computeLambda()
                        >= lambdaFunction.applyAsDouble(level.time() + 1) - LEVEL_TOLERANCE);
  }

  private static void validateLevels(Schedule schedule, NoiseScale scale) {
    for (Level scheduleLevel : schedule.levels()) {
      Level modelLevel = scale.getLevel(scheduleLevel.time());
      if (exceedsTolerance(scheduleLevel, modelLevel)) {
        throw new BadInputException(
            String.format(
                Locale.ROOT,
                "the schedule was created for other noise levels: at timestep %s it has alpha=%.5g, sigma=%.5g, but the model has alpha=%.5g, sigma=%.5g. Tune a schedule for this model",
                NoiseScale.formatNumber(scheduleLevel.time()),
                scheduleLevel.alpha(),
                scheduleLevel.sigma(),
                modelLevel.alpha(),
                modelLevel.sigma()));
      }
    }
  }

  // Near a data point, a step multiplies the distance from it by 1 + h (1 - 2 / s^2).
  private static void warnIfUnstable(Schedule schedule) {
    for (int i = 0; i < schedule.steps(); i++) {
      Level sourceLevel = schedule.levels().get(i);
      double h = StepInterval.of(schedule, i).computePaperTimeStep();
      if (1
              + h
                  * (1
                      - 2
                          * Math.pow(
                              sourceLevel.computeStandardDeviation() / sourceLevel.sigma(), 2))
          < -1) {
        logWarning(
            "euler-maruyama's step from timestep %s is too long to be stable: use more steps, or ddim"
                .formatted(NoiseScale.formatNumber(sourceLevel.time())));
        return;
      }
    }
  }

  private static boolean exceedsTolerance(Level actual, Level expected) {
    return exceedsTolerance(actual.time(), expected.time())
        || exceedsTolerance(actual.alpha(), expected.alpha())
        || exceedsTolerance(actual.sigma(), expected.sigma());
  }

  private static boolean exceedsTolerance(double actual, double expected) {
    return !(Math.abs(actual - expected) <= LEVEL_TOLERANCE * Math.abs(expected));
  }

  private static void logWarning(String message) {
    System.getLogger(Sampler.class.getName()).log(Logger.Level.WARNING, message);
  }
}
