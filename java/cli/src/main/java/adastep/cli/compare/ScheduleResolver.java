package adastep.cli.compare;

import adastep.BadInputException;
import adastep.Progress;
import adastep.backend.BatchSize;
import adastep.cli.compare.Comparison.Target;
import adastep.cli.compare.ScheduleSpec.Fixed;
import adastep.cli.compare.ScheduleSpec.FromFile;
import adastep.cli.compare.ScheduleSpec.Tuned;
import adastep.data.SampleSource;
import adastep.io.ResultCache;
import adastep.job.LossProfileFile;
import adastep.model.ScoreModel;
import adastep.schedule.LossProfile;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.internal.StepTable;
import adastep.tune.LossProfiler;
import adastep.tune.LossProfiler.Sums;
import adastep.tune.Tuner;
import adastep.tune.internal.ProfileKnots;
import adastep.tune.internal.Teacher;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Resolves {@link ScheduleSpec}s to schedules, and caches the tuned ones. */
public final class ScheduleResolver {
  /** The image count of the paper's loss measurement. */
  private static final int MAX_LOSS_IMAGES = 1000;

  private static final int MAX_GENERATED_FLOATS = 1 << 25;

  /**
   * Part of a tuned schedule's cache key. Change it with the tuner's objective, optimizer or
   * default budget.
   */
  private static final String OBJECTIVE_VERSION = "objective 5";

  /** A schedule to compare. {@code scheduleSupplier} runs the tuner on a cache miss. */
  public record Entry(String name, int steps, Supplier<Schedule> scheduleSupplier) {}

  private final ScoreModel model;
  private final ResultCache cache;
  private final Comparison.Plan plan;
  private final Progress progress;
  private @Nullable SampleSource lossDataSource;
  private @Nullable LossProfile cachedLossProfile;
  private @Nullable Supplier<Target> featureTargetSupplier;

  public ScheduleResolver(
      ScoreModel model, ResultCache cache, Comparison.Plan plan, Progress progress) {
    this.model = model;
    this.cache = cache;
    this.plan = plan;
    this.progress = progress;
  }

  /** Sets the loss profile for the paper's methods. */
  public void setLossProfile(LossProfile lossProfile) {
    cachedLossProfile = lossProfile;
  }

  /** Measures the loss on {@code source} instead of generated samples. */
  public void setLossData(SampleSource source) {
    lossDataSource = source;
  }

  /**
   * Sets the target of {@code :features} specs. {@code targetSupplier} is called only when such a
   * spec is tuned.
   */
  public void setTarget(Supplier<Target> targetSupplier) {
    featureTargetSupplier = targetSupplier;
  }

  /**
   * Validates each of {@code specs} at each of {@code stepCounts} without calling the model, and
   * returns the entries.
   */
  public List<Entry> resolveEntries(List<ScheduleSpec> specs, List<Integer> stepCounts) {
    List<Entry> entries = new ArrayList<>();
    for (ScheduleSpec spec : specs) {
      if (spec instanceof FromFile fileSpec) {
        Schedule schedule = ScheduleFile.read(fileSpec.file());
        Sampler.of(model, schedule, 1).close();
        entries.add(createFixedEntry(fileSpec.name(), schedule));
      }
      for (int steps : stepCounts) {
        if (spec instanceof Fixed fixedSpec) {
          entries.add(createFixedEntry(fixedSpec.name(), fixedSpec.createSchedule(model, steps)));
        } else if (spec instanceof Tuned tunedSpec) {
          Tuner tuner = createTuner(tunedSpec, steps);
          tuner.validateSettings();
          entries.add(
              new Entry(
                  tunedSpec.name(), steps, () -> readOrTuneSchedule(tunedSpec, steps, tuner)));
        }
      }
    }
    return entries;
  }

  private Entry createFixedEntry(String name, Schedule schedule) {
    Schedule clippedSchedule = plan.applyClip(schedule, model);
    StepTable.of(model.spec(), clippedSchedule);
    return new Entry(name, clippedSchedule.steps(), () -> clippedSchedule);
  }

