package adastep.spark;

import static adastep.spark.LocalSpark.SESSION;
import static adastep.spark.LocalSpark.runLocalCommand;
import static adastep.spark.LocalSpark.runSparkCommand;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.AdastepException;
import adastep.data.SampleSource;
import adastep.io.ArrayHeader;
import adastep.io.Npy;
import adastep.model.Shape;
import adastep.pipeline.LatentFixture;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.testing.LabelledCheckpoint;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;
import org.apache.commons.io.FileUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.FilterFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class SamplingTest {
  /** The solver is stochastic, and count, batch size and shard size are pairwise coprime. */
  private static final String SAMPLE_COMMAND =
      "sample --steps 3 --solver ddpm --seed 9 --first 5 --count 17 --batch 4";

  private static final AtomicInteger TASK_FAILURE_COUNT = new AtomicInteger();

  @TempDir Path directory;

  @ParameterizedTest
  @EnumSource
  void matchesCliImagesAfterRetriedWrite(Format format) throws IOException {
    FlakyFileSystem.REMAINING_FAILURES.set(1);
    Path outputDirectory = directory.resolve("a 100% new directory");
    var result =
        runSparkCommand(
            SAMPLE_COMMAND + " --shard 7 --format " + format + " --out",
            "flaky:" + outputDirectory);
    assertThat(result.stdout()).as(result.stderr()).contains("images 5 to 21", "3 shards");
    assertThat(FlakyFileSystem.REMAINING_FAILURES).hasValue(0);
    assertThat(listFileNames(outputDirectory))
        .hasSize(5)
        .contains("_SUCCESS", OutputDirectory.MANIFEST_NAME);

    Path expectedDirectory = directory.resolve("expected");
    assertThat(
            runLocalCommand(SAMPLE_COMMAND + " --device cpu --out", expectedDirectory).exitCode())
        .isZero();
    List<Map.Entry<String, byte[]>> actualImages =
        format == Format.TAR ? readTarEntries(outputDirectory) : readParquetImages(outputDirectory);
    assertThat(actualImages.stream().map(Map.Entry::getKey))
        .containsExactlyElementsOf(
            listFileNames(expectedDirectory).stream()
                .filter(name -> name.endsWith(".png"))
                .toList());
    for (var image : actualImages) {
      assertThat(expectedDirectory.resolve(image.getKey())).hasBinaryContent(image.getValue());
    }
  }

  @Test
  void returnsEachImageOnceAfterRetriedTask() {
    try (SparkModel model = SparkModel.of("mnist").session(SESSION).batch(2).open()) {
      Schedule schedule = Schedule.of(model.local(), Solver.DPMPP_2M_SDE, Spacing.TRAILING, 3);
      Dataset<Row> images =
          model.sampler(schedule).encoding(Encoding.FLOAT32).shardSize(6).sample(-3, 1L << 40, 11);
      List<Row> rows =
          images
              .filter(
                  (FilterFunction<Row>)
                      row -> {
                        if (row.getLong(0) % 8 == 3 && TaskContext.get().attemptNumber() == 0) {
                          throw new IllegalStateException(
                              "injected task failure " + TASK_FAILURE_COUNT.incrementAndGet());
                        }
                        return true;
                      })
              .collectAsList();

      assertThat(TASK_FAILURE_COUNT).hasValue(1);
      assertThat(images.columns()).containsExactly("index", "label", "values");
      assertThat(rows.stream().map(row -> row.getLong(0) - (1L << 40)))
          .containsExactlyElementsOf(LongStream.range(0, 11).boxed().toList());
      assertThat(rows).allMatch(row -> row.isNullAt(1));
      FloatBuffer actualImages = FloatBuffer.allocate(11 * model.local().spec().shape().elements());
      rows.forEach(row -> row.<Float>getList(2).forEach(actualImages::put));
      try (Sampler sampler = model.local().sampler(schedule, 2)) {
        assertThat(actualImages.array()).isEqualTo(sampler.sample(-3, 1L << 40, 11));
      }
    }
  }

  @Test
  void writesArraysAndLabelsFromBroadcastModel() throws IOException {
    Path modelDirectory = LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("model"));
    try (SparkModel model = SparkModel.of(modelDirectory.toString()).session(SESSION).open()) {
      Schedule schedule = Schedule.of(model.local(), Solver.DDIM, Spacing.LEADING, 2);
      SparkSampler sparkSampler = model.sampler(schedule).encoding(Encoding.FLOAT32);
      assertThat(sparkSampler.sample(0, 0, 1).schema().fieldNames()).contains("values");
      FileUtils.deleteDirectory(modelDirectory.toFile());
      ExecutorModelCache.closeIdleModels(_ -> true);
      sparkSampler.write(0, 3, 2, Format.TAR, directory.resolve("out").toString());

      var entries = readTarEntries(directory.resolve("out"));
      assertThat(entries.stream().map(Map.Entry::getKey))
          .containsExactly("000003.npy", "000003.cls", "000004.npy", "000004.cls");
      assertThat(new String(entries.get(1).getValue(), UTF_8)).isEqualTo("1");
      assertThat(new String(entries.get(3).getValue(), UTF_8)).isEqualTo("0");
      InputStream npyStream = new ByteArrayInputStream(entries.get(0).getValue());
      ArrayHeader header = Npy.readHeader(npyStream);
      assertThat(header.dimensions().stream().map(Long::intValue))
          .containsExactlyElementsOf(model.local().spec().shape().dimensions());
      try (Sampler sampler = model.local().sampler(schedule, 1)) {
        assertThat(
                ByteBuffer.wrap(npyStream.readAllBytes())
                    .order(ByteOrder.LITTLE_ENDIAN)
                    .asFloatBuffer())
            .isEqualTo(FloatBuffer.wrap(sampler.sample(0, 3, 1)));
      }
    }
  }

  @Test
  void leavesNoShardAfterPermanentFailure() throws IOException {
    FlakyFileSystem.REMAINING_FAILURES.set(2);
    try (SparkModel model = SparkModel.of("mnist").session(SESSION).open()) {
      SparkSampler sampler =
          model.sampler(Schedule.of(model.local(), Solver.DDIM, Spacing.LEADING, 1)).shardSize(2);
      assertThatThrownBy(() -> sampler.write(0, 0, 4, Format.TAR, "flaky:" + directory))
          .isInstanceOf(AdastepException.class)
          .hasMessageContaining("injected write failure");
      assertThat(listFileNames(directory)).noneMatch(name -> name.matches("part.*|_SUCCESS"));
    }
  }

  @Test
  void rejectsLatentPipelineAndImageToImageSchedule() throws IOException {
    String pipeline = LatentFixture.loadResource("dit").writeFiles(directory).toString();
    assertThatThrownBy(() -> SparkModel.of(pipeline).open())
        .hasMessageContaining("is a latent pipeline");
    try (SparkModel model = SparkModel.of("mnist").open()) {
      Schedule schedule = Schedule.of(model.local(), 4).cutToStrength(0.5);
      assertThatThrownBy(() -> model.sampler(schedule)).hasMessageContaining("image-to-image");
    }
  }

  @Test
  void overwritesOnlyOutputOfPreviousJob() throws IOException {
    String command = "sample --steps 1 --format tar --shard 1 --count ";
    assertThat(runSparkCommand(command + "2 --out", directory).exitCode()).isZero();
    assertThat(runSparkCommand(command + "1 --out", directory).stderr())
        .contains("another job's", "--overwrite");
    assertThat(readTarEntries(directory)).hasSize(2);

    assertThat(runSparkCommand(command + "1 --overwrite --out", directory).exitCode()).isZero();
    assertThat(readTarEntries(directory)).hasSize(1);

    Path unrelatedFile = Files.writeString(directory.resolve("notes.txt"), "unrelated");
    assertThat(runSparkCommand(command + "2 --overwrite --out", directory).stderr())
        .contains("contains notes.txt");
    assertThat(runSparkCommand(command + "2 --overwrite --out", unrelatedFile).stderr())
        .contains("is a file");
    Files.delete(unrelatedFile);
    Files.delete(directory.resolve(OutputDirectory.MANIFEST_NAME));
    assertThat(runSparkCommand(command + "2 --overwrite --out", directory).stderr())
        .contains("not from an Adastep job");
    assertThat(readTarEntries(directory)).hasSize(1);
  }

  @Test
  void recordsChecksumOfAllWeightsInManifest() throws IOException {
    Path modelDirectory = LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("model"));
    JsonObject originalManifest =
        runJobAndReadManifest(modelDirectory, directory.resolve("original"));
    Path copyDirectory = LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("copy"));
    assertThat(
            runJobAndReadManifest(copyDirectory, directory.resolve("unchanged"))
                .get("model_sha256"))
        .isEqualTo(originalManifest.get("model_sha256"));

    // Modifies the penultimate class embedding value, which the fingerprint does not sample.
    Path weightsFile = modelDirectory.resolve("diffusion_pytorch_model.safetensors");
    byte[] fileBytes = Files.readAllBytes(weightsFile);
    fileBytes[fileBytes.length - 6] ^= 1;
    Files.write(weightsFile, fileBytes);
    JsonObject changedManifest =
        runJobAndReadManifest(modelDirectory, directory.resolve("changed"));
    assertThat(changedManifest.get("fingerprint")).isEqualTo(originalManifest.get("fingerprint"));
    assertThat(changedManifest.get("model_sha256"))
        .isNotEqualTo(originalManifest.get("model_sha256"));
  }

  private static JsonObject runJobAndReadManifest(Path modelDirectory, Path outputDirectory)
      throws IOException {
    var result =
        runSparkCommand(
            "sample --steps 1 --format tar --count 1 --model",
            modelDirectory,
            "--out",
            outputDirectory);
    assertThat(result.exitCode()).as(result.stderr()).isZero();
    return JsonParser.parseString(
            Files.readString(outputDirectory.resolve(OutputDirectory.MANIFEST_NAME)))
        .getAsJsonObject();
  }

  @Test
  void followsSymbolicLinkAndRejectsFileExtension() throws IOException {
    String command = "sample --steps 1 --format tar --count 1 --overwrite --out";
    Path linkTarget = Files.createDirectory(directory.resolve("real"));
    Path link = Files.createSymbolicLink(directory.resolve("link"), linkTarget);
    assertThat(runSparkCommand(command, linkTarget).exitCode()).isZero();
    assertThat(runSparkCommand(command.replace("--count 1", "--count 2"), link).exitCode())
        .isZero();
    assertThat(link).isSymbolicLink();
    assertThat(readTarEntries(linkTarget)).hasSize(2);
    assertThat(runSparkCommand(command, directory.resolve("x.npy")).stderr())
        .contains("x.npy names a file");
  }

  @ParameterizedTest
  @CsvSource({"png, images", "float32, x.npy"})
  void readsTarShardsAsSampleSource(String encoding, String outputName) {
    Path shardDirectory = directory.resolve("shards");
    String command = "sample --steps 2 --count 3 ";
    runSparkCommand(
        command + "--shard 2 --format tar --encoding " + encoding + " --out", shardDirectory);
    runLocalCommand(command + "--device cpu --out", directory.resolve(outputName));
    assertThat(readSamples(shardDirectory))
        .hasSize(3)
        .isEqualTo(readSamples(directory.resolve(outputName)));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "--count 0 | got count=0, first=0",
        "--count 1 --first -1 | first=-1",
        "--count 1 --shard 0 | shard size must be at least 1",
        "--count 2000000 --shard 1 | limit of 1048576 shards",
        "--count 1 --batch 0 | batch must be at least 1",
        "--count 1 --device tpu | unknown device 'tpu'",
        "--count 1 --label 3 | mnist has no classes",
        "--count 1 --timesteps 1000 | 1000",
        "--count 1 --model exec:true | cannot be sent",
        "--count 1 --schedule absent.json | absent.json does not exist",
        "--count 1 --device cuda | Spark assigned 0",
        "--count 1 --precision float16 | executor driver cannot run mnist on cpu",
      })
  void rejectsInvalidInputWithoutWriting(String flags, String expectedMessage) {
    var result = runSparkCommand("sample " + flags + " --out", directory.resolve("out"));
    assertThat(result.exitCode()).isEqualTo(2);
    assertThat(result.stderr()).contains(expectedMessage).hasLineCount(1);
    assertThat(directory).isEmptyDirectory();
  }

  private static List<FloatBuffer> readSamples(Path dataPath) {
    List<FloatBuffer> samples = new ArrayList<>();
    SampleSource.open(dataPath, Shape.of(1, 16, 16))
        .readSamples(_ -> true, (_, sample) -> samples.add(FloatBuffer.wrap(sample.clone())));
    return samples;
  }

  private static List<String> listFileNames(Path path) throws IOException {
    try (Stream<Path> files = Files.list(path)) {
      return files.map(file -> file.getFileName().toString()).sorted().toList();
    }
  }

  private static List<Map.Entry<String, byte[]>> readParquetImages(Path path) {
    return SESSION.read().parquet(path.toString()).collectAsList().stream()
        .sorted(Comparator.comparingLong(row -> row.<Long>getAs("index")))
        .map(row -> Map.entry("%06d.png".formatted(row.getLong(0)), row.<byte[]>getAs("png")))
        .toList();
  }

  private static List<Map.Entry<String, byte[]>> readTarEntries(Path path) throws IOException {
    List<Map.Entry<String, byte[]>> entries = new ArrayList<>();
    for (String shardName :
        listFileNames(path).stream().filter(name -> name.endsWith(".tar")).toList()) {
      try (var tar = new TarArchiveInputStream(Files.newInputStream(path.resolve(shardName)))) {
        for (TarArchiveEntry entry = tar.getNextEntry();
            entry != null;
            entry = tar.getNextEntry()) {
          entries.add(Map.entry(entry.getName(), tar.readAllBytes()));
        }
      }
    }
    return entries;
  }
}
