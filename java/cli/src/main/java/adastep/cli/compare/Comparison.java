package adastep.cli.compare;

import adastep.BadInputException;
import adastep.Progress;
import adastep.data.Pictures;
import adastep.features.FeatureExtraction;
import adastep.features.FeatureNetwork;
import adastep.internal.Checks;
import adastep.io.AtomicFile;
import adastep.io.FileErrors;
import adastep.io.ResultCache;
import adastep.model.Autoencoder;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.quality.FeatureStatistics;
import adastep.quality.Measurement;
import adastep.quality.StatisticsAccumulator;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.Solver;
import adastep.tune.DataFeatures;
import adastep.tune.internal.FloatVectors;
import com.google.gson.Gson;
import com.google.gson.JsonParseException;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Samples schedules on the same seeds, and computes each one's distance from a many-step reference
 * and, given a target, its FID and KID. Samples are streamed to the metrics, not stored. A latent
 * model's distance is between latents; its features and pictures are of decoded images.
 */
public final class Comparison {

  private static final String REFERENCE_NAME = "reference";

  /** The paper's Figure 4 uses a 3x3 grid. */
  private static final int GRID_SIDE_LENGTH = 3;

  /** Decoded images are large and slow to produce, so only one row of them is shown. */
  private static final int DECODED_IMAGE_COUNT = 4;

  /** The sample limit of the distance metric, whose reference samples are stored in memory. */
  private static final int MAX_PAIRED_SAMPLES = 256;

  private static final int MAX_PAIRED_FLOATS = 1 << 24;
  private static final int MAX_REPEATS = 100;

  /**
   * The sampling settings for every schedule.
   *
   * @param imageCount the images per repeat
   * @param seed the seed of repeat 0; repeat i uses {@code seed + i}
   * @param batchSize the batch size, or null for an automatic size
   * @param clip whether to clip, or null for each schedule's setting
   */
  public record Plan(
      long imageCount,
      int repeatCount,
      long seed,
      @Nullable Integer batchSize,
      @Nullable Boolean clip) {
    public Plan {
      Checks.requireAtLeastOne("--count", imageCount);
      if (batchSize != null) {
        Checks.requireAtLeastOne("--batch", batchSize);
      }
      if (repeatCount < 1 || repeatCount > MAX_REPEATS) {
        throw new BadInputException(
            "--repeats must be in [1, " + MAX_REPEATS + "]; got " + repeatCount);
      }
    }

    Schedule applyClip(Schedule schedule, ScoreModel model) {
      return clip == null ? schedule : schedule.withClip(model, clip);
    }
  }

  /** The feature statistics of the target data, and the network that extracts features. */
  public record Target(FeatureNetwork network, FeatureStatistics dataStatistics) {
    public Target {
      dataStatistics.requireComparable(network.getSpace(), network.getFeatureCount());
    }

    /** Returns a string that identifies this target in cache keys. */
    String computeCacheKey() {
      return network.getCacheKey() + Arrays.toString(dataStatistics.mean);
    }

    /** Converts this target for a tuner of {@code model}, whose latents are decoded first. */
    public DataFeatures toDataFeatures(ScoreModel model) {
      Optional<Autoencoder> decoder = model.getAutoencoder();
      Shape shape = decoder.map(Autoencoder::getImageShape).orElse(model.spec().shape());
      return new DataFeatures(
          samples -> {
            float[] values = FloatVectors.concatenateVectors(samples);
            FloatBuffer concatenatedSamples =
                FloatBuffer.wrap(decoder.isPresent() ? decoder.get().decode(values) : values);
            List<float[]> features = new ArrayList<>();
            network.extractFeatures(shape, samples.size(), concatenatedSamples, features::add);
            return features;
          },
          dataStatistics.mean.clone());
    }
  }

  /**
   * One schedule's results. With several repeats, the standard errors of {@code fid} and {@code
   * kid} are computed across repeats.
   *
   * @param distance the root mean square difference from the reference sample of the same noise
   * @param grid a PNG file of the first samples, or null if they are not images
   */
  public record Row(
      String name,
      Schedule schedule,
      Measurement distance,
      @Nullable Measurement fid,
      @Nullable Measurement kid,
      @Nullable Path grid) {}

  /** The cached result of one schedule on one seed. The component names are JSON keys. */
  private record Run(List<Double> distances, @Nullable Double fid, @Nullable Measurement kid) {}

  private final ScoreModel model;
  private final ResultCache cache;
  private final Plan plan;
  private final Schedule referenceSchedule;
  private final Progress progress;
  private final Shape shape;
  private final @Nullable Autoencoder autoencoder;
  private final Shape imageShape;
  private @Nullable Target target;
  private long completedImageCount;
  private long totalImageCount;

