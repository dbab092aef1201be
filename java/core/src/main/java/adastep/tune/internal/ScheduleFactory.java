package adastep.tune.internal;

import adastep.BadInputException;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.ScoreModel;
import adastep.schedule.Spacing;
import adastep.schedule.internal.AlignYourSteps;
import adastep.schedule.internal.Timesteps;
import adastep.solver.InitialState;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.solver.internal.StepTable;
import adastep.tune.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Creates schedules that satisfy the user's constraints. A null component is unconstrained.
 *
 * @param candidateSolvers the solvers that are evaluated if {@code solver} is null
 * @param startTimestep the first timestep
 * @param strength the image-to-image strength that {@code startTimestep} corresponds to
 * @param tunesGuidance whether a guided model's schedule may have a scale for each step
 * @param requiresCleanFinalLevel whether the result must end at {@link Level#CLEAN}
 */
public record ScheduleFactory(
    ScoreModel model,
    List<Solver> candidateSolvers,
    @Nullable Solver solver,
    double eta,
    @Nullable Boolean clip,
    @Nullable Double startTimestep,
    InitialState initialState,
    @Nullable Double strength,
    boolean tunesGuidance,
    boolean requiresCleanFinalLevel) {
  /** Ordered by expected accuracy, because a small budget evaluates only the first entries. */
  public static final List<Solver> DEFAULT_SOLVERS =
      List.of(
          Solver.IPNDM, Solver.UNIPC, Solver.DPMPP_2M, Solver.DPMPP_3M, Solver.DDIM, Solver.FITTED);

  /** The origin of the checkpoint's own schedule. */
  public static final String SCHEDULER_ORIGIN = "scheduler";

  private static final List<Spacing> PREFERRED_SPACINGS =
      List.of(Spacing.TRAILING, Spacing.QUADRATIC);

  /** Returns whether {@code origin} is the checkpoint's scheduler or a fixed spacing. */
  public static boolean isStockOrigin(String origin) {
    return origin.equals(SCHEDULER_ORIGIN)
        || Stream.of(Spacing.values(), AlignYourSteps.values())
            .flatMap(Arrays::stream)
            .anyMatch(spacing -> spacing.toString().equals(origin));
  }

  /** Returns whether the model has a guidance scale that no condition overrides, to be tuned. */
  public boolean allowsStepGuidance() {
    return tunesGuidance
        && model.supportsGuidance()
        && model.getGuidance() > 1
        && model.getConditions().stream().allMatch(condition -> condition.getGuidance().isEmpty());
  }

  /** Returns whether a solver other than {@code fitted} was specified. */
  boolean hasFixedSolver() {
    return solver != null && solver != Solver.FITTED;
  }

  /** Returns whether the fitted solver was specified, or is a candidate of {@code method}. */
  boolean allowsFitting(Method method) {
    return solver == null
        ? method == Method.AUTO && candidateSolvers.contains(Solver.FITTED)
        : solver == Solver.FITTED;
  }

  /**
   * Returns whether {@code schedule} satisfies the constraints on the first timestep, the initial
   * state, eta, the final level and the solver.
   */
  boolean allowsSchedule(Schedule schedule) {
    return matchesStartTimestep(schedule)
        && schedule.initialState() == initialState
        && schedule.eta() == eta
        && (!requiresCleanFinalLevel || schedule.finalLevel().equals(Level.CLEAN))
        && (solver == null
            ? candidateSolvers.contains(schedule.solver())
            : solver == schedule.solver());
  }

  /**
   * Returns a schedule on {@code timesteps} with the solver that the paper's methods and the
   * baseline use.
   */
  public Schedule createWithBaselineSolver(double[] timesteps) {
    return createSchedule(solver != null && hasFixedSolver() ? solver : Solver.DDIM, timesteps);
  }

  /**
   * Returns the untuned schedule: {@code leading} spacing, or {@code trailing} on a continuous
   * scale that supports it.
   */
  public ScheduleProposal createBaseline(int steps) {
    boolean useTrailing =
        !model.spec().scale().isDiscrete()
            && isRunnable(
                createWithBaselineSolver(computeTimesteps(Spacing.TRAILING, steps, startTimestep)));
    Spacing spacing = useTrailing ? Spacing.TRAILING : Spacing.LEADING;
    return new ScheduleProposal(
        spacing, createWithBaselineSolver(computeTimesteps(spacing, steps, startTimestep)));
  }

  /**
   * Returns the initial timesteps of the paper's methods: {@code leading} spacing, excluding zero
   * SNR.
   */
  public double[] computeInitialTimesteps(int steps) {
    return computeTimesteps(Spacing.LEADING, steps, startsAtZeroSnr() ? null : startTimestep);
  }

  public boolean startsAtZeroSnr() {
    return startTimestep != null && model.spec().scale().getLevel(startTimestep).alpha() == 0;
  }

  boolean matchesStartTimestep(Schedule schedule) {
    return startTimestep == null || schedule.timesteps()[0] == startTimestep;
  }

  /** Returns the number of available timesteps at or below the first timestep. */
  public int computeMaxSteps() {
    NoiseScale scale = model.spec().scale();
    double firstTimestep =
        startTimestep != null ? startTimestep : Spacing.findMaxUsableTimestep(model.spec());
    return scale.isDiscrete()
        ? (int) (firstTimestep - Timesteps.findMinUsableTimestep(scale)) + 1
        : NoiseScale.MAX_TIMESTEPS;
  }

  /** Returns one proposal on {@code timesteps} for each allowed solver that supports them. */
  List<ScheduleProposal> createForEachSolver(String origin, double[] timesteps) {
    double[] scaledTimesteps =
        startTimestep == null
            ? timesteps
            : Timesteps.scaleToStart(model.spec().scale(), timesteps, startTimestep);
    List<Solver> solvers = solver != null && hasFixedSolver() ? List.of(solver) : candidateSolvers;
    return solvers.stream()
        .filter(candidateSolver -> candidateSolver != Solver.FITTED)
        .map(candidateSolver ->
            new ScheduleProposal(origin, createSchedule(candidateSolver, scaledTimesteps)))
        .filter(proposal -> isRunnable(proposal.schedule()))
        .toList();
  }

  /** Returns every fixed spacing that applies to the model, with each allowed solver. */
  List<ScheduleProposal> createFixedSpacings(int steps) {
    List<Spacing> spacings = new ArrayList<>(PREFERRED_SPACINGS);
    spacings.addAll(List.of(Spacing.values()));
    NoiseScale scale = model.spec().scale();
    return Stream.concat(
            Arrays.stream(AlignYourSteps.values())
                .filter(spacing -> spacing.matchesScale(scale))
                .map(spacing ->
                    createForEachSolver(
                        spacing.toString(), spacing.computeTimesteps(scale, steps))),
            spacings.stream()
                .distinct()
                .map(spacing ->
                    createForEachSolver(
                        spacing.toString(), spacing.timesteps(model.spec(), steps))))
        .flatMap(List::stream)
        .toList();
  }

  /**
   * Returns the schedule of the checkpoint's scheduler, with its timesteps scaled to {@code
   * startTimestep}. It is empty if the model has no scheduler, or none for {@code steps}.
   */
  Optional<ScheduleProposal> createSchedulerProposal(int steps) {
    if (model.spec().scheduler() == null) {
      return Optional.empty();
    }
    try {
      Schedule schedule = Schedule.of(model, steps);
      if (startTimestep != null) {
        NoiseScale scale = model.spec().scale();
        schedule =
            schedule
                .withTimesteps(
                    scale, Timesteps.scaleToStart(scale, schedule.timesteps(), startTimestep))
                .withFinalLevel(Level.CLEAN)
                .withInitialState(initialState);
      }
      return Optional.of(new ScheduleProposal(SCHEDULER_ORIGIN, applySettings(schedule)))
          .filter(proposal -> isRunnable(proposal.schedule()));
    } catch (BadInputException _) {
      return Optional.empty();
    }
  }

  /** Returns the spacing and solver of {@code stockProposal} with {@code steps} steps, if valid. */
  Optional<ScheduleProposal> createWithStepCount(ScheduleProposal stockProposal, int steps) {
    if (stockProposal.origin().equals(SCHEDULER_ORIGIN)) {
      return createSchedulerProposal(steps);
    }
    return Stream.concat(Stream.of(createBaseline(steps)), createFixedSpacings(steps).stream())
        .filter(proposal ->
            proposal.origin().equals(stockProposal.origin())
                && proposal.schedule().solver() == stockProposal.schedule().solver())
        .findFirst();
  }

  /** Returns the timesteps of {@code schedule}, resampled to {@code steps}, with each solver. */
  List<ScheduleProposal> createResampled(Schedule schedule, int steps) {
    double[] timesteps = schedule.timesteps();
    double[] resampledTimesteps = new double[steps];
    for (int i = 0; i < steps; i++) {
      double position = (double) i * timesteps.length / steps;
      int index = (int) position;
      double nextTimestep =
          index + 1 < timesteps.length
              ? timesteps[index + 1]
              : model.spec().scale().getMinTimestep();
      resampledTimesteps[i] =
          timesteps[index] + (position - index) * (nextTimestep - timesteps[index]);
    }
    return createForEachSolver(
        "warm-start", Timesteps.roundToDistinct(model.spec().scale(), resampledTimesteps));
  }

  private double[] computeTimesteps(Spacing spacing, int steps, @Nullable Double firstTimestep) {
    ModelSpec spec = model.spec();
    double[] timesteps = spacing.timesteps(spec, steps);
    double effectiveFirstTimestep =
        firstTimestep != null
            ? firstTimestep
            : Math.min(timesteps[0], Spacing.findMaxUsableTimestep(spec));
    return effectiveFirstTimestep == timesteps[0]
        ? timesteps
        : Timesteps.scaleToStart(spec.scale(), timesteps, effectiveFirstTimestep);
  }

  private boolean isRunnable(Schedule schedule) {
    try {
      StepTable.of(model.spec(), schedule);
      return true;
    } catch (BadInputException _) {
      return false;
    }
  }

  private Schedule createSchedule(Solver scheduleSolver, double[] timesteps) {
    return applySettings(
        Schedule.of(model, scheduleSolver, timesteps).withEta(eta).withInitialState(initialState));
  }

  private Schedule applySettings(Schedule schedule) {
    Schedule clippedSchedule = clip == null ? schedule : schedule.withClip(model, clip);
    return (strength == null ? clippedSchedule : clippedSchedule.withStrength(strength))
        .withNetworkFingerprint(model.getNetworkFingerprint());
  }
}
