package adastep.cli;

import adastep.BadInputException;
import adastep.api.Model;
import adastep.cli.compare.Comparison;
import adastep.cli.compare.Comparison.Plan;
import adastep.cli.compare.Comparison.Target;
import adastep.cli.compare.PaperTable;
import adastep.cli.compare.ScheduleResolver;
import adastep.cli.compare.ScheduleSpec;
import adastep.cli.compare.SolverName;
import adastep.features.FeatureKind;
import adastep.io.AtomicFile;
import adastep.io.ResultCache;
import adastep.job.LossProfileFile;
import adastep.model.NoiseScale;
import adastep.quality.StatisticsAccumulator;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(
    description =
        "Compares schedules and solvers on the same seeds: by distance from a many-step run, and with --data by FID and KID.")
final class CompareCommand implements Runnable {
  private static final int MIN_REFERENCE_STEPS = 64;

  private record Defaults(
      List<String> schedules, List<Integer> stepCounts, long imageCount, FeatureKind featureKind) {
    static final Defaults STANDARD =
        new Defaults(
            List.of("leading", "trailing", "quadratic", "gc", "auto"),
            List.of(5, 10, 20),
            256,
            FeatureKind.INCEPTION);
    // One decoded image takes seconds on a CPU, and the paper's bound needs hundreds of samples.
    static final Defaults LATENT =
        new Defaults(
            List.of("default", "trailing:unipc", "karras:dpmpp-2m", "ays:dpmpp-2m", "auto"),
            List.of(5, 10),
            16,
            FeatureKind.INCEPTION);
    static final Defaults PAPER =
        new Defaults(
            ScheduleSpec.listPaperSpecs(),
            PaperTable.STEP_COUNTS,
            50_000,
            FeatureKind.INCEPTION_TORCHVISION);
  }

  @Mixin private final ModelOptions modelOptions = new ModelOptions();

  @Option(
      names = "--schedules",
      paramLabel = "S",
      split = ",",
      description =
          "Spacings, solvers, methods and .json files, such as default, euler, ays:dpmpp-2m, karras:unipc, gc:early-stopping:3 or auto:features. Default: leading,trailing,quadratic,gc,auto, or for a latent model default,trailing:unipc,karras:dpmpp-2m,ays:dpmpp-2m,auto.")
  private @Nullable List<String> requestedSchedules;

  @Option(
      names = "--solvers",
      paramLabel = "S",
      split = ",",
      description =
          "Solvers for each schedule that specifies none. Default: ddim, or the tuner's selection.")
  private List<String> solverNames = List.of();

  @Option(
      names = "--steps",
      paramLabel = "N",
      split = ",",
      description = "Default: 5,10,20, or 5,10 for a latent model.")
  private @Nullable List<Integer> requestedStepCounts;

  @Option(
      names = "--count",
      paramLabel = "N",
      description =
          "Images per schedule and repeat. Default: 256, which is also the maximum without --data, or 16 for a latent model without --data.")
  private @Nullable Long requestedImageCount;

  @Option(
      names = "--repeats",
      paramLabel = "R",
      description = "Runs on consecutive seeds, to estimate FID's standard error. Default: 1.")
  private int repeatCount = 1;

  @Option(names = "--seed", paramLabel = "S", description = "Default: 0.")
  private long seed;

  @Option(
      names = "--batch",
      paramLabel = "B",
      description = "Batch size. Default: the suggested size for the model and device.")
  private @Nullable Integer batchSize;

  @Option(
      names = "--reference-steps",
      paramLabel = "N",
      description = "Default: twice the largest compared step count, and at least 64.")
  private @Nullable Integer requestedReferenceSteps;

  @Option(
      names = "--paper",
      description =
          "Use the settings of the paper's Table 1 and Figure 4 as defaults: schedules, steps, clipping, 50,000 images and feature network. Prints the paper's values beside the results.")
  private boolean usePaperDefaults;

  @Mixin private final DataOptions dataOptions = new DataOptions();

  @Option(
      names = "--data-count",
      paramLabel = "N",
      description = "Maximum number of --data images for FID. Default: all.")
  private long maxDataCount = Long.MAX_VALUE;

  @Option(
      names = "--profile",
      paramLabel = "loss.csv",
      description =
          "The loss for ga, gc and exact. Default: measured on --data, or on the model's samples.")
  private @Nullable Path profileFile;

  @Mixin private final FeatureOptions featureOptions = new FeatureOptions();