  /** The reference samples of the current seed, or empty until they are computed. */
  private float[] referenceSamples = {};

  /**
   * Creates a comparison whose reference is {@code referenceStepCount} steps of {@code unipc} with
   * quadratic spacing. No tuner uses that schedule as its objective. {@code model} must output
   * latents, if it has any.
   */
  public Comparison(
      ScoreModel model, ResultCache cache, Plan plan, int referenceStepCount, Progress progress) {
    this.model = model;
    this.cache = cache;
    this.plan = plan;
    this.referenceSchedule =
        plan.applyClip(
            Schedule.of(model, Solver.UNIPC, Spacing.QUADRATIC, referenceStepCount), model);
    this.progress = progress;
    this.shape = model.spec().shape();
    this.autoencoder = model.getAutoencoder().orElse(null);
    this.imageShape = autoencoder == null ? shape : autoencoder.getImageShape();
  }

  /** Enables FID and KID against {@code target}. */
  public void setTarget(Target target) {
    this.target = target;
  }

  /** Returns the number of samples per repeat in the distance metric. */
  public int getPairedSampleCount() {
    return (int)
        Math.min(
            plan.imageCount,
            Math.clamp(MAX_PAIRED_FLOATS / shape.elements(), 1, MAX_PAIRED_SAMPLES));
  }

  /** Returns the number of samples in each {@link Row#grid}. */
  public int getGridSampleCount() {
    return Math.min(
        getPairedSampleCount(),
        autoencoder == null ? GRID_SIDE_LENGTH * GRID_SIDE_LENGTH : DECODED_IMAGE_COUNT);
  }

  /** Returns one row per entry, followed by the reference's row. Cached runs are reused. */
  public List<Row> compareSchedules(List<ScheduleResolver.Entry> entries) {
    List<Schedule> schedules =
        new ArrayList<>(entries.stream().map(entry -> entry.scheduleSupplier().get()).toList());
    schedules.add(referenceSchedule);
    completedImageCount = 0;
    totalImageCount = getSampleCount() * schedules.size() * plan.repeatCount;
    Run[][] runs = new Run[schedules.size()][plan.repeatCount];
    for (int repeatIndex = 0; repeatIndex < plan.repeatCount; repeatIndex++) {
      long seed = plan.seed + repeatIndex;
      referenceSamples = new float[0];
      // The reference runs first, so that the other runs reuse its samples.
      runs[entries.size()][repeatIndex] = readOrMeasureRun(referenceSchedule, seed);
      for (int i = 0; i < entries.size(); i++) {
        runs[i][repeatIndex] = readOrMeasureRun(schedules.get(i), seed);
      }
    }
    return IntStream.range(0, runs.length)
        .mapToObj(i ->
            createRow(
                i < entries.size() ? entries.get(i).name() : REFERENCE_NAME,
                schedules.get(i),
                List.of(runs[i])))
        .toList();
  }

  /** Returns the samples per repeat. Without a target, only the paired samples are needed. */
  private long getSampleCount() {
    return target == null ? getPairedSampleCount() : plan.imageCount;
  }

  private Row createRow(String name, Schedule schedule, List<Run> runs) {
    double[] distances =
        runs.stream().flatMap(run -> run.distances.stream()).mapToDouble(x -> x).toArray();
    double[] fids =
        runs.stream().map(Run::fid).filter(Objects::nonNull).mapToDouble(x -> x).toArray();
    double[] kids =
        runs.stream()
            .map(Run::kid)
            .filter(Objects::nonNull)
            .mapToDouble(Measurement::mean)
            .toArray();
    return new Row(
        name,
        schedule,
        Measurement.of(distances),
        fids.length == 0 ? null : Measurement.of(fids),
        kids.length < 2 ? runs.getFirst().kid : Measurement.of(kids),
        imageShape.isImage() ? resolveCacheFile(schedule, plan.seed, ".png") : null);
  }

  private Path resolveCacheFile(Schedule schedule, long seed, String extension) {
    String targetKey = target == null ? "" : target.computeCacheKey();
    return cache.resolveFile(
        "run",
        extension,
        ScheduleFile.toJson(schedule),
        ScheduleFile.toJson(referenceSchedule),
        seed,
        getSampleCount(),
        targetKey);
  }

  private Run readOrMeasureRun(Schedule schedule, long seed) {
    Run run =
        ResultCache.readOrCompute(
            resolveCacheFile(schedule, seed, ".json"),
            () -> measureRun(schedule, seed),
            (file, result) -> AtomicFile.write(file, new Gson().toJson(result)),
            Comparison::readRun);
    completedImageCount += getSampleCount();
    progress.reportProgress("Comparing", completedImageCount, totalImageCount);
    return run;
  }

