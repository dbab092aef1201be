package adastep.cli;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.api.Device;
import adastep.bridge.FakeModelProcesses;
import adastep.model.Level;
import adastep.testing.Jvm;
import adastep.testing.ToyModels;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests {@code bridge}, {@code export} and {@code --model exec:}. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ExternalModelTest {
  private static final String TOY_MODEL_FLAG =
      "--model=exec:" + FakeModelProcesses.buildToyCommand();

  @TempDir Path directory;

  @Test
  void tunesSamplesAndExportsModelProcess() throws Exception {
    Path scheduleFile = directory.resolve("schedule.json");
    CommandResult.of(
            "tune",
            TOY_MODEL_FLAG,
            "--steps=4",
            "--budget=2000",
            "--for=sigmas",
            "--no-report",
            "--out",
            scheduleFile)
        .assertSucceeded();
    Path samplesFile = directory.resolve("x.npy");
    CommandResult.of(
            "sample", TOY_MODEL_FLAG, "--schedule", scheduleFile, "--count=3", "--out", samplesFile)
        .assertSucceeded();
    assertThat(Files.readString(samplesFile, StandardCharsets.ISO_8859_1)).contains("(3, 5, 7)");

    CommandResult exportResult =
        CommandResult.of("export", scheduleFile, "--to", "sigmas").assertSucceeded();
    assertThat(exportResult.out()).matches("([01]\\.\\d+,){4}0\\.0\n");
    assertThat(exportResult.err()).contains("euler");
    Path scriptFile = directory.resolve("tuned.py");
    CommandResult.of("export", scheduleFile, "--to", "diffusers", "--out", scriptFile)
        .assertSucceeded();
    assertThat(scriptFile).content().contains("def use(");
    CommandResult.of("export", scheduleFile, "--to", "csv", "--out", scheduleFile)
        .assertRejected("schedule.json");
    CommandResult.of("export", scheduleFile, "--to", "comfy")
        .assertRejected("diffusers, comfyui, python, sigmas, csv");
  }

  @Test
  void scheduleForSigmasIsTunedFromTheFirstSigmaTimesUnitNoise() throws IOException {
    Path scheduleFile = directory.resolve("schedule.json");
    CommandResult.of(
            "tune",
            TOY_MODEL_FLAG,
            "--for=sigmas",
            "--steps=4",
            "--start=0.6",
            "--budget=2000",
            "--no-report",
            "--out",
            scheduleFile)
        .assertSucceeded();
    CommandResult exportResult =
        CommandResult.of("export", scheduleFile, "--to", "sigmas").assertSucceeded();
    assertThat(exportResult.err()).doesNotContain("not times the first sigma");
    double[] sigmas =
        Stream.of(exportResult.out().strip().split(",", -1))
            .mapToDouble(Double::parseDouble)
            .toArray();

    float[] noise = new float[35];
    float[] expected = new float[noise.length];
    for (int i = 0; i < noise.length; i++) {
      noise[i] = (i - 17) / 8f;
      expected[i] = (float) runEuler(sigmas, noise[i]);
    }
    Path noiseFile = NpyArrays.writeSample(directory.resolve("z.npy"), List.of(5, 7), noise);
    Path samplesFile = directory.resolve("x.npy");
    CommandResult.of(
            "sample",
            TOY_MODEL_FLAG,
            "--schedule",
            scheduleFile,
            "--noise",
            noiseFile,
            "--out",
            samplesFile)
        .assertSucceeded();
    assertClose(NpyArrays.readFloats(samplesFile), expected, 1e-4);
  }

  /** Samples one element of the toy model as ComfyUI's {@code euler} does. */
  private static double runEuler(double[] sigmas, double noise) {
    double x = sigmas[0] * noise;
    for (int i = 0; i + 1 < sigmas.length; i++) {
      double denoised =
          ToyModels.BIMODAL_DENOISER.denoise(x, new Level(1 - sigmas[i], sigmas[i], sigmas[i]));
      x += (sigmas[i + 1] - sigmas[i]) * (x - denoised) / sigmas[i];
    }
    return x;
  }

  @Test
  void latentsOfAModelProcessAreNotWrittenAsImages() {
    String handshake = FakeModelProcesses.HANDSHAKE.replace("[5,7]", "[4,8,8],\"latent\":true");
    CommandResult.of(
            "sample",
            "--model=exec:" + FakeModelProcesses.buildSendCommand(handshake) + "; cat >/dev/null",
            "--out",
            directory.resolve("x.png"))
        .assertRejected("latents", ".npy");
  }

  @Test
  void rejectsInapplicableFlags() {
    String outputFlag = "--out=" + directory.resolve("out.npy");
    CommandResult.of("tune", "--for=sigmas", "--solver=unipc", outputFlag)
        .assertRejected("does not support --solver unipc", "dpmpp-2m");
    CommandResult.of("tune", "--for=sigmas", "--clip=on", outputFlag)
        .assertRejected("does not support clipping");
    CommandResult.of("sample", TOY_MODEL_FLAG, "--precision=float16", outputFlag)
        .assertRejected("--precision");
    CommandResult.of("sample", TOY_MODEL_FLAG, "--timeout=0", outputFlag)
        .assertRejected("--timeout must be positive");
    CommandResult.of("sample", "--timeout=5", outputFlag).assertRejected("only to an exec: model");
    CommandResult.of("sample", TOY_MODEL_FLAG, "--out", directory.resolve("grid.png"))
        .assertRejected("5x7");
  }

  @Test
  void executesCommandsOnlyFromModelFlag() throws Exception {
    Path markerFile = directory.resolve("marker");
    String modelName = "exec:touch " + markerFile;
    Path argumentFile =
        Files.writeString(directory.resolve("flags"), "'--model=" + modelName + "'");
    CommandResult.of("sample", "@" + argumentFile).assertRejected("@");
    try (Device device = Device.open("java")) {
      assertThatThrownBy(() -> device.load(modelName)).isInstanceOf(BadInputException.class);
    }
    assertThat(markerFile).doesNotExist();
  }

  @Test
  void bridgePrintsThePythonFile() {
    assertThat(CommandResult.of("bridge").assertSucceeded().out())
        .contains("def serve(", "def serve_pipeline(");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void terminationStopsModelProcessWithoutError(boolean forcibly) throws Exception {
    Path pidFile = directory.resolve("pid");
    Path logFile = directory.resolve("log");
    String modelCommand =
        FakeModelProcesses.buildSendCommand(FakeModelProcesses.HANDSHAKE)
            + "; read call; "
            + FakeModelProcesses.buildWorkerCommand(pidFile);
    Process process =
        Jvm.createProcessBuilder(
                Main.class.getName(),
                "tune",
                "--device=java",
                "--model=exec:" + modelCommand + "; wait",
                "--out=" + directory.resolve("schedule.json"))
            .redirectErrorStream(true)
            .redirectOutput(logFile.toFile())
            .start();
    try {
      while (pidFile.toFile().length() == 0) {
        assertThat(process.waitFor(10, TimeUnit.MILLISECONDS))
            .as(Files.readString(logFile))
            .isFalse();
      }
    } finally {
      if (forcibly) {
        process.destroyForcibly();
      } else {
        process.destroy();
      }
    }
    process.waitFor();
    FakeModelProcesses.awaitWorkerExit(pidFile);
    assertThat(logFile).content().doesNotContain("adastep: ", "Exception");
  }
}
