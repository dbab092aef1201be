package adastep.cli.compare;

import adastep.model.ScoreModel;
import adastep.schedule.Spacing;
import adastep.schedule.internal.AlignYourSteps;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.util.Locale;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** The timestep rules of other samplers that {@link Spacing} lacks, or names differently. */
enum StockSpacing {
  /** The timesteps of the model's scheduler, and by default its solver. */
  DEFAULT,
  /** Uniform in the logarithm of sigma over alpha, which is {@link Spacing#LOGSNR}. */
  EXPONENTIAL,
  /** Align Your Steps (Sabour et al., 2024), as optimized for Stable Diffusion 1.5. */
  AYS,
  /** Align Your Steps, as optimized for SDXL. */
  AYS_SDXL;

  /** Returns the schedule. A null {@code solver} is the scheduler's for DEFAULT, else ddim. */
  Schedule createSchedule(ScoreModel model, @Nullable Solver solver, int steps) {
    Solver effectiveSolver = Objects.requireNonNullElse(solver, Solver.DDIM);
    return switch (this) {
      case DEFAULT ->
          solver == null
              ? Schedule.of(model, steps)
              : Schedule.ofDefaultLevels(model, solver, steps);
      case EXPONENTIAL -> Schedule.of(model, effectiveSolver, Spacing.LOGSNR, steps);
      case AYS, AYS_SDXL ->
          Schedule.of(
              model,
              effectiveSolver,
              (this == AYS ? AlignYourSteps.AYS : AlignYourSteps.AYS_SDXL)
                  .computeTimesteps(model.spec().scale(), steps));
    };
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }
}
