package adastep.tune.internal;

import adastep.AdastepException;
import adastep.Progress;
import adastep.model.Level;
import adastep.model.ScoreModel;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.solver.internal.StepInterval;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Many-step samples of the model, which approximate the exact solution that few-step schedules are
 * tuned to match.
 */
public final class Teacher {
  static final int DEFAULT_STEPS = 48;

  /**
   * The first held-out sample index. Held-out indices and their conditioning are never used for
   * training.
   */
  public static final long FIRST_HELD_OUT_INDEX = 1_000_000;

  /** The maximum number of traced paths, sufficient for the least-squares fit of the weights. */
  static final int MAX_PATHS = 32;

  private final ScheduleEvaluator evaluator;
  private final Schedule schedule;
  private final @Nullable TeacherCache cache;
  private final List<SamplePath> tracedPaths;
  private final ReferenceSet trainingSet;
  private final ReferenceSet heldOutSet;

  public Teacher(
      ScheduleEvaluator evaluator,
      Schedule schedule,
      @Nullable TeacherCache cache,
      int trainingSeedCount,
      int heldOutSeedCount) {
    this.evaluator = evaluator;
    this.schedule = schedule;
    this.cache = cache;
    tracedPaths = collectPaths(0, Math.min(MAX_PATHS, trainingSeedCount), true);
    List<SamplePath> trainingPaths = new ArrayList<>(tracedPaths);
    trainingPaths.addAll(
        collectPaths(tracedPaths.size(), trainingSeedCount - tracedPaths.size(), false));
    trainingSet = new ReferenceSet(0, trainingPaths.stream().map(SamplePath::sample).toList());
    heldOutSet =
        new ReferenceSet(
            FIRST_HELD_OUT_INDEX,
            collectPaths(FIRST_HELD_OUT_INDEX, heldOutSeedCount, false).stream()
                .map(SamplePath::sample)
                .toList());
  }

  /**
   * Returns {@code sampleCount} consecutive many-step samples, as a substitute for the training
   * data.
   */
  public static float[] generateSamples(
      ScoreModel model, int sampleCount, long seed, Progress progress) {
    return generateSamples(
        model, createSamplingSchedule(model), sampleCount, seed, "Sampling data", progress);
  }

  /**
   * Samples indices 0 to {@code sampleCount - 1}, and reports the model calls to {@code progress}
   * as {@code taskName}.
   */
  public static float[] generateSamples(
      ScoreModel model,
      Schedule schedule,
      int sampleCount,
      long seed,
      String taskName,
      Progress progress) {
    try (Sampler sampler = Sampler.forCount(model, schedule, sampleCount)) {
      sampler.setListener((step, preview) ->
          progress.reportProgress(
              taskName,
              preview.getFirstIndex() * schedule.steps() + (step + 1L) * preview.getSampleCount(),
              (long) sampleCount * schedule.steps()));
      return sampler.sample(seed, 0, sampleCount);
    }
  }

  /** Returns the schedule of {@link #generateSamples}. */
  public static Schedule createSamplingSchedule(ScoreModel model) {
    return TeacherSchedules.createSchedule(
        model.spec(), Schedule.of(model, Solver.DDIM, Spacing.LEADING, 1), DEFAULT_STEPS);
  }

  /**
   * Returns the model calls of this teacher with an empty cache, including one signature call per
   * seed.
   */
  public long computeMaxCalls() {
    return (schedule.steps() + 1L) * (trainingSet.size() + heldOutSet.size());
  }

  public Schedule getSchedule() {
    return schedule;
  }

  /** Returns the paths of the first training seeds. */
  List<SamplePath> getPaths() {
    return tracedPaths;
  }

  public ReferenceSet getTrainingSet() {
    return trainingSet;
  }

  ReferenceSet getHeldOutSet() {
    return heldOutSet;
  }

