package adastep.pipeline;

import static adastep.testing.FloatAssertions.assertClose;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.BadInputException;
import adastep.backend.JavaBackend;
import adastep.backend.Precision;
import adastep.backend.ReferenceBackend;
import adastep.checkpoint.Checkpoint;
import adastep.checkpoint.format.Config;
import adastep.model.HostModel;
import adastep.model.ModelSpec;
import adastep.model.Prediction;
import adastep.model.ScoreModel;
import adastep.nn.unet.UNetConfig;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.Solver;
import com.google.gson.Gson;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Compares default schedules with the output of {@code bench/peers/scheduler_fixtures.py}. */
class SchedulersTest {
  /** {@code runs} maps a step count to the encoded timesteps and samples. */
  private record ReferenceCase(JsonObject config, Map<Integer, List<String>> runs) {}

  private record ReferenceData(long seed, JsonObject network, List<ReferenceCase> cases) {}

  private static ReferenceData referenceData;

  @BeforeAll
  static void readReferenceData() throws IOException {
    try (InputStream in = SchedulersTest.class.getResourceAsStream("schedulers.json")) {
      referenceData =
          new Gson().fromJson(new String(in.readAllBytes(), UTF_8), ReferenceData.class);
    }
  }

  @TestFactory
  Stream<DynamicTest> defaultSchedulesMatchDiffusers(@TempDir Path directory) {
    assertThat(referenceData.cases).hasSizeGreaterThan(200);
    return referenceData.cases.stream()
        .map(testCase ->
            DynamicTest.dynamicTest(
                testCase.config.toString(), () -> checkCase(testCase, directory)));
  }

  @ParameterizedTest
  @EnumSource(Spacing.class)
  void singleStepStartsAtMaxTimestep(Spacing spacing) {
    assertThat(spacing.timesteps(createAnalyticModel("{}").spec(), 1)).containsExactly(999);
  }

  @Test
  void noisePredictionOnCosineBetasSkipsNearZeroAlpha() {
    ScoreModel model =
        createAnalyticModel(
            "{_class_name: UniPCMultistepScheduler, beta_schedule: squaredcos_cap_v2}");
    assertThat(Schedule.of(model, 5).timesteps()).containsExactly(995, 799, 599, 400, 200);
  }

  @Test
  void unimplementedSolverVariantIsListed() {
    ScoreModel model =
        createAnalyticModel(
            "{_class_name: UniPCMultistepScheduler, solver_order: 3, solver_type: bh1}");
    assertThat(model.spec().scheduler().ignoredOptions())
        .containsExactly("solver_order", "solver_type");
    assertThat(Schedule.of(model, 5).solver()).isEqualTo(Solver.UNIPC);
  }

  @Test
  void interpolatedLevelsAreRejectedByAModelWithOtherBetas() {
    String configTemplate =
        "{_class_name: EulerDiscreteScheduler, use_karras_sigmas: true, beta_end: %s}";
    Schedule schedule = Schedule.of(createAnalyticModel(configTemplate.formatted(0.02)), 5);
    assertThatThrownBy(
            () -> Sampler.of(createAnalyticModel(configTemplate.formatted(0.012)), schedule, 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("other noise levels");
  }

  private static void checkCase(ReferenceCase testCase, Path directory) throws IOException {
    ScoreModel analyticModel = createAnalyticModel(testCase.config.toString());
    if (!analyticModel.spec().isConsistencyModel()) {
      checkRuns(analyticModel, testCase);
      return;
    }
    Files.writeString(directory.resolve("config.json"), referenceData.network.toString());
    Files.writeString(directory.resolve("scheduler_config.json"), testCase.config.toString());
    try (Denoiser model =
        Denoiser.load(
            Checkpoint.seeded(directory, referenceData.seed),
            new ReferenceBackend(),
            Precision.FLOAT32)) {
      checkRuns(model, testCase);
    }
  }

  private static void checkRuns(ScoreModel model, ReferenceCase testCase) {
    testCase.runs.forEach((steps, encodedRun) -> {
      Schedule schedule = Schedule.of(model, steps);
      assertThat(ScheduleFile.fromJson(ScheduleFile.toJson(schedule))).isEqualTo(schedule);
      try (Sampler sampler = Sampler.of(model, schedule, 2)) {
        float[] timesteps = Fixture.decodeFloats(encodedRun.get(0));
        assertThat(schedule.timesteps()).hasSameSizeAs(timesteps);
        for (int i = 0; i < timesteps.length; i++) {
          assertThat(schedule.timesteps()[i])
              .isCloseTo(timesteps[i], within(1e-4 * (1 + timesteps[i])));
        }
        assertClose(
            sampler.sample(referenceData.seed, 0, 2),
            Fixture.decodeFloats(encodedRun.get(1)),
            1e-4);
      } catch (AssertionError e) {
        throw new AssertionError(testCase.config + ", steps=" + steps + ": " + e.getMessage(), e);
      }
    });
  }

  /** Returns the fixture script's {@code predict} model, configured by {@code schedulerJson}. */
  private static ScoreModel createAnalyticModel(String schedulerJson) {
    Config networkConfig =
        Config.parse("network", referenceData.network.toString().getBytes(UTF_8));
    ModelSpec spec =
        SchedulerConfig.readModelSpec(
            Config.parse("scheduler", schedulerJson.getBytes(UTF_8)),
            new UNetConfig(networkConfig, false));
    return new HostModel(
        spec,
        new JavaBackend(),
        "analytic",
        (x, level, firstIndex, sampleCount, output) -> {
          double alpha = Math.exp(-0.0001 - 5 * Math.pow(level.time() / 999, 2));
          double sigma = Math.sqrt(1 - alpha * alpha);
          for (int i = 0; i < sampleCount * spec.shape().elements(); i++) {
            double x0 = 1.2 * Math.tanh(alpha * x[i] / (sigma * sigma + 0.5 * alpha * alpha));
            double noise = (x[i] - alpha * x0) / (sigma + 0.01);
            output[i] =
                (float)
                    (spec.prediction() == Prediction.NOISE ? noise : alpha * noise - sigma * x0);
          }
        });
  }
}
