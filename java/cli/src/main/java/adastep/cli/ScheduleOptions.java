package adastep.cli;

import adastep.BadInputException;
import adastep.job.TimestepParser;
import adastep.model.ScoreModel;
import adastep.schedule.Spacing;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.Solver;
import java.nio.file.Path;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags that select a schedule and a solver. */
public final class ScheduleOptions {
  private static final int DEFAULT_STEP_COUNT = 10;

  @Option(
      names = "--schedule",
      paramLabel = "FILE",
      description = "A schedule file from `adastep tune`.")
  private @Nullable Path scheduleFile;

  @Option(
      names = "--timesteps",
      paramLabel = "LIST",
      description = "Timesteps such as 800,450,5, or a file that lists them.")
  private @Nullable String timestepsText;

  @Option(
      names = "--steps",
      paramLabel = "N",
      description =
          "Model calls per sample, at the timesteps of the model's scheduler. Default: 10.")
  private @Nullable Integer requestedStepCount;

  @Option(
      names = "--spacing",
      paramLabel = "S",
      description =
          "For --steps: ${COMPLETION-CANDIDATES}. Default: that of the model's scheduler.")
  private @Nullable Spacing spacing;

  @Option(
      names = "--solver",
      paramLabel = "S",
      description =
          "${COMPLETION-CANDIDATES}. Default: the schedule file's; with only --steps, that of the model's scheduler; otherwise ddim.")
  private @Nullable Solver solver;

  @Option(
      names = "--eta",
      paramLabel = "E",
      description = "The scale of ddim's added noise. Default: the schedule file's, or 0.")
  private @Nullable Double eta;

  // Each file is read once, because it may be a pipe.
  private @Nullable Schedule storedSchedule;
  private double @Nullable [] timesteps;

  /** Returns the schedule in {@code --schedule}, or null if the flag is not set. */
  @Nullable Schedule readScheduleFile() {
    if (storedSchedule == null && scheduleFile != null) {
      storedSchedule = ScheduleFile.read(scheduleFile);
    }
    return storedSchedule;
  }

  /** Returns the step count of {@code --timesteps} or {@code --steps}. */
  int getStepCount() {
    return timestepsText != null
        ? readTimesteps(timestepsText).length
        : Objects.requireNonNullElse(requestedStepCount, DEFAULT_STEP_COUNT);
  }

  public Schedule resolveSchedule(ScoreModel model) {
    if (Stream.of(
                scheduleFile,
                timestepsText,
                requestedStepCount != null ? requestedStepCount : spacing)
            .filter(Objects::nonNull)
            .count()
        > 1) {
      throw new BadInputException(
          "pass only one of --schedule, --timesteps and --steps [--spacing]");
    }
    Schedule schedule =
        Objects.requireNonNullElseGet(readScheduleFile(), () -> createSchedule(model));
    if (solver != null && solver != schedule.solver()) {
      // Euler-Maruyama (Eq. 4) clips only with --clip on, even if the schedule file clips.
      schedule = schedule.withSolver(solver);
      schedule = solver == Solver.EULER_MARUYAMA ? schedule.withClip(model, false) : schedule;
    }
    return eta == null ? schedule : schedule.withEta(eta);
  }

  private double[] readTimesteps(String text) {
    if (timesteps == null) {
      timesteps = TimestepParser.parseTimesteps(text);
    }
    return timesteps;
  }

  private Schedule createSchedule(ScoreModel model) {
    int stepCount = getStepCount();
    Solver defaultSolver = model.spec().isConsistencyModel() ? Solver.CONSISTENCY : Solver.DDIM;
    Solver effectiveSolver = solver == null ? defaultSolver : solver;
    if (timestepsText != null) {
      return Schedule.of(model, effectiveSolver, readTimesteps(timestepsText));
    }
    if (spacing != null) {
      return Schedule.of(model, effectiveSolver, spacing, stepCount);
    }
    // --eta selects ddim, the only solver with that parameter.
    return solver == null && eta == null
        ? Schedule.of(model, stepCount)
        : Schedule.ofDefaultLevels(model, solver == null ? Solver.DDIM : solver, stepCount);
  }
}