  /**
   * Interpolates the subsampled state of {@code path} at {@code level} from the two adjacent
   * states.
   */
  float[] interpolateState(SamplePath path, Level level) {
    int stepIndex = 0;
    while (StepInterval.of(schedule, stepIndex).to().time() > level.time()) {
      stepIndex++;
    }
    // A path is nearly linear in (alpha, sigma), so the states have the same weights as their
    // levels.
    Level upperLevel = StepInterval.of(schedule, stepIndex).from();
    Level lowerLevel = StepInterval.of(schedule, stepIndex).to();
    double[] weights = {
      computeCrossProduct(level, lowerLevel) / computeCrossProduct(upperLevel, lowerLevel),
      computeCrossProduct(upperLevel, level) / computeCrossProduct(upperLevel, lowerLevel)
    };
    return level.time() > upperLevel.time()
        ? FloatVectors.computeLinearCombination(
            new double[] {level.computeStandardDeviation() / upperLevel.computeStandardDeviation()},
            path.states().getFirst())
        : FloatVectors.computeLinearCombination(
            weights, path.states().get(stepIndex), path.states().get(stepIndex + 1));
  }

  private static double computeCrossProduct(Level left, Level right) {
    return left.alpha() * right.sigma() - left.sigma() * right.alpha();
  }

  /** Computes and caches one batch at a time, so that a failure discards at most one batch. */
  private List<SamplePath> collectPaths(long firstIndex, int sampleCount, boolean traced) {
    List<SamplePath> samplePaths = new ArrayList<>();
    while (samplePaths.size() < sampleCount) {
      long batchStart = firstIndex + samplePaths.size();
      int batchSize = Math.min(evaluator.getCapacity(), sampleCount - samplePaths.size());
      samplePaths.addAll(
          cache == null
              ? computePaths(batchStart, batchSize, traced)
              : loadOrComputePaths(cache, batchStart, batchSize, traced));
    }
    return samplePaths;
  }

  private List<SamplePath> loadOrComputePaths(
      TeacherCache pathCache, long firstIndex, int sampleCount, boolean traced) {
    Level middleLevel = schedule.levels().get(schedule.steps() / 2);
    Schedule singleStepSchedule =
        new Schedule(List.of(middleLevel), Solver.DDIM, 0, Double.POSITIVE_INFINITY, List.of(), "");
    // With a strength, the signature also depends on the image.
    if (schedule.strength().isPresent()) {
      singleStepSchedule = singleStepSchedule.withStrength(schedule.strength().getAsDouble());
    }
    List<float[]> signatures =
        evaluator.computeSamples(singleStepSchedule, firstIndex, sampleCount).stream()
            .map(ElementSubsample::of)
            .toList();
    List<SamplePath> samplePaths = new ArrayList<>();
    for (int i = 0; i < sampleCount; i++) {
      Optional<SamplePath> cachedPath =
          pathCache.loadPath(firstIndex + i, signatures.get(i), traced);
      if (cachedPath.isEmpty()) {
        break;
      }
      samplePaths.add(cachedPath.get());
    }
    for (SamplePath computedPath :
        computePaths(firstIndex + samplePaths.size(), sampleCount - samplePaths.size(), traced)) {
      pathCache.savePath(
          firstIndex + samplePaths.size(), signatures.get(samplePaths.size()), computedPath);
      samplePaths.add(computedPath);
    }
    return samplePaths;
  }

  private List<SamplePath> computePaths(long firstIndex, int sampleCount, boolean traced) {
    List<SamplePath> samplePaths =
        traced
            ? evaluator.tracePaths(schedule, firstIndex, sampleCount)
            : evaluator.computeSamples(schedule, firstIndex, sampleCount).stream()
                .map(sample -> new SamplePath(List.of(), List.of(), sample))
                .toList();
    if (!samplePaths.stream()
        .allMatch(path -> Double.isFinite(FloatVectors.computeRms(path.sample())))) {
      throw new AdastepException(
          "the model's %d-step teacher samples are not finite. If the network runs in 16 bits, use precision float32"
              .formatted(schedule.steps()));
    }
    return samplePaths;
  }
}
