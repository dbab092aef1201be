package adastep.tune;

import adastep.BadInputException;
import adastep.Progress;
import adastep.data.SampleSource;
import adastep.internal.Checks;
import adastep.model.NoiseScale;
import adastep.model.ScoreModel;
import adastep.schedule.LossProfile;
import adastep.schedule.Spacing;
import adastep.schedule.internal.Timesteps;
import adastep.solver.InitialState;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.tune.internal.ConditionSplit;
import adastep.tune.internal.ScheduleFactory;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Finds a few-step schedule for any model, using only forward passes. The result is deterministic
 * for given settings. If the model has at least 8 distinct {@link ScoreModel#getConditions
 * conditions} and they have no class labels, a quarter of them are held out from tuning, and the
 * reported errors are measured on those.
 *
 * <pre>Schedule schedule = Tuner.of(model).steps(10).tune().schedule();</pre>
 */
public final class Tuner {
  private final ScoreModel model;
  private List<Integer> stepCounts = List.of(10);
  private double tolerance;
  private Method method = Method.AUTO;
  private @Nullable Solver solver;
  private List<Solver> candidateSolvers = ScheduleFactory.DEFAULT_SOLVERS;
  private boolean requiresCleanFinalLevel;
  private double eta;
  private @Nullable Boolean clip;
  private @Nullable Double startTimestep;
  private InitialState initialState = InitialState.NOISE;
  private @Nullable Double strength;
  private boolean tunesGuidance = true;
  private @Nullable Long budget;
  private long seed;
  private @Nullable Distance distance;
  private boolean alwaysUsesFeatures;
  private @Nullable Supplier<DataFeatures> featuresSupplier;
  private BoundSettings boundSettings = BoundSettings.PAPER;
  private @Nullable SampleSource data;
  private @Nullable LossProfile profile;
  private @Nullable Path teacherDirectory;
  private boolean evaluationEnabled = true;
  private Progress progress = Progress.NONE;
  private Consumer<Schedule> onBest = _ -> {};

  private Tuner(ScoreModel model) {
    this.model = model;
  }

  /**
   * {@return a tuner with default settings}
   *
   * @param model the model to tune for, which the caller must keep open
   */
  public static Tuner of(ScoreModel model) {
    return new Tuner(model);
  }

  /**
   * Sets the number of model calls in the schedule, and clears {@link #tolerance}.
   *
   * @param stepCount the number of steps; 10 by default
   * @return this tuner
   */
  public Tuner steps(int stepCount) {
    return stepCounts(stepCount);
  }

  /**
   * Sets several step counts for {@link #tuneAll}, and clears {@link #tolerance}.
   *
   * @param counts at least one step count, in any order; duplicates are ignored
   * @return this tuner
   */
  public Tuner stepCounts(int... counts) {
    if (counts.length == 0) {
      throw new BadInputException("counts must contain at least one step count; got none");
    }
    Arrays.stream(counts).forEach(count -> Timesteps.checkStepCount(model.spec().scale(), count));
    stepCounts = Arrays.stream(counts).distinct().sorted().boxed().toList();
    tolerance = 0;
    return this;
  }

  /**
   * Searches for the minimum step count whose error is at most {@code maxError}, instead of using
   * {@link #steps}.
   *
   * @param maxError the maximum distance from the teacher; positive and finite
   * @return this tuner
   */
  public Tuner tolerance(double maxError) {
    Checks.requireFinitePositive("tolerance", maxError);
    tolerance = maxError;
    return this;
  }

  /**
   * Sets the method that selects the timesteps.
   *
   * @param tuningMethod the method; {@link Method#AUTO} by default
   * @return this tuner
   */
  public Tuner method(Method tuningMethod) {
    method = tuningMethod;
    return this;
  }

  /**
   * Fixes the solver. By default the paper's methods use {@code ddim}, and the other methods select
   * the solver by measured error.
   *
   * @param fixedSolver the solver
   * @return this tuner
   */
  public Tuner solver(Solver fixedSolver) {
    solver = fixedSolver;
    return this;
  }