  private Tuner createTuner(Tuned tunedSpec, int steps) {
    Tuner tuner =
        Tuner.of(model)
            .steps(steps)
            .method(tunedSpec.method())
            .bound(tunedSpec.bound())
            .seed(plan.seed());
    Optional.ofNullable(tunedSpec.solver()).ifPresent(tuner::solver);
    Optional.ofNullable(plan.clip()).ifPresent(tuner::clip);
    if (tunedSpec.towardsData()) {
      Supplier<Target> targetSupplier = featureTargetSupplier;
      if (targetSupplier == null) {
        throw new BadInputException(tunedSpec.name() + " requires --data");
      }
      tuner.towards(() -> targetSupplier.get().toDataFeatures(model));
    }
    return tuner.skipEvaluation().progress(progress);
  }

  /**
   * Reads the cached schedule or runs {@code tuner}. Only the paper's methods receive the loss
   * profile, so that the other methods match {@code adastep tune}.
   */
  private Schedule readOrTuneSchedule(Tuned tunedSpec, int steps, Tuner tuner) {
    String inputKey = "";
    if (tunedSpec.requiresLossProfile()) {
      LossProfile lossProfile = readOrMeasureLossProfile();
      tuner.profile(lossProfile);
      inputKey =
          Arrays.toString(lossProfile.getTimesteps()) + Arrays.toString(lossProfile.getLosses());
    } else if (tunedSpec.towardsData()) {
      inputKey = Objects.requireNonNull(featureTargetSupplier).get().computeCacheKey();
    }
    if (!tunedSpec.requiresLossProfile()) {
      inputKey += OBJECTIVE_VERSION;
    }
    Path cacheFile =
        cache.resolveFile(
            tunedSpec.method() + "-" + steps,
            ".json",
            tunedSpec,
            plan.seed(),
            String.valueOf(plan.clip()),
            inputKey);
    return ResultCache.readOrCompute(
        cacheFile, () -> tuner.tune().schedule(), ScheduleFile::write, ScheduleFile::read);
  }

  private LossProfile readOrMeasureLossProfile() {
    if (cachedLossProfile == null) {
      int imageCount = (int) Math.min(plan.imageCount(), MAX_LOSS_IMAGES);
      Optional<SampleSource> dataSource = Optional.ofNullable(lossDataSource);
      Path cacheFile =
          cache.resolveFile(
              "loss",
              ".csv",
              imageCount,
              plan.seed(),
              dataSource.map(source -> createProfiler(source, imageCount, 1).getChecksum()));
      cachedLossProfile =
          ResultCache.readOrCompute(
              cacheFile,
              () ->
                  measureLoss(dataSource.orElseGet(() -> generateSamples(imageCount)), imageCount),
              LossProfileFile::write,
              LossProfileFile::read);
    }
    return cachedLossProfile;
  }

  private LossProfiler createProfiler(SampleSource source, int imageCount, int batchSize) {
    return new LossProfiler(
        model,
        source,
        imageCount,
        ProfileKnots.selectTimesteps(model.spec()),
        plan.seed(),
        batchSize);
  }

  private LossProfile measureLoss(SampleSource source, int imageCount) {
    Sums initialSums = Sums.createEmpty(ProfileKnots.selectTimesteps(model.spec()).length);
    IntFunction<LossProfile> measureWithBatchSize =
        batchSize ->
            createProfiler(source, imageCount, batchSize)
                .measureLoss(initialSums, _ -> {}, progress);
    Integer fixedBatchSize = plan.batchSize();
    return ProfileKnots.interpolateProfile(
        fixedBatchSize == null
            ? BatchSize.atMost(model.suggestBatchSize(), measureWithBatchSize)
            : measureWithBatchSize.apply(fixedBatchSize),
        model.spec().scale());
  }

  private SampleSource generateSamples(int imageCount) {
    int sampleCount =
        Math.clamp(MAX_GENERATED_FLOATS / model.spec().shape().elements(), 1, imageCount);
    return SampleSource.of(
        model.spec().shape(), Teacher.generateSamples(model, sampleCount, ~plan.seed(), progress));
  }
}
