package adastep.cli;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Path;
import java.util.stream.Stream;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.api.io.TempDir;

/**
 * Downloads a trained model by name. {@code bench/peers/hub_fixture.py} records the expected output
 * with diffusers.
 */
@EnabledIfSystemProperty(
    named = "adastep.hub",
    matches = "true",
    disabledReason = "downloads a model: set -Dadastep.hub=true")
@Timeout(900)
class HubModelTest {
  @TempDir Path directory;

  @Test
  void defaultScheduleMatchesDiffusers() throws IOException, URISyntaxException {
    Path outputFile = directory.resolve("x.npy");
    runCommand("sample", "--seed=7", "--count=1", "--out", outputFile).assertSucceeded();
    Path expectedFile = Path.of(getClass().getResource("ddpm-cifar10-32.npy").toURI());
    assertClose(NpyArrays.readFloats(outputFile), NpyArrays.readFloats(expectedFile), 1e-4);
  }

  @Test
  void tunedScheduleReducesErrorAndSamples() throws IOException {
    Path scheduleFile = directory.resolve("schedule.json");
    JsonObject tuningResult =
        runCommand("tune", "--steps=3", "--budget=364", "--json", "--out", scheduleFile)
            .parseJson();
    JsonObject baseline = tuningResult.getAsJsonArray("candidates").get(0).getAsJsonObject();
    assertThat(tuningResult.get("error").getAsDouble())
        .isLessThan(baseline.get("error").getAsDouble());
    assertThat(directory.resolve("report.html")).isNotEmptyFile();

    Path gridFile = directory.resolve("grid.png");
    runCommand("sample", "--schedule", scheduleFile, "--count=4", "--out", gridFile)
        .assertSucceeded();
    assertThat(ImageIO.read(gridFile.toFile()).getWidth()).isEqualTo(64);
  }

  private static CommandResult runCommand(Object... arguments) {
    Stream<String> modelFlags = Stream.of("--model=google/ddpm-cifar10-32", "--device=cpu");
    return CommandResult.of(Stream.concat(Stream.of(arguments), modelFlags).toArray());
  }
}
