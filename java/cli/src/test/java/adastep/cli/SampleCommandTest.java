package adastep.cli;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.api.Device;
import adastep.api.Model;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Purpose;
import adastep.data.ImageSink;
import adastep.data.PixelRange;
import adastep.data.SampleSource;
import adastep.model.Shape;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.Solver;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SampleCommandTest {
  static final Shape MNIST_SHAPE = Shape.of(1, 28, 28);

  @TempDir Path directory;

  @Test
  void defaultsToTenDdimSteps() throws IOException {
    Path gridFile = directory.resolve("grid.PNG");
    JsonObject result = runSample("--count", 2, "--out", gridFile, "--json").parseJson();
    assertThat(result.get("timesteps")).hasToString("[900,800,700,600,500,400,300,200,100,0]");
    assertThat(result.get("solver").getAsString()).isEqualTo("ddim");
    assertThat(ImageIO.read(gridFile.toFile()).getWidth()).isEqualTo(56);
  }

  @Test
  void twoDevicesMatchAndResumeSingleDeviceJob() throws IOException {
    Path singleDeviceDirectory = Files.createDirectory(directory.resolve("one"));
    Path twoDeviceDirectory = Files.createDirectory(directory.resolve("two"));
    for (String outputName : new String[] {"x.npy", "grid.png", "images"}) {
      sampleSevenImages("cpu", singleDeviceDirectory.resolve(outputName));
      sampleSevenImages("cpu,cpu", twoDeviceDirectory.resolve(outputName));
    }
    assertThat(twoDeviceDirectory.resolve("images/000005.png"))
        .hasSameBinaryContentAs(singleDeviceDirectory.resolve("images/000005.png"));
    Files.delete(singleDeviceDirectory.resolve("images/000005.png"));
    Files.delete(singleDeviceDirectory.resolve("images/000008.png"));
    JsonObject resumedResult =
        sampleSevenImages("cpu,cpu", singleDeviceDirectory.resolve("images"));
    assertThat(resumedResult.get("kept").getAsInt()).isEqualTo(5);
    assertThat(resumedResult.get("device").getAsString()).isEqualTo("cpu,cpu");
    for (String relativePath :
        new String[] {"x.npy", "grid.png", "images/000005.png", "images/000008.png"}) {
      assertThat(twoDeviceDirectory.resolve(relativePath))
          .hasSameBinaryContentAs(singleDeviceDirectory.resolve(relativePath));
    }
  }

  @Test
  void rejectsUnsupportedDeviceLists() {
    for (String deviceNames : new String[] {"cpu,cuda:0", "auto,auto", "cpu,"}) {
      CommandResult.of("sample", "--device", deviceNames, "--out", directory.resolve("x.npy"))
          .assertRejected("of one type");
    }
    CommandResult.of("profile", "--device", "cpu,cpu", "--out", directory.resolve("loss.csv"))
        .assertRejected("'cpu,cpu' names several devices");
  }

  @Test
  void allScheduleAndNoiseFlagsMatchApi() throws IOException {
    float[] expected;
    try (Device device = Device.open("cpu");
        Buffer noise = device.allocate(3 * 784)) {
      Model model = device.load("mnist");
      Schedule schedule = Schedule.of(model, Solver.DDIM, 500, 0).withEta(0.5);
      expected = model.sampler(schedule, 3).sample(9, 4, 3);
      ScheduleFile.write(directory.resolve("s.json"), schedule);
      device.kernels().normal(new Batch(784).moveTo(9, 4, 3), Purpose.START, 0, noise);
      writeSamples(directory.resolve("z.npy"), noise.toArray());
    }
    Path timestepFile =
        Files.writeString(directory.resolve("t.csv"), "Timestep;\r\n0;\r\n500;\r\n");
    Path outputPath = directory.resolve("x.npy");
    for (Object[] flags :
        new Object[][] {
          {"--schedule", directory.resolve("s.json"), "--count", 3},
          {"--timesteps", "500,0", "--eta", 0.5, "--count", 3, "--batch", 2},
          {"--timesteps", timestepFile, "--eta", 0.5, "--count", 3},
          {
            "--steps",
            2,
            "--spacing",
            "leading",
            "--eta",
            0.5,
            "--noise",
            directory.resolve("z.npy"),
            "--batch",
            2
          }
        }) {
      Files.deleteIfExists(outputPath);
      runSample(
              Stream.concat(
                      Stream.of(flags), Stream.of("--seed", 9, "--first", 4, "--out", outputPath))
                  .toArray())
          .assertSucceeded();
      assertClose(readSamples(outputPath), expected, 1e-5);
    }
    runSample(
            "--schedule",
            directory.resolve("s.json"),
            "--first",
            4,
            "--noise",
            directory.resolve("z.npy"),
            "--eta",
            0,
            "--out",
            outputPath)
        .assertSucceeded();
    float[] samplesFromNoiseFile = readSamples(outputPath);
    runSample("--timesteps", "500,0", "--seed", 9, "--first", 4, "--count", 3, "--out", outputPath)
        .assertSucceeded();
    assertClose(samplesFromNoiseFile, readSamples(outputPath), 1e-5);
  }

  @Test
  void resumesDirectoryJobOnlyWithSameSettings() throws IOException {
    Path outputDirectory = directory.resolve("new/digits");
    Object[] arguments = {
      "--steps", 2, "--count", 5, "--batch", 2, "--out", outputDirectory, "--json"
    };
    runSample(arguments).assertSucceeded();
    byte[] expectedBytes = Files.readAllBytes(outputDirectory.resolve("000003.png"));
    Files.delete(outputDirectory.resolve("000003.png"));
    assertThat(runSample(arguments).parseJson().get("kept").getAsInt()).isEqualTo(4);
    assertThat(outputDirectory.resolve("000003.png")).hasBinaryContent(expectedBytes);
    runSample("--steps", 2, "--count", 5, "--out", outputDirectory).assertSucceeded();
    runSample("--steps", 3, "--batch", 2, "--out", outputDirectory)
        .assertRejected("field \"schedule\"", "differs from the current value");
    runSample("--steps", 2, "--batch", 3, "--out", outputDirectory)
        .assertRejected("field \"batch\"", "is 2, but the current value is 3");
    runSample("--steps", 1, "--count", 1, "--out", outputDirectory, "--overwrite")
        .assertSucceeded();
    assertThat(outputDirectory.toFile().list((_, name) -> name.endsWith(".png")))
        .containsOnly("000000.png");
  }

  @Test
  void rejectsInvalidInputWithoutWritingFiles() throws IOException {
    Path outputPath = directory.resolve("x.npy");
    runSample("--timesteps", "1000,5", "--out", outputPath).assertRejected("1000", "out of range");
    runSample("--timesteps", "5", "--steps", 3, "--out", outputPath).assertRejected("only one of");
    runSample("--count", 0, "--out", outputPath).assertRejected("--count");
    runSample("--batch", 0, "--out", outputPath).assertRejected("--batch");
    runSample("--first", -1, "--out", outputPath).assertRejected("--first");
    runSample("--noise", directory.resolve("absent.npy"), "--out", outputPath)
        .assertRejected("absent.npy", "no such file");
    runSample("--out", directory.resolve("x.jpg")).assertRejected("x.jpg");
    runSample("--out", directory.resolve("absent/x.png")).assertRejected("no such directory");
    runSample("--count", 50_000, "--out", directory.resolve("x.png"))
        .assertRejected("a grid holds");
    assertThat(directory).isEmptyDirectory();
    Path noiseFile = writeSamples(directory.resolve("z.npy"), new float[784]);
    runSample("--noise", noiseFile, "--out", noiseFile).assertRejected("also the input");
    runSample("--noise", noiseFile, "--count", 2, "--out", outputPath)
        .assertRejected("has a sample count of 1");
    runSample("--out", noiseFile + "/").assertRejected("a file with that name already exists");
  }

  static Path writeSamples(Path file, float[] samples) {
    int sampleCount = samples.length / MNIST_SHAPE.elements();
    ImageSink sink = ImageSink.ofNpyFile(file);
    sink.beginOutput(MNIST_SHAPE, 0, sampleCount);
    sink.accept(0, sampleCount, FloatBuffer.wrap(samples));
    sink.finishOutput();
    return file;
  }

  private static float[] readSamples(Path file) {
    SampleSource source = SampleSource.open(file, MNIST_SHAPE, PixelRange.SIGNED, null);
    FloatBuffer samples = FloatBuffer.allocate((int) source.size() * MNIST_SHAPE.elements());
    source.readSamples(_ -> true, (_, sample) -> samples.put(sample));
    return samples.array();
  }

  private static JsonObject sampleSevenImages(String deviceNames, Path outputPath) {
    String arguments =
        "sample --timesteps 500,0 --eta 1 --first 3 --count 7 --batch 2 --json --device";
    return CommandResult.of(
            Stream.concat(
                    Stream.of(arguments.split(" ", -1)),
                    Stream.of(deviceNames, "--out", outputPath))
                .toArray())
        .parseJson();
  }

  private static CommandResult runSample(Object... flags) {
    return CommandResult.of(
        Stream.concat(Stream.of("sample", "--device", "cpu"), Stream.of(flags)).toArray());
  }
}
