package adastep.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.data.Pictures;
import adastep.job.LossProfileFile;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.Shape;
import adastep.schedule.LossProfile;
import adastep.schedule.internal.Timesteps;
import adastep.testing.LabelledCheckpoint;
import adastep.tune.internal.ProfileKnots;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ProfileCommandTest {
  @TempDir Path directory;

  @Test
  void defaultsToAllTimestepsOnGeneratedSamples() {
    assertThat(runProfile("--count", 1).assertSucceeded().out())
        .contains("interpolated", "generated samples");
    double[] losses = readProfile().getLosses();
    assertThat(losses).hasSize(1000);
    // At timestep 999 the input is almost entirely noise, so the noise prediction loss is near 0.
    assertThat(losses[999]).isLessThan(0.01);
    assertThat(losses[0]).isGreaterThan(100);
    assertThat(directory.toFile().list()).containsOnly("loss.csv");
  }

  @Test
  void rejectsResumeAfterSchedulerConfigChange() throws IOException {
    Path modelDirectory = LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("model"));
    Path outputDirectory = directory.resolve("digits");
    Object[] sampleArguments = {
      "sample",
      "--device=cpu",
      "--model",
      modelDirectory,
      "--timesteps=500",
      "--count=1",
      "--out",
      outputDirectory
    };
    CommandResult.of(sampleArguments).assertSucceeded();
    JsonObject manifest = parseJson(Files.readString(outputDirectory.resolve(".adastep-job.json")));
    manifest.addProperty("timesteps", "500");
    manifest.addProperty("checksum of noise levels", 0);
    Files.writeString(directory.resolve(".loss.csv.resume"), manifest.toString());
    runProfile("--model", modelDirectory, "--timesteps", 500)
        .assertRejected("field \"checksum of noise levels\"", "is 0, but the current value is");
    Path configFile = modelDirectory.resolve("scheduler_config.json");
    JsonObject schedulerConfig = parseJson(Files.readString(configFile));
    schedulerConfig.addProperty("variance_type", "fixed_large");
    Files.writeString(configFile, schedulerConfig.toString());
    CommandResult.of(sampleArguments)
        .assertRejected("field \"variance type\"", "but the current value is");
    schedulerConfig.addProperty("prediction_type", "sample");
    Files.writeString(configFile, schedulerConfig.toString());
    CommandResult.of(sampleArguments)
        .assertRejected("field \"prediction type\"", "but the current value is");
  }

  @Test
  void rejectsOutputEqualToInput() throws IOException {
    Path csvFile = Files.writeString(directory.resolve("loss.csv"), "5");
    runProfile("--timesteps", csvFile).assertRejected("also the input");
    runProfile("--data", writeImage("a.png"), "--data-labels", csvFile)
        .assertRejected("also the input");
    assertThat(csvFile).hasContent("5");
  }

  @Test
  void skipsInterpolationOnContinuousAndZeroSigmaScales() {
    NoiseScale zeroSigmaScale = NoiseScale.ofSigmas(new double[] {0, 1, 2});
    for (NoiseScale scale :
        List.of(
            NoiseScale.flow(),
            NoiseScale.continuousSigmas(0.002, 80),
            NoiseScale.continuousBetas(0.1, 20),
            zeroSigmaScale)) {
      double[] knots =
          Timesteps.validateAndSort(scale, ProfileOptions.parseKnots(createSpec(scale), null));
      assertThat(
              ProfileKnots.interpolateProfile(LossProfile.of(knots, knots), scale).getTimesteps())
          .containsExactlyInAnyOrder(knots);
    }
    assertThat(ProfileOptions.parseKnots(createSpec(zeroSigmaScale), "all")).containsExactly(1, 2);
    assertThatThrownBy(() -> ProfileOptions.parseKnots(createSpec(NoiseScale.flow()), "all"))
        .hasMessageContaining("continuous");
  }

  @Test
  void reportsDataPreprocessing() throws IOException {
    Path dataDirectory = writeImage("data/a.png").getParent();
    writeImage("data/b.png");
    Files.writeString(dataDirectory.resolve("Thumbs.db"), "not an image");
    CommandResult result =
        runProfile("--data", dataDirectory, "--timesteps", "500,10,900", "--json");
    assertThat(result.parseJson().get("images").getAsInt()).isEqualTo(2);
    assertThat(result.err()).contains("skipped Thumbs.db", "resized", "converted to greyscale");
    assertThat(readProfile().getTimesteps()).containsExactly(10, 500, 900);
  }

  @Test
  void readsClassLabelsFromData() throws IOException {
    Path modelDirectory = LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("model"));
    Path dataDirectory = writeImage("data/1/a.png").getParent().getParent();
    Path labelFile = Files.writeString(directory.resolve("labels.csv"), "file,label\na.png,0\n");
    double directoryLabelLoss = measureLoss("--model", modelDirectory, "--data", dataDirectory);
    double labelZeroLoss =
        measureLoss("--model", modelDirectory, "--data", dataDirectory, "--label", 0);
    assertThat(measureLoss("--model", modelDirectory, "--data", dataDirectory, "--label", 1))
        .isEqualTo(directoryLabelLoss)
        .isNotEqualTo(labelZeroLoss);
    assertThat(
            measureLoss(
                "--model", modelDirectory, "--data", dataDirectory, "--data-labels", labelFile))
        .isEqualTo(labelZeroLoss);
    runProfile("--model", modelDirectory, "--data", dataDirectory.resolve("1"))
        .assertRejected("has no labels");
  }

  @Test
  void rejectsInvalidInputWithoutWritingFiles() throws IOException {
    runProfile("--data", directory.resolve("absent")).assertRejected("absent", "no such file");
    runProfile("--timesteps", "5,1000").assertRejected("out of range");
    runProfile("--count", 0).assertRejected("--count");
    runProfile("--data-range", "0..1").assertRejected("--data");
    assertThat(directory).isEmptyDirectory();
    Files.writeString(directory.resolve(".loss.csv.resume"), "{\"version\": \"0\"}");
    runProfile("--count", 1).assertRejected("another job's unfinished profile", "--overwrite");
    runProfile("--data", writeImage("a.png"), "--timesteps", 5, "--overwrite").assertSucceeded();
    assertThat(directory.toFile().list()).containsOnly("a.png", "loss.csv");
  }

  private static ModelSpec createSpec(NoiseScale scale) {
    return new ModelSpec(Shape.of(1), scale, Prediction.SAMPLE);
  }

  private double measureLoss(Object... flags) {
    runProfile(Stream.concat(Stream.of(flags), Stream.of("--timesteps", 300)).toArray())
        .assertSucceeded();
    return readProfile().getLosses()[0];
  }

  private CommandResult runProfile(Object... flags) {
    Stream<Object> commonArguments =
        Stream.of("profile", "--device", "cpu", "--out", directory.resolve("loss.csv"));
    return CommandResult.of(Stream.concat(commonArguments, Stream.of(flags)).toArray());
  }

  private LossProfile readProfile() {
    return LossProfileFile.read(directory.resolve("loss.csv"));
  }

  private Path writeImage(String relativePath) throws IOException {
    Path file = directory.resolve(relativePath);
    Files.createDirectories(file.getParent());
    var grayImage = Pictures.toImage(Shape.of(3, 9, 7), FloatBuffer.allocate(189), 0);
    return Files.write(file, Pictures.png(grayImage));
  }

  private static JsonObject parseJson(String json) {
    return JsonParser.parseString(json).getAsJsonObject();
  }
}
