package adastep.cli;

import static adastep.cli.SampleCommand.formatCount;

import adastep.BadInputException;
import adastep.data.SampleSource;
import adastep.internal.Checks;
import adastep.io.AtomicFile;
import adastep.job.TimestepParser;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.ScoreModel;
import adastep.schedule.LossProfile;
import adastep.schedule.internal.Timesteps;
import adastep.tune.internal.ProfileKnots;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** The flags and the result output of {@code profile}. */
public final class ProfileOptions {
  private static final String ALL_TIMESTEPS = "all";

  @Mixin private final DataOptions dataOptions = new DataOptions();

  @Option(
      names = "--count",
      paramLabel = "N",
      description = "Maximum number of images, selected at random. Default: 128.")
  private int maxImageCount = 128;

  @Option(
      names = "--timesteps",
      paramLabel = "LIST|all",
      description =
          "The timesteps to measure: a list, a file, or all. By default up to 48 are measured, and the rest interpolated.")
  private @Nullable String requestedTimesteps;

  @Option(names = "--out", paramLabel = "FILE", description = "Default: loss.csv.")
  private Path outputFile = Path.of("loss.csv");

  public int getMaxImageCount() {
    return maxImageCount;
  }

  public Path getOutputFile() {
    return outputFile;
  }

  /** Validates the flags that do not depend on the model. */
  public void validateFlags(NetworkOptions networkOptions) {
    if (networkOptions.getClip() != null) {
      throw new BadInputException("--clip does not change a loss profile: remove it");
    }
    Checks.requireAtLeastOne("--count", maxImageCount);
    AtomicFile.checkWritable(outputFile);
  }

  /** Opens {@code --data}, if set. */
  public Optional<SampleSource> openData(ScoreModel model, NetworkOptions networkOptions) {
    return dataOptions.openSource(model, networkOptions);
  }

  /** Returns the timesteps to measure. */
  public double[] resolveKnots(ModelSpec spec) {
    return Timesteps.validateAndSort(spec.scale(), parseKnots(spec, requestedTimesteps));
  }

  /** Interpolates {@code measuredProfile} to all timesteps, unless {@code --timesteps} is set. */
  public LossProfile interpolateProfile(LossProfile measuredProfile, NoiseScale scale) {
    return requestedTimesteps == null
        ? ProfileKnots.interpolateProfile(measuredProfile, scale)
        : measuredProfile;
  }

  public void printResult(
      Console console,
      LossProfile profile,
      double[] knots,
      long imageCount,
      Optional<SampleSource> source) {
    int rowCount = profile.getTimesteps().length;
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("out", outputFile.toString());
    fields.put("timesteps", rowCount);
    fields.put("measured", knots.length);
    fields.put("images", imageCount);
    source.ifPresent(data -> fields.put("available", data.size()));
    source.ifPresent(data -> fields.put("remarks", data.getDiagnostics()));
    console.printResult(
        "Wrote the loss at %s to %s%s, on %s of %s"
            .formatted(
                formatCount(rowCount, "timestep"),
                outputFile,
                rowCount == knots.length
                    ? ""
                    : " (" + knots.length + " measured, the rest interpolated)",
                imageCount,
                source
                    .map(data ->
                        "the "
                            + formatCount(data.size(), "image")
                            + " in "
                            + dataOptions.getDataPath())
                    .orElse("the model's generated samples")),
        fields);
  }

  /** Parses {@code timestepsText}, from {@code --timesteps}; null selects the default knots. */
  static double[] parseKnots(ModelSpec spec, @Nullable String timestepsText) {
    NoiseScale scale = spec.scale();
    if (timestepsText != null && !timestepsText.equalsIgnoreCase(ALL_TIMESTEPS)) {
      return Arrays.stream(TimestepParser.parseTimesteps(timestepsText)).sorted().toArray();
    } else if (timestepsText != null && !scale.isDiscrete()) {
      throw new BadInputException(
          "--timesteps all requires discrete time, but the model's is continuous: list the timesteps, or remove the flag");
    }
    return timestepsText == null
        ? ProfileKnots.selectTimesteps(spec)
        : ProfileKnots.listNoisyTimesteps(scale);
  }
}
