package adastep.spark.submit;

import adastep.BadInputException;
import adastep.cli.Console;
import adastep.cli.ProfileOptions;
import adastep.data.SampleSource;
import adastep.io.AtomicFile;
import adastep.job.LossProfileFile;
import adastep.model.ModelSpec;
import adastep.schedule.LossProfile;
import adastep.spark.SparkModel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

@Command(
    name = "profile",
    description =
        "Measures a model's denoising loss. The data and the output file are on the driver.")
final class ProfileCommand implements Runnable {
  @Mixin private final ClusterOptions clusterOptions = new ClusterOptions();
  @Mixin private final ProfileOptions profileOptions = new ProfileOptions();
  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    profileOptions.validateFlags(clusterOptions);
    Path outputFile = profileOptions.getOutputFile();
    if (Files.exists(outputFile)
        && !AtomicFile.isStream(outputFile)
        && !clusterOptions.shouldOverwrite()) {
      throw new BadInputException(
          outputFile + " already exists: choose another --out, or replace it with --overwrite");
    }
    try (console;
        SparkModel model = clusterOptions.openModel(console)) {
      ModelSpec spec = model.local().spec();
      double[] knots = profileOptions.resolveKnots(spec);
      Optional<SampleSource> data = profileOptions.openData(model.local(), clusterOptions);
      long imageCount =
          Math.min(
              profileOptions.getMaxImageCount(),
              data.map(SampleSource::size).orElse(Long.MAX_VALUE));
      LossProfile measuredProfile =
          data.isPresent()
              ? model.profile(data.get(), imageCount, knots, clusterOptions.getSeed())
              : model.profile(imageCount, knots, clusterOptions.getSeed());
      data.ifPresent(console::printDiagnostics);
      LossProfile profile = profileOptions.interpolateProfile(measuredProfile, spec.scale());
      LossProfileFile.write(outputFile, profile);
      profileOptions.printResult(console, profile, knots, imageCount, data);
    }
  }
}