  private Run measureRun(Schedule schedule, long seed) {
    Target featureTarget = target;
    FeatureStatistics statistics = null;
    FloatBuffer pairedSamples = FloatBuffer.allocate(getPairedSampleCount() * shape.elements());
    try (Sampler sampler = createSampler(schedule);
        StatisticsAccumulator accumulator =
            featureTarget == null ? null : StatisticsAccumulator.of(featureTarget.network)) {
      FeatureExtraction extraction =
          featureTarget == null || accumulator == null
              ? null
              : featureTarget.network.startExtraction(accumulator);
      sampler.sample(
          seed,
          0,
          getSampleCount(),
          (firstIndex, sampleCount, samples) -> {
            pairedSamples.put(
                samples
                    .slice()
                    .limit(Math.min(pairedSamples.remaining(), sampleCount * shape.elements())));
            if (extraction != null) {
              extraction.addSamples(imageShape, sampleCount, decodeBatch(sampleCount, samples));
            }
            progress.reportProgress(
                "Comparing", completedImageCount + firstIndex + sampleCount, totalImageCount);
          });
      if (extraction != null && accumulator != null) {
        extraction.finish();
        statistics = accumulator.computeStatistics();
      }
    }
    if (schedule.equals(referenceSchedule)) {
      storeReferenceSamples(pairedSamples.array(), seed);
    }
    if (imageShape.isImage() && seed == plan.seed) {
      writeGrid(resolveCacheFile(schedule, seed, ".png"), pairedSamples.array());
    }
    List<Double> distances = computeDistances(pairedSamples.array(), seed);
    return featureTarget == null || statistics == null
        ? new Run(distances, null, null)
        : new Run(
            distances,
            featureTarget.dataStatistics.computeFid(statistics),
            statistics.computeKid(featureTarget.dataStatistics).orElse(null));
  }

  private FloatBuffer decodeBatch(int sampleCount, FloatBuffer samples) {
    if (autoencoder == null) {
      return samples;
    }
    float[] latents = new float[sampleCount * shape.elements()];
    samples.get(samples.position(), latents);
    return FloatBuffer.wrap(autoencoder.decode(latents));
  }

  private void writeGrid(Path file, float[] samples) {
    float[] gridSamples = Arrays.copyOf(samples, getGridSampleCount() * shape.elements());
    byte[] pngBytes =
        Pictures.png(
            autoencoder == null
                ? Pictures.toGrid(shape, gridSamples, GRID_SIDE_LENGTH)
                : Pictures.toGrid(
                    imageShape, autoencoder.decode(gridSamples), getGridSampleCount()));
    AtomicFile.write(file, out -> out.write(pngBytes));
  }

  private List<Double> computeDistances(float[] samples, long seed) {
    if (referenceSamples.length == 0) {
      cache
          .readFloats(getReferenceFileName(seed), samples.length)
          .ifPresentOrElse(
              values -> referenceSamples = values,
              () -> storeReferenceSamples(sampleReference(seed), seed));
    }
    return FloatVectors.computeRmsDistances(samples, referenceSamples, getPairedSampleCount())
        .boxed()
        .toList();
  }

  private float[] sampleReference(long seed) {
    try (Sampler sampler = createSampler(referenceSchedule)) {
      return sampler.sample(seed, 0, getPairedSampleCount());
    }
  }

  /** Caches {@code samples}, so that a resumed or extended comparison need not sample them. */
  private void storeReferenceSamples(float[] samples, long seed) {
    referenceSamples = samples;
    cache.writeFloats(getReferenceFileName(seed), samples);
  }

  private String getReferenceFileName(long seed) {
    return resolveCacheFile(referenceSchedule, seed, ".f32").getFileName().toString();
  }

  private Sampler createSampler(Schedule schedule) {
    Integer batchSize = plan.batchSize;
    return batchSize == null
        ? Sampler.forCount(model, schedule, getSampleCount())
        : Sampler.of(model, schedule, (int) Math.min(batchSize, getSampleCount()));
  }

  private static Run readRun(Path file) {
    try {
      Run run = new Gson().fromJson(Files.readString(file), Run.class);
      if (run != null
          && run.distances != null
          && !run.distances.isEmpty()
          && !run.distances.contains(null)) {
        return run;
      }
      throw new JsonParseException("field \"distances\" is missing, empty or contains null");
    } catch (JsonParseException e) {
      throw new BadInputException(file + " is corrupt: delete it to recompute that run", e);
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(file, e);
    }
  }
}
