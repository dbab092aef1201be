package adastep.solver.internal;

import adastep.model.Level;
import adastep.model.SchedulerSpec;
import adastep.model.ScoreModel;
import adastep.schedule.Spacing;
import adastep.schedule.internal.SchedulerLevels;
import adastep.solver.InitialState;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.lang.System.Logger;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Builds the schedule that a checkpoint's scheduler config defines. */
public final class DefaultSchedule {
  private DefaultSchedule() {}

  /**
   * Returns a schedule of {@code steps} steps. A non-null {@code solver} overrides the scheduler's
   * solver.
   */
  public static Schedule createSchedule(ScoreModel model, @Nullable Solver solver, int steps) {
    SchedulerSpec scheduler = model.spec().scheduler();
    if (scheduler == null) {
      return Schedule.of(
          model,
          Objects.requireNonNullElse(solver, Solver.DDIM),
          Spacing.computeDefaultTimesteps(model.spec(), steps));
    }
    SchedulerLevels schedulerLevels = new SchedulerLevels(model.spec(), scheduler, steps);
    List<Level> levels = schedulerLevels.computeLevels();
    Schedule schedule =
        Schedule.ofLevels(model, solver == null ? Solver.parse(scheduler.solver()) : solver, levels)
            .withFinalLevel(schedulerLevels.computeFinalLevel(levels.getLast()))
            .withInitialState(
                schedulerLevels.startsFromSigma() ? InitialState.SIGMA_NOISE : InitialState.NOISE);
    if (solver != null) {
      return schedule;
    }
    if (!scheduler.ignoredOptions().isEmpty()) {
      System.getLogger(Sampler.class.getName())
          .log(
              Logger.Level.WARNING,
              "the solver variant selected by %s in the scheduler config is not implemented: running %s"
                  .formatted(String.join(", ", scheduler.ignoredOptions()), schedule.solver()));
    }
    return schedule.withEta(scheduler.eta());
  }
}
