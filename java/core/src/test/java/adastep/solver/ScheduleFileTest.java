package adastep.solver;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.model.ScoreModel;
import adastep.testing.Fuzzing;
import adastep.testing.ToyModels;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Also a fuzz target. */
public class ScheduleFileTest {
  private static final ScoreModel MODEL = ToyModels.createImageModel(ToyModels.BIMODAL_DENOISER);
  private static final Schedule STOCHASTIC_SCHEDULE =
      Schedule.of(MODEL, Solver.DDIM, 800, 450, 0).withEta(0.3).withClip(MODEL, false);
  private static final Schedule FITTED_SCHEDULE =
      Schedule.of(MODEL, Solver.DDIM, 700, 5)
          .withWeights(List.of(List.of(0.1, 1.0 / 3), List.of(1e-9, 1.2, -0.2)));

  @TempDir Path directory;

  public static List<byte[]> createSeeds() {
    return List.of(
        ScheduleFile.toJson(STOCHASTIC_SCHEDULE).getBytes(UTF_8),
        ScheduleFile.toJson(FITTED_SCHEDULE).getBytes(UTF_8));
  }

  public static void fuzzerTestOneInput(byte[] input) {
    Fuzzing.checkParser(
        input,
        bytes -> Sampler.of(MODEL, ScheduleFile.fromJson(new String(bytes, UTF_8)), 1).close());
  }

  @Test
  void roundTripsScheduleExactly() {
    for (Schedule schedule : List.of(STOCHASTIC_SCHEDULE, FITTED_SCHEDULE)) {
      ScheduleFile.write(directory.resolve("s.json"), schedule);
      assertThat(ScheduleFile.read(directory.resolve("s.json"))).isEqualTo(schedule);
    }
    assertThat(ScheduleFile.toJson(STOCHASTIC_SCHEDULE))
        .containsIgnoringWhitespaces("\"timesteps\": [800, 450, 0]");
  }

  @Test
  void readsFormatVersionOne() {
    Schedule schedule =
        ScheduleFile.fromJson(
            """
            \uFEFF{"format_version": 1, "timesteps": [700, 5], "solver": "fitted", "eta": 0.0, "clip": 1.0,
             "weights": [[0.1, 0.9], [0, 1.2, -0.2]], "alphas": [0.08, 0.99], "sigmas": [0.99, 0.03],
             "model_fingerprint": "abc"}
            """);
    assertThat(schedule.timesteps()).containsExactly(700, 5);
    assertThat(schedule.weights().get(1)).containsExactly(0.0, 1.2, -0.2);
    assertThat(schedule.levels().get(1).sigma()).isEqualTo(0.03);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          "format_version": 1 | "format_version": 3 | format version 3
          "timesteps"         | "steps"             | "timesteps" is missing
          700                 | 3                   | must be decreasing
          700                 | "700"               | must be a finite number
          "fitted"            | "euler"             | unknown solver 'euler'
          "fitted"            | "ddim"              | weights require solver=fitted
          0.1,                | 0.1, 0.2,           | step 1 must have 2 to 2
          "toy"               | "toy",              | JSON object: syntax error at line
          """)
  void reportsFileNameAndCauseForInvalidFile(
      String originalText, String replacementText, String expectedMessage) throws IOException {
    Path file =
        Files.writeString(
            directory.resolve("invalid.json"),
            ScheduleFile.toJson(FITTED_SCHEDULE).replace(originalText, replacementText));
    assertThatThrownBy(() -> ScheduleFile.read(file))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("invalid.json", expectedMessage);
  }

  @Test
  void parsesOrRejectsMutatedFiles() {
    Fuzzing.checkMutations(createSeeds(), 1500, ScheduleFileTest::fuzzerTestOneInput);
  }
}
