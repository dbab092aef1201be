package adastep.spark;

import static adastep.spark.LocalSpark.SESSION;
import static adastep.spark.LocalSpark.runLocalCommand;
import static adastep.spark.LocalSpark.runSparkCommand;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.Progress;
import adastep.data.Pictures;
import adastep.data.SampleSource;
import adastep.model.Shape;
import adastep.testing.LabelledCheckpoint;
import adastep.tune.LossProfiler;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Random;
import org.apache.commons.lang3.ArrayUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ProfileTest {
  @TempDir Path directory;

  @Test
  void matchesCliOnLabelledData() throws IOException {
    Path modelDirectory = LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("model"));
    Shape shape = Shape.of(3, 9, 7);
    FloatBuffer noise = FloatBuffer.wrap(createRandomValues(12 * shape.elements()));
    for (int i = 0; i < 12; i++) {
      Path classDirectory = Files.createDirectories(directory.resolve("data/" + i % 2));
      Files.write(
          classDirectory.resolve(i + ".png"), Pictures.png(Pictures.toImage(shape, noise, i)));
    }
    assertMatchesCliOutput(
        "profile --count 7 --batch 2 --seed 4 --model",
        modelDirectory,
        "--data",
        directory.resolve("data"));
  }

  @Test
  void matchesCliOnModelSamples() throws IOException {
    assertMatchesCliOutput("profile --count 3 --batch 2 --timesteps 900,400,20");
  }

  /** One task group on two cores is 16 tasks of 128 batches, so 2050 images need two groups. */
  @Test
  void matchesSingleProcessBitsAcrossTaskGroups() {
    try (SparkModel model = SparkModel.of("mnist").session(SESSION).batch(1).open()) {
      Shape shape = model.local().spec().shape();
      SampleSource data = SampleSource.of(shape, createRandomValues(2100 * shape.elements()));
      double[] timesteps = {500};
      assertThat(model.profile(data, 2050, timesteps, 1).getLosses())
          .isEqualTo(
              LossProfiler.computeProfile(model.local(), data, 2050, timesteps, 1, Progress.NONE)
                  .getLosses());
    }
  }

  @Test
  void replacesOutputOnlyWithOverwrite() throws IOException {
    Path outputFile = Files.writeString(directory.resolve("loss.csv"), "unrelated");
    String command = "profile --count 1 --timesteps 5 ";
    assertThat(runSparkCommand(command + "--out", outputFile).stderr())
        .contains("loss.csv already exists");
    assertThat(outputFile).hasContent("unrelated");
    assertThat(runSparkCommand(command + "--overwrite --out", outputFile).exitCode()).isZero();
    assertThat(outputFile).content().startsWith("timestep,loss");
  }

  @Test
  void rejectsFlagWithoutEffect() {
    Path outputFile = directory.resolve("loss.csv");
    assertThat(runSparkCommand("profile --clip off --out", outputFile).stderr())
        .contains("--clip does not change");
    assertThat(runLocalCommand("profile --clip off --out", outputFile).stderr())
        .contains("--clip does not change");
  }

  private void assertMatchesCliOutput(String command, Object... extraArguments) throws IOException {
    Path expectedFile = directory.resolve("single.csv");
    Path actualFile = directory.resolve("spark.csv");
    assertThat(
            runLocalCommand(
                    command,
                    appendArguments(extraArguments, "--device", "cpu", "--out", expectedFile))
                .exitCode())
        .isZero();
    var result = runSparkCommand(command, appendArguments(extraArguments, "--out", actualFile));
    assertThat(result.exitCode()).as(result.stderr()).isZero();
    assertThat(actualFile).hasBinaryContent(Files.readAllBytes(expectedFile));
  }

  private static Object[] appendArguments(Object[] arguments, Object... extraArguments) {
    return ArrayUtils.addAll(arguments, extraArguments);
  }

  private static float[] createRandomValues(int valueCount) {
    Random random = new Random(0);
    float[] values = new float[valueCount];
    for (int i = 0; i < valueCount; i++) {
      values[i] = 2 * random.nextFloat() - 1;
    }
    return values;
  }
}
