package adastep.cli;

import adastep.BadInputException;
import adastep.api.Model;
import adastep.backend.BatchSize;
import adastep.data.SampleSource;
import adastep.job.JobManifest;
import adastep.job.ProfileResumeFile;
import adastep.model.NoiseScale;
import adastep.schedule.LossProfile;
import adastep.schedule.internal.Timesteps;
import adastep.tune.LossProfiler;
import adastep.tune.LossProfiler.Sums;
import adastep.tune.internal.Teacher;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.stream.DoubleStream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

@Command(
    description =
        "Measures a model's denoising loss at each timestep, for the error bound. An interrupted run resumes.")
final class ProfileCommand implements Runnable {
  @Spec private CommandSpec commandSpec;

  @Mixin private final ModelOptions modelOptions = new ModelOptions();
  @Mixin private final ProfileOptions profileOptions = new ProfileOptions();
  @Mixin private final JobOptions jobOptions = new JobOptions();
  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    profileOptions.validateFlags(modelOptions);
    modelOptions.requireNoiseStart("profile");
    Path outputFile = profileOptions.getOutputFile();
    OutputKind.LOSS_PROFILE.checkDefaultPath(commandSpec, "--out", outputFile);
    try (console;
        modelOptions) {
      Model model = modelOptions.openModel(console).withLatentOutput();
      double[] knots = profileOptions.resolveKnots(model.spec());
      OptionalInt fixedBatchSize =
          jobOptions.findFixedBatchSize(() -> ProfileResumeFile.findStoredBatchSize(outputFile));
      if (fixedBatchSize.isPresent()) {
        measureProfile(model, knots, fixedBatchSize.getAsInt(), outputFile);
      } else {
        // Allocation fails before the first model call, so a retry repeats no measurement.
        BatchSize.atMost(
            model.suggestBatchSize(),
            batchSize -> measureProfile(model, knots, batchSize, outputFile));
      }
    }
  }

  private LossProfile measureProfile(Model model, double[] knots, int batchSize, Path outputFile) {
    NoiseScale scale = model.spec().scale();
    JobManifest manifest = jobOptions.createManifest(List.of(model), modelOptions, batchSize);
    manifest.withField("timesteps", Timesteps.formatList(knots));
    manifest.withField("checksum of noise levels", computeLevelChecksum(scale, knots));
    Optional<SampleSource> source = profileOptions.openData(model, modelOptions);
    Optional<LossProfiler> dataProfiler =
        source.map(data -> createProfiler(model, data, knots, batchSize));
    long imageCount =
        dataProfiler
            .map(LossProfiler::getImageCount)
            .orElse((long) profileOptions.getMaxImageCount());
    manifest.withField("count", imageCount);
    manifest.withField(
        "data",
        dataProfiler
            .map(sourceProfiler -> "checksum " + sourceProfiler.getChecksum())
            .orElse("the model's, by " + model.spec().sampling()));
    ProfileResumeFile resumeFile = new ProfileResumeFile(outputFile, manifest);
    Sums initialSums =
        jobOptions.shouldOverwrite()
            ? Sums.createEmpty(knots.length)
            : resumeFile.readSums(knots.length);
    modelOptions.printSelectedDevice(console);
    source.ifPresent(console::printDiagnostics);
    if (initialSums.calls() > 0) {
      console.printMessage("Resuming after " + initialSums.calls() + " model calls");
    }
    LossProfiler profiler =
        dataProfiler.orElseGet(
            () -> createProfiler(model, generateSamples(model), knots, batchSize));
    LossProfile measuredProfile =
        profiler.measureLoss(initialSums, resumeFile::saveSumsPeriodically, console);
    LossProfile profile = profileOptions.interpolateProfile(measuredProfile, scale);
    resumeFile.writeProfile(profile);
    profileOptions.printResult(console, profile, knots, imageCount, source);
    return profile;
  }

  private static int computeLevelChecksum(NoiseScale scale, double[] knots) {
    return Arrays.hashCode(
        Arrays.stream(knots)
            .mapToObj(scale::getLevel)
            .flatMapToDouble(level -> DoubleStream.of(level.alpha(), level.sigma()))
            .toArray());
  }

  private LossProfiler createProfiler(
      Model model, SampleSource source, double[] knots, int batchSize) {
    return new LossProfiler(
        model, source, profileOptions.getMaxImageCount(), knots, jobOptions.getSeed(), batchSize);
  }

  private SampleSource generateSamples(Model model) {
    int sampleCount = profileOptions.getMaxImageCount();
    long byteCount = (long) sampleCount * model.spec().shape().elements() * Float.BYTES;
    if (byteCount > Runtime.getRuntime().maxMemory() / 2) {
      throw new BadInputException(
          "%s generated samples exceed half of the Java heap: reduce --count, or write them with `adastep sample` and pass them as --data"
              .formatted(sampleCount));
    }
    return SampleSource.of(
        model.spec().shape(),
        Teacher.generateSamples(model, sampleCount, jobOptions.getSeed(), console));
  }
}