  /**
   * Restricts the candidate solvers, for example to those of an export format. The result then ends
   * at the clean sample, as export formats require.
   *
   * @param solvers the solvers, which must include {@code ddim}
   * @return this tuner
   */
  public Tuner allowedSolvers(Set<Solver> solvers) {
    if (!solvers.contains(Solver.DDIM)) {
      throw new BadInputException(
          "the allowed solvers must include ddim, the baseline's solver; got " + solvers);
    }
    candidateSolvers = ScheduleFactory.DEFAULT_SOLVERS.stream().filter(solvers::contains).toList();
    requiresCleanFinalLevel = true;
    return this;
  }

  /**
   * Sets the eta of {@code ddim}. A nonzero value also fixes the solver to {@code ddim}.
   *
   * @param noiseFraction the fraction of DDPM's noise to add; 0 by default
   * @return this tuner
   */
  public Tuner eta(double noiseFraction) {
    eta = noiseFraction;
    return this;
  }

  /**
   * Overrides the model's default clipping.
   *
   * @param enabled whether predicted clean samples are clipped
   * @return this tuner
   */
  public Tuner clip(boolean enabled) {
    clip = enabled;
    return this;
  }

  /**
   * Fixes the first timestep of a schedule that starts from noise. See {@link #startFromStates}.
   *
   * @param timestep a timestep of the model's noise scale
   * @return this tuner
   */
  public Tuner start(double timestep) {
    startTimestep = timestep;
    return this;
  }

  /**
   * Tunes for {@code Stepper.from(timestep, ...)}, on model-generated states that have the
   * distribution of noised samples. The result cannot start from noise.
   *
   * @param timestep the timestep of the initial states
   * @return this tuner
   */
  public Tuner startFromStates(double timestep) {
    initialState = InitialState.NOISED_SAMPLE;
    return start(timestep);
  }

  /**
   * Tunes for image-to-image sampling, from the images of the model's conditions. It replaces
   * {@link #start}. All of the {@link #steps} are model calls.
   *
   * @param noiseFraction the first timestep as a fraction of the noise scale's range; in (0, 1]
   * @return this tuner
   */
  public Tuner strength(double noiseFraction) {
    if (!(noiseFraction > 0 && noiseFraction <= 1)) {
      throw new BadInputException("strength must be in (0, 1]; got " + noiseFraction);
    }
    strength = noiseFraction;
    NoiseScale scale = model.spec().scale();
    double timestep =
        scale.getMinTimestep() + noiseFraction * (scale.getMaxTimestep() - scale.getMinTimestep());
    return startFromStates(
        Math.min(scale.findNearestTimestep(timestep), Spacing.findMaxUsableTimestep(model.spec())));
  }

  /**
   * Keeps the model's guidance scale in every step. By default, refinement also tunes each step's
   * scale, and skips the unconditional prediction where it does not reduce the loss.
   *
   * @return this tuner
   */
  public Tuner fixedGuidance() {
    tunesGuidance = false;
    return this;
  }

  /**
   * Tunes for a sampler that starts from unit noise times the first sigma.
   *
   * @return this tuner
   */
  public Tuner startFromSigmaNoise() {
    initialState = InitialState.SIGMA_NOISE;
    return this;
  }

  /**
   * Limits the number of model calls, for all step counts together. The default depends on them,
   * and doubles with a tolerance, data features, tuned guidance, or samples of under 512 values.
   *
   * @param callBudget the maximum number of calls, counting one per sample of a batch, plus the
   *     {@linkplain adastep.model.FeatureExtractor#getRelativeCost cost} of the model's features
   * @return this tuner
   */
  public Tuner budget(long callBudget) {
    budget = callBudget;
    return this;
  }

  /**
   * Sets the seed of the tuning noise.
   *
   * @param noiseSeed the seed; 0 by default
   * @return this tuner
   */
  public Tuner seed(long noiseSeed) {
    seed = noiseSeed;
    return this;
  }

  /**
   * Replaces the distance that is reported, and minimizes it without the model's features.
   *
   * @param distanceFunction the distance between a sample and the teacher's
   * @return this tuner
   */
  public Tuner distance(Distance distanceFunction) {
    distance = distanceFunction;
    return this;
  }

  /**
   * Uses the model's features, if it has any, at every step count. By default, they are used at up
   * to 4 steps, except for clipped images at 1 or 2 steps or with mostly saturated values. {@link
   * #distance} takes precedence.
   *
   * @return this tuner
   */
  public Tuner featureLoss() {
    alwaysUsesFeatures = true;
    return this;
  }

