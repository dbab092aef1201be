package adastep.cli;

import adastep.BadInputException;
import adastep.Progress;
import adastep.api.Model;
import adastep.data.ImageSink;
import adastep.data.source.NoiseFile;
import adastep.io.AtomicFile;
import adastep.io.FileErrors;
import adastep.job.JobManifest;
import adastep.job.PngDirectoryJob;
import adastep.model.NoiseScale;
import adastep.model.Shape;
import adastep.solver.SamplerGroup;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.StartingNoise;
import com.google.gson.JsonParser;
import java.io.File;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.OptionalDouble;
import java.util.OptionalInt;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

@Command(description = "Samples a model, to an array, a grid or a directory of images.")
final class SampleCommand implements Runnable {
  private static final int MAX_DEFAULT_COUNT = 64;
  private static final int DEFAULT_TOTAL_PIXELS = 256 * 256;

  private enum OutputType {
    ARRAY,
    GRID,
    DIRECTORY
  }

  @Spec private CommandSpec commandSpec;

  @Mixin private final ModelOptions modelOptions = new ModelOptions();
  @Mixin private final ScheduleOptions scheduleOptions = new ScheduleOptions();

  @Option(
      names = "--count",
      paramLabel = "N",
      description =
          "Default: 64, or fewer for images larger than 32x32, but at least one per prompt.")
  private @Nullable Long requestedCount;

  @Option(
      names = "--first",
      paramLabel = "I",
      description =
          "The first image's index. The seed and the index determine an image's noise. Default: 0.")
  private long firstIndex;

  @Option(
      names = "--noise",
      paramLabel = "z.npy",
      description =
          "The initial unit noise, in the shape of the latents if there are any. It sets the count.")
  private @Nullable Path noisePath;

  @Option(
      names = "--out",
      paramLabel = "x.npy|grid.png|directory/",
      description =
          "Default: samples.png. An interrupted job resumes if the output is a directory.")
  private String outputPath = "samples.png";

  @Option(names = "--latents", description = "Write a latent model's latents to .npy, undecoded.")
  private boolean writesLatents;