  @Option(
      names = "--out",
      paramLabel = "DIRECTORY",
      description = "Default: comparison. Results cached in this directory are reused.")
  private Path outputDirectory = Path.of("comparison");

  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    Defaults defaults = usePaperDefaults ? Defaults.PAPER : Defaults.STANDARD;
    List<ScheduleSpec> scheduleSpecs = parseSchedules(defaults);
    long imageCount = Objects.requireNonNullElse(requestedImageCount, defaults.imageCount);
    Path dataPath = dataOptions.getDataPath();
    validateDataFlags(imageCount, dataPath);
    boolean needsLoss = scheduleSpecs.stream().anyMatch(ScheduleSpec::requiresLossProfile);
    if (profileFile != null && !needsLoss) {
      throw new BadInputException("--profile requires ga, gc or exact in --schedules");
    }
    modelOptions.requireNoiseStart("compare");
    boolean lossFromData = needsLoss && profileFile == null && !dataOptions.isStatisticsFile();
    if (!lossFromData) {
      dataOptions.validateForFeaturesOnly();
    }
    Path tableFile = outputDirectory.resolve("results.csv");
    Path pageFile = outputDirectory.resolve("index.html");
    OutputKind.COMPARISON_TABLE.requireReplaceable(tableFile, "choose another --out");
    OutputKind.COMPARISON_PAGE.requireReplaceable(pageFile, "choose another --out");
    try (console;
        modelOptions) {
      Model model = modelOptions.openModel(console).withLatentOutput();
      if (model.getAutoencoder().isPresent() && !usePaperDefaults && profileFile == null) {
        defaults = Defaults.LATENT;
        scheduleSpecs = parseSchedules(defaults);
        imageCount =
            requestedImageCount == null && dataPath == null ? defaults.imageCount : imageCount;
      }
      List<Integer> stepCounts =
          Objects.requireNonNullElse(requestedStepCounts, defaults.stepCounts).stream()
              .distinct()
              .sorted()
              .toList();
      Boolean clip =
          (usePaperDefaults && modelOptions.getClip() == null)
              ? Boolean.TRUE
              : modelOptions.getClip();
      Plan plan = new Plan(imageCount, repeatCount, seed, batchSize, clip);
      ResultCache cache = new ResultCache(outputDirectory.resolve("work"), computeCacheKey(model));
      AtomicFile.checkWritable(tableFile);
      AtomicFile.checkWritable(pageFile);

      ScheduleResolver resolver = new ScheduleResolver(model, cache, plan, console);
      Optional.ofNullable(profileFile)
          .map(LossProfileFile::read)
          .ifPresent(resolver::setLossProfile);
      // The loss of a latent model is measured on its own latents.
      if (lossFromData && model.getAutoencoder().isEmpty()) {
        dataOptions.openSource(model, modelOptions).ifPresent(resolver::setLossData);
      }
      DataTarget dataTarget = new DataTarget(modelOptions, dataOptions, featureOptions, console);
      if (dataPath != null) {
        resolver.setTarget(dataTarget);
      }
      List<ScheduleResolver.Entry> entries = resolver.resolveEntries(scheduleSpecs, stepCounts);
      Comparison comparison =
          new Comparison(model, cache, plan, resolveReferenceSteps(model, entries), console);
      modelOptions.printSelectedDevice(console);
      Target target =
          dataPath == null
              ? null
              : dataTarget.computeTarget(model, maxDataCount, defaults.featureKind, cache);
      if (target != null) {
        comparison.setTarget(target);
        DataStatistics.createBiasWarning(imageCount, target.network().getFeatureCount())
            .ifPresent(console::printMessage);
      }
      CompareReport report =
          new CompareReport(
              modelOptions.getModelName(),
              plan,
              comparison.getPairedSampleCount(),
              target,
              comparison.compareSchedules(entries),
              model,
              usePaperDefaults);
      List<String> captions =
          LongStream.range(0, comparison.getGridSampleCount())
              .mapToObj(index -> modelOptions.describeSample(model, index))
              .toList();
      AtomicFile.write(tableFile, report::writeCsv);
      AtomicFile.write(pageFile, new ComparePage(report, captions).toHtml(outputDirectory));
      console.printResult(
          report.toText() + "\nWrote " + tableFile + " and " + pageFile, report.toJsonFields());
    }
  }

  private List<ScheduleSpec> parseSchedules(Defaults defaults) {
    List<SolverName> solvers = solverNames.stream().map(SolverName::parse).toList();
    return Objects.requireNonNullElse(requestedSchedules, defaults.schedules).stream()
        .flatMap(text -> ScheduleSpec.parse(text, solvers).stream())
        .distinct()
        .toList();
  }

  /** Returns the settings that are part of every cache key. */
  private String computeCacheKey(Model model) {
    // The probe output depends on every weight except the embeddings of the other classes.
    String weightsChecksum =
        model.getClassCount() > 0 ? modelOptions.getIdentity().computeChecksum().orElse("") : "";
    return String.join(
        " ",
        Main.getVersionNumber(),
        model.fingerprint(),
        Integer.toString(Arrays.hashCode(ModelIdentity.computeProbeOutput(model))),
        model.spec().sampling().toString(),
        model.getPrecision().toString(),
        modelOptions.getLabel()
            + weightsChecksum
            + model.computeConditionHash()
            + model.getAutoencoder().map(decoder -> " " + decoder.getImageShape()).orElse(""));
  }

  private void validateDataFlags(long imageCount, @Nullable Path dataPath) {
    if (dataPath != null) {
      StatisticsAccumulator.requireMinimumCount(imageCount, "--count");
      StatisticsAccumulator.requireMinimumCount(maxDataCount, "--data-count");
      if (maxDataCount != Long.MAX_VALUE && dataOptions.isStatisticsFile()) {
        throw new BadInputException(
            "--data-count applies to images, but " + dataPath + " contains statistics");
      }
      PathConflicts.requireOutputOutsideInput(outputDirectory, dataPath);
    } else if (featureOptions.hasAnyFlag() || maxDataCount != Long.MAX_VALUE) {
      throw new BadInputException(
          "--features, --weights, --feature-size and --data-count require --data: pass images, or statistics from `adastep fid --save`");
    }
  }

  private int resolveReferenceSteps(Model model, List<ScheduleResolver.Entry> entries) {
    int maxSteps = entries.stream().mapToInt(ScheduleResolver.Entry::steps).max().orElse(0);
    if (requestedReferenceSteps != null && requestedReferenceSteps < maxSteps) {
      throw new BadInputException(
          "--reference-steps must be at least the largest compared step count, %s; got %s"
              .formatted(maxSteps, requestedReferenceSteps));
    } else if (requestedReferenceSteps != null) {
      return requestedReferenceSteps;
    }
    int defaultSteps = Math.max(MIN_REFERENCE_STEPS, 2 * maxSteps);
    NoiseScale scale = model.spec().scale();
    return scale.isDiscrete() ? (int) Math.min(defaultSteps, scale.getMaxTimestep()) : defaultSteps;
  }
}