  /**
   * Adds a stage that optimizes the last steps to match the data's mean features, and selects the
   * final candidate by feature distance. That stage keeps the distance from the teacher below the
   * baseline's. No condition is held out.
   *
   * @param supplier computes the target features; called only after the settings are validated
   * @return this tuner
   */
  public Tuner towards(Supplier<DataFeatures> supplier) {
    featuresSupplier = supplier;
    return this;
  }

  /**
   * Configures the paper's methods.
   *
   * @param settings the settings; {@link BoundSettings#PAPER} by default
   * @return this tuner
   */
  public Tuner bound(BoundSettings settings) {
    boundSettings = settings;
    return this;
  }

  /**
   * Measures the bound's loss on a data set instead of the teacher's samples.
   *
   * @param source clean samples of the model's shape
   * @return this tuner
   */
  public Tuner data(SampleSource source) {
    data = source;
    return this;
  }

  /**
   * Uses a previously measured loss in the bound.
   *
   * @param lossProfile the DAE loss of this model
   * @return this tuner
   */
  public Tuner profile(LossProfile lossProfile) {
    profile = lossProfile;
    return this;
  }

  /**
   * Caches each teacher run on disk when it finishes, and reuses matching cached runs.
   *
   * @param directory the cache directory, which is created if absent
   * @return this tuner
   */
  public Tuner teacherDirectory(Path directory) {
    teacherDirectory = directory;
    return this;
  }

  /**
   * Skips the evaluation against the teacher if the method uses only the paper's bound.
   *
   * @return this tuner
   */
  public Tuner skipEvaluation() {
    evaluationEnabled = false;
    return this;
  }

  /**
   * Sets the progress listener.
   *
   * @param listener receives the number of completed model calls, and the budget
   * @return this tuner
   */
  public Tuner progress(Progress listener) {
    progress = listener;
    return this;
  }

  /**
   * Sets the listener for intermediate results, which remain usable if tuning is interrupted.
   *
   * @param listener receives the best schedule found so far for the current step count
   * @return this tuner
   */
  public Tuner onBest(Consumer<Schedule> listener) {
    onBest = listener;
    return this;
  }

  /**
   * Validates the settings without calling the model.
   *
   * @return the maximum number of model calls that {@link #tune} will make
   * @throws BadInputException if the settings are invalid or inconsistent
   */
  public long validateSettings() {
    TuningSettings settings = createSettings();
    settings.validateSettings();
    return settings.computeTotalBudget();
  }

  /**
   * Runs the tuning on the calling thread.
   *
   * @return the schedule and its measurements
   * @throws BadInputException if the settings are invalid, or no schedule reaches the tolerance
   */
  public Tuning tune() {
    if (tolerance == 0 && stepCounts.size() > 1) {
      throw new BadInputException(
          "tune() requires one step count; got " + stepCounts + ": call tuneAll()");
    }
    return tuneAll().getFirst();
  }

  /**
   * Tunes each of the {@link #stepCounts} against one teacher. The timesteps of each result are a
   * starting point for the next count.
   *
   * @return one result per step count, in increasing order
   * @throws BadInputException if the settings are invalid, or no schedule reaches the tolerance
   */
  public List<Tuning> tuneAll() {
    validateSettings();
    return new TuningRun(createSettings(), progress, onBest).tuneStepCounts();
  }

  private TuningSettings createSettings() {
    ScheduleFactory factory =
        new ScheduleFactory(
            // The mean features of the data are over all conditions.
            featuresSupplier == null ? ConditionSplit.splitConditions(model) : model,
            candidateSolvers,
            solver == null && eta != 0 ? Solver.DDIM : solver,
            eta,
            clip,
            startTimestep,
            initialState,
            strength,
            tunesGuidance,
            requiresCleanFinalLevel);
    return new TuningSettings(
        factory,
        model,
        stepCounts,
        tolerance,
        method,
        budget,
        seed,
        distance,
        alwaysUsesFeatures,
        featuresSupplier,
        boundSettings,
        data,
        profile,
        teacherDirectory,
        evaluationEnabled);
  }
}
