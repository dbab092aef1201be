package adastep.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.data.Resize;
import adastep.features.FeatureKind;
import adastep.features.SeededWeights;
import adastep.testing.LabelledCheckpoint;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.io.File;
import java.io.IOException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class QualityCommandsTest {
  @TempDir static Path directory;

  private static Path weightsFile;
  private static Path dataDirectory;
  private static Path statisticsFile;

  @BeforeAll
  static void createDataSet() throws IOException {
    weightsFile =
        SeededWeights.saveResNet(
            directory.resolve("resnet.safetensors"), SeededWeights::generateValues);
    dataDirectory = directory.resolve("data");
    statisticsFile = directory.resolve("data.npz");
    CommandResult.of(
            "sample", "--steps", 2, "--count", 10, "--seed", 9, "--out", dataDirectory + "/")
        .assertSucceeded();
    runWithFeatures("fid", dataDirectory, "--save", statisticsFile).assertSucceeded();
  }

  @Test
  void resizeDescriptionsMatchStoredStatistics() {
    assertThat(Resize.PIL).hasToString("PIL's bilinear resize and a centre crop");
    assertThat(Resize.PYTORCH).hasToString("PyTorch's bilinear resize");
  }

  @Test
  void compareMatchesFidOfSavedSamples() throws IOException {
    Path samplesFile = directory.resolve("samples.npy");
    CommandResult.of(
            "sample", "--steps", 3, "--spacing", "leading", "--count", 6, "--out", samplesFile)
        .assertSucceeded();
    JsonObject fidResult =
        CommandResult.of("fid", samplesFile, statisticsFile, "--weights", weightsFile, "--json")
            .parseJson();
    assertThat(fidResult.get("fid").getAsDouble()).isPositive();
    assertThat(fidResult.get("sets").toString())
        .contains("\"count\":6", "\"count\":10", "resnet18", "bilinear");

    Path outputPath = directory.resolve("with-fid");
    JsonArray rows =
        runWithFeatures(
                "compare",
                "--schedules",
                "leading",
                "--steps",
                3,
                "--count",
                6,
                "--reference-steps",
                4,
                "--data",
                dataDirectory,
                "--out",
                outputPath,
                "--json")
            .parseJson()
            .getAsJsonArray("rows");
    for (String key : new String[] {"fid", "kid"}) {
      double expected = fidResult.get(key).getAsDouble();
      assertThat(rows.get(0).getAsJsonObject().get(key).getAsDouble())
          .isCloseTo(expected, within(1e-4 * Math.abs(expected)));
    }
    assertThat(Files.readString(outputPath.resolve("index.html")))
        .contains("FID against steps", "resnet18");
  }

  @Test
  void comparesWithoutFeatureNetwork() throws IOException {
    Path outputPath = directory.resolve("without-fid");
    CommandResult result =
        CommandResult.of(
                "compare",
                "--schedules",
                "leading,karras:ipndm",
                "--solvers",
                "ddim,unipc",
                "--steps",
                "2,3",
                "--count",
                2,
                "--reference-steps",
                8,
                "--out",
                outputPath)
            .assertSucceeded();
    assertThat(result.out())
        .contains("leading, ddim", "leading, unipc", "karras, ipndm", "8 steps of unipc")
        .doesNotContain("FID");
    assertThat(Files.readAllLines(outputPath.resolve("results.csv"))).hasSize(1 + 3 * 2 + 1);
    String html = Files.readString(outputPath.resolve("index.html"));
    assertThat(html)
        .contains("<svg", "<td>karras, ipndm</td>")
        .containsPattern(">\\s*3\\s*<")
        .doesNotContainPattern(">\\s*2\\.5\\s*<");
    assertThat(outputPath.resolve(html.replaceFirst("(?s).*?<img src=\"([^\"]*)\".*", "$1")))
        .isRegularFile();
  }

  @Test
  void featureTuningReducesFeatureGap() throws IOException {
    Path outputPath = directory.resolve("towards.json");
    JsonObject result =
        CommandResult.of(
                "tune",
                "--steps",
                1,
                "--budget",
                2800,
                "--data",
                statisticsFile,
                "--weights",
                weightsFile,
                "--out",
                outputPath,
                "--json")
            .parseJson();
    JsonObject selectedCandidate =
        result.getAsJsonArray("candidates").asList().stream()
            .map(JsonElement::getAsJsonObject)
            .filter(candidate -> candidate.get("error").equals(result.get("error")))
            .findFirst()
            .orElseThrow();
    JsonObject baseline = result.getAsJsonArray("candidates").get(0).getAsJsonObject();
    assertThat(selectedCandidate.get("feature_gap").getAsDouble())
        .isLessThan(baseline.get("feature_gap").getAsDouble());
    assertThat(Files.readString(outputPath.resolveSibling("report.html")))
        .contains("<th>feature gap", "resnet18", "10 images");
    assertThat(result.get("features").getAsString()).contains("resnet18", "32x32");
  }

  @Test
  void rejectsInvalidFeatureTuningFlags() {
    CommandResult.of("tune", "--features", "resnet18").assertRejected("--data");
    CommandResult.of("tune", "--data", statisticsFile, "--method", "gc")
        .assertRejected("auto or search");
    CommandResult.of("tune", "--data", statisticsFile, "--budget", 1000)
        .assertRejected("towards features", "give");
    CommandResult.of("compare", "--schedules", "auto:features", "--out", directory.resolve("none"))
        .assertRejected("auto:features", "--data");
  }

  @Test
  void rejectsIneffectiveFlags() {
    String outputFlag = "--out=" + directory.resolve("rejected");
    runWithFeatures("tune", "--data", dataDirectory, "--data-labels=l.csv", outputFlag)
        .assertRejected("--data-labels");
    CommandResult.of("tune", "--data", statisticsFile, "--data-range=0..1", outputFlag)
        .assertRejected("contains statistics");
    CommandResult.of("compare", "--data", statisticsFile, "--data-count=5", outputFlag)
        .assertRejected("--data-count");
    CommandResult.of("compare", "--schedules=karras", "--data-range=0..1", outputFlag)
        .assertRejected("require --data");
    CommandResult.of("compare", "--schedules=auto", "--profile=loss.csv", outputFlag)
        .assertRejected("--profile requires");
    CommandResult.of("fid", statisticsFile, statisticsFile, "--count=5")
        .assertRejected("--count", "only statistics");
    assertThat(directory.resolve("rejected")).doesNotExist();
  }

  @Test
  void rejectsOutputEqualToOrInsideInput() {
    runWithFeatures("tune", "--data", statisticsFile, "--out", statisticsFile)
        .assertRejected("also the input");
    runWithFeatures("tune", "--data", statisticsFile, "--out", weightsFile)
        .assertRejected("also the input");
    runWithFeatures("fid", dataDirectory, "--save", weightsFile).assertRejected("also the input");
    runWithFeatures("fid", dataDirectory, "--save", dataDirectory.resolve("000000.png"))
        .assertRejected("inside the input directory");
    runWithFeatures("compare", "--data", dataDirectory, "--out", dataDirectory.resolve("results"))
        .assertRejected("inside the input directory");
    assertThat(dataDirectory.resolve("results")).doesNotExist();
  }

  @Test
  void compareRejectsMissingLabelsBeforeTuning() throws IOException {
    Path modelDirectory = LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("classes"));
    Path outputPath = directory.resolve("unlabelled");
    runWithFeatures(
            "compare", "--model", modelDirectory, "--data", dataDirectory, "--out", outputPath)
        .assertRejected("no labels");
    assertThat(outputPath.resolve("work")).isEmptyDirectory();
  }

  @Test
  void warnsAboutMissingMetadataAndSingleClass() throws IOException {
    Path fileWithoutMetadata = Files.copy(statisticsFile, directory.resolve("unnamed.npz"));
    try (FileSystem zip = FileSystems.newFileSystem(fileWithoutMetadata)) {
      Files.delete(zip.getPath("adastep.json"));
    }
    CommandResult result =
        runWithFeatures(
                "compare",
                "--model",
                LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("one-class")),
                "--label=1",
                "--schedules=leading",
                "--steps=1",
                "--count=2",
                "--reference-steps=2",
                "--data",
                fileWithoutMetadata,
                "--out",
                directory.resolve("assumed"))
            .assertSucceeded();
    assertThat(result.err()).contains("specifies no feature network; assuming resnet18", "class 1");
    assertThat(result.out()).contains("| FID").doesNotContain("KID");
  }

  @Test
  void compareInvalidatesCacheWhenModelOutputChanges() throws IOException {
    Path modelDirectory =
        LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("changing"));
    Path outputPath = directory.resolve("reused");
    Object[] arguments = {
      "compare",
      "--model",
      modelDirectory,
      "--schedules=leading",
      "--steps=2",
      "--count=1",
      "--reference-steps=3",
      "--out",
      outputPath
    };
    File cacheDirectory = outputPath.resolve("work").toFile();
    String initialOutput = CommandResult.of(arguments).assertSucceeded().out();
    String[] cachedFiles = cacheDirectory.list();
    CommandResult.of(arguments).assertSucceeded();
    assertThat(cacheDirectory.list()).containsExactlyInAnyOrder(cachedFiles);

    // The prediction type is in neither the fingerprint nor the schedule file.
    Path configFile = modelDirectory.resolve("scheduler_config.json");
    Files.writeString(configFile, Files.readString(configFile).replace("epsilon", "v_prediction"));
    assertThat(CommandResult.of(arguments).assertSucceeded().out()).isNotEqualTo(initialOutput);
  }

  @Test
  void comparesSavedStatisticsWithoutWeights() {
    assertThat(CommandResult.of("fid", statisticsFile, statisticsFile).assertSucceeded().out())
        .contains("FID 0.00", "KID", "10 images, resnet18");
  }

  @Test
  void rejectsInvalidFidInputs() throws IOException {
    CommandResult.of("fid", dataDirectory).assertRejected("second set", "--save");
    CommandResult.of("fid", dataDirectory, directory.resolve("absent"))
        .assertRejected("absent", "no such file");
    CommandResult.of("fid", dataDirectory, statisticsFile, "--features", "inception")
        .assertRejected("resnet18", "--features");
    runWithFeatures("fid", dataDirectory.resolve("000000.png"), statisticsFile)
        .assertRejected("000000.png", "too few");
    Path corruptDirectory = Files.createDirectory(directory.resolve("corrupt"));
    Files.copy(dataDirectory.resolve("000000.png"), corruptDirectory.resolve("a.png"));
    Files.writeString(corruptDirectory.resolve("b.png"), "text");
    runWithFeatures("fid", corruptDirectory, statisticsFile).assertRejected("b.png", "not a PNG");
    CommandResult.of("compare", "--features", "resnet18").assertRejected("--data");
  }

  @Test
  void rejectsMissingUntrainedOrMismatchedWeights() throws IOException {
    assertThatThrownBy(() ->
            FeatureKind.INCEPTION.findDefaultWeights(Map.of("TORCH_HOME", directory.toString())))
        .hasMessageContainingAll("pt_inception", "--weights", "resnet18");
    CommandResult.of(
            "fid", dataDirectory, dataDirectory, "--weights", directory.resolve("absent.pth"))
        .assertRejected("absent.pth", "no such file");
    CommandResult.of("fid", dataDirectory, dataDirectory, "--weights", weightsFile)
        .assertRejected("weights of inception", "fc.weight");
    Path untrainedWeightsFile =
        SeededWeights.saveResNet(
            directory.resolve("untrained.safetensors"),
            (name, shape) -> {
              float[] values = SeededWeights.generateValues(name, shape);
              if (name.contains("running_")) {
                Arrays.fill(values, name.endsWith("var") ? 1 : 0);
              }
              return values;
            });
    CommandResult.of("fid", dataDirectory, statisticsFile, "--weights", untrainedWeightsFile)
        .assertRejected("untrained.safetensors", "random");
  }

  private static CommandResult runWithFeatures(Object... args) {
    Stream<Object> flags =
        Stream.of("--features", "resnet18", "--feature-size", 32, "--weights", weightsFile);
    return CommandResult.of(Stream.concat(Arrays.stream(args), flags).toArray());
  }
}