  @Mixin private final JobOptions jobOptions = new JobOptions();
  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    OutputType outputType = resolveOutputType();
    if (writesLatents && outputType != OutputType.ARRAY) {
      throw new BadInputException(
          "--latents requires an --out that ends in .npy; got " + outputPath);
    }
    try (console;
        modelOptions) {
      modelOptions.checkStrength(scheduleOptions);
      modelOptions.setNoiseFile(noisePath);
      List<Model> models =
          modelOptions.openModelOnAllDevices(console).stream()
              .map(replica -> selectOutput(replica, outputType))
              .toList();
      Model model = models.getFirst();
      Shape shape = model.getOutputShape();
      Schedule schedule = modelOptions.adaptSchedule(scheduleOptions.resolveSchedule(model), model);
      NoiseFile noiseFile =
          noisePath == null ? null : NoiseFile.open(noisePath, model.spec().shape());
      long totalCount = resolveSampleCount(model.getImageShape(), noiseFile);
      models.forEach(Model::releaseTextEncoder);
      OptionalInt fixedBatchSize =
          jobOptions.findFixedBatchSize(
              () -> PngDirectoryJob.findStoredBatchSize(Path.of(outputPath)));
      int maxBatchSize =
          fixedBatchSize.orElseGet(
              () -> models.stream().mapToInt(Model::suggestBatchSize).min().orElseThrow());
      int requestedBatchSize = (int) Math.min(maxBatchSize, totalCount);
      long existingCount = 0;
      try (SamplerGroup samplerGroup =
          fixedBatchSize.isPresent()
              ? SamplerGroup.of(models, schedule, requestedBatchSize)
              : SamplerGroup.atMost(models, schedule, requestedBatchSize)) {
        int batchSize = samplerGroup.getBatchSize();
        PngDirectoryJob.RangeSampler rangeSampler =
            createRangeSampler(samplerGroup, schedule.steps(), totalCount, noiseFile);
        switch (outputType) {
          case ARRAY ->
              rangeSampler.sample(firstIndex, totalCount, ImageSink.ofNpyFile(Path.of(outputPath)));
          case GRID ->
              rangeSampler.sample(
                  firstIndex, totalCount, ImageSink.ofGridFile(Path.of(outputPath)));
          case DIRECTORY -> {
            JobManifest manifest =
                createManifest(
                    models,
                    schedule,
                    noiseFile,
                    batchSize < requestedBatchSize ? batchSize : maxBatchSize);
            try (PngDirectoryJob directoryJob =
                PngDirectoryJob.open(
                    Path.of(outputPath), shape, manifest, jobOptions.shouldOverwrite())) {
              existingCount = directoryJob.countExistingImages(firstIndex, totalCount);
              directoryJob.sampleMissingImages(firstIndex, totalCount, batchSize, rangeSampler);
            }
          }
        }
      }
      printResult(models, schedule, totalCount, existingCount);
    }
  }

  /** The arrays of a model process hold its own samples, even if it can decode them. */
  private Model selectOutput(Model model, OutputType outputType) {
    if (writesLatents && !model.spec().shape().latent()) {
      throw new BadInputException(
          "--latents requires a latent model; got " + modelOptions.getModelName());
    }
    return writesLatents || (modelOptions.isModelProcess() && outputType == OutputType.ARRAY)
        ? model.withLatentOutput()
        : model;
  }

  /** Infers the output type from {@code --out}, and validates the path before the model loads. */
  private OutputType resolveOutputType() {
    Path path = FileErrors.parsePath(outputPath);
    String fileName = String.valueOf(path.getFileName()).toLowerCase(Locale.ROOT);
    if (outputPath.isEmpty()) {
      throw new BadInputException("--out must not be empty");
    } else if (outputPath.endsWith("/")
        || outputPath.endsWith(File.separator)
        || Files.isDirectory(path)
        || !fileName.contains(".")) {
      return OutputType.DIRECTORY;
    } else if (!fileName.endsWith(".npy") && !fileName.endsWith(".png")) {
      throw new BadInputException(
          "--out must end in .npy, .png, or / for a directory; got " + outputPath);
    }
    AtomicFile.checkWritable(path);
    OutputKind.SAMPLE_GRID.checkDefaultPath(commandSpec, "--out", path);
    return fileName.endsWith(".npy") ? OutputType.ARRAY : OutputType.GRID;
  }

  private long resolveSampleCount(Shape shape, @Nullable NoiseFile noiseFile) {
    int pixelCount = shape.elements() / (shape.isImage() ? shape.channels() : 1);
    long defaultCount =
        noiseFile != null
            ? noiseFile.getSampleCount()
            : Math.max(
                modelOptions.getPromptCount(),
                Math.clamp(DEFAULT_TOTAL_PIXELS / pixelCount, 1, MAX_DEFAULT_COUNT));
    long totalCount = requestedCount != null ? requestedCount : defaultCount;
    if (noiseFile != null && totalCount != noiseFile.getSampleCount()) {
      throw new BadInputException(
          "--count is %s, but %s has a sample count of %s"
              .formatted(totalCount, noisePath, noiseFile.getSampleCount()));
    } else if (totalCount < 1) {
      throw new BadInputException("--count must be at least 1; got " + totalCount);
    } else if (firstIndex < 0 || firstIndex > PngDirectoryJob.MAX_IMAGES - totalCount) {
      throw new BadInputException(
          "image indices must be in [0, 10^18); got --first %s with --count %s"
              .formatted(firstIndex, totalCount));
    }
    return totalCount;
  }

  private PngDirectoryJob.RangeSampler createRangeSampler(
      SamplerGroup samplerGroup, int stepCount, long totalCount, @Nullable NoiseFile noiseFile) {
    boolean[] devicePrinted = {false};
    StartingNoise startingNoise =
        noiseFile == null
            ? null
            : (startIndex, sampleCount, destination) ->
                noiseFile.readSamples(startIndex - firstIndex, sampleCount, destination);
    return (startIndex, sampleCount, sink) -> {
      Progress progress =
          (task, callCount, _) -> {
            // The output is validated before the first step.
            if (!devicePrinted[0]) {
              devicePrinted[0] = true;
              modelOptions.printSelectedDevice(console);
            }
            console.reportProgress(
                task, (startIndex - firstIndex) * stepCount + callCount, totalCount * stepCount);
          };
      samplerGroup.sample(
          jobOptions.getSeed(), startIndex, sampleCount, startingNoise, sink, progress);
    };
  }

  private JobManifest createManifest(
      List<Model> models, Schedule schedule, @Nullable NoiseFile noiseFile, int batchSize) {
    JobManifest manifest = jobOptions.createManifest(models, modelOptions, batchSize);
    OptionalDouble quantile = models.getFirst().spec().sampling().thresholdQuantile();
    return (quantile.isPresent()
            ? manifest.withField("threshold quantile", String.valueOf(quantile.getAsDouble()))
            : manifest)
        .withField("schedule", JsonParser.parseString(ScheduleFile.toJson(schedule)))
        .withField(
            "noise",
            noiseFile == null
                ? "the seed's"
                : noiseFile.getChecksum() + " from image " + firstIndex);
  }

  private void printResult(
      List<Model> models, Schedule schedule, long totalCount, long existingCount) {
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("out", outputPath);
    fields.put("count", totalCount);
    fields.put("first", firstIndex);
    fields.put("kept", existingCount);
    fields.put("seed", jobOptions.getSeed());
    fields.put("solver", schedule.solver().toString());
    fields.put(
        "timesteps",
        Arrays.stream(schedule.timesteps())
            .mapToObj(NoiseScale::formatNumber)
            .map(BigDecimal::new)
            .toList());
    fields.put(
        "device",
        models.stream().map(model -> model.backend().getName()).collect(Collectors.joining(",")));
    Model model = models.getFirst();
    fields.putAll(modelOptions.describeGuidedRun(model));
    if (!schedule.guidance().isEmpty()) {
      fields.put("guidance", schedule.guidance());
    }
    schedule.strength().ifPresent(strength -> fields.put("strength", strength));
    int evaluationCount = schedule.countEvaluations(model);
    fields.put("evaluations", evaluationCount);
    console.printResult(
        "Wrote %s to %s, with %s of %s%s%s"
            .formatted(
                formatCount(
                    totalCount - existingCount,
                    model.getOutputShape().isImage() ? "image" : "sample"),
                outputPath,
                formatCount(schedule.steps(), "step"),
                schedule.solver(),
                evaluationCount == schedule.steps()
                    ? ""
                    : " (" + evaluationCount + " network evaluations with guidance)",
                existingCount == 0 ? "" : "; " + existingCount + " more already existed"),
        fields);
  }

  static String formatCount(long itemCount, String unitName) {
    return itemCount + " " + unitName + (itemCount == 1 ? "" : "s");
  }
}
