package adastep.export;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.testing.ToyModels;
import adastep.tune.Tuner;
import java.util.List;
import java.util.Locale;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class ExportFormatTest {
  private static final NoiseScale BETA_SCALE =
      NoiseScale.ofAlphaBars(new double[] {0.8, 0.5, 0.2, 0});
  private static final NoiseScale SIGMA_SCALE = NoiseScale.continuousSigmas(0, 1e8);
  private static final NoiseScale FLOW_SCALE = NoiseScale.flow();

  @Test
  void formatsSigmasPerScaleTypeIndependentlyOfLocale() {
    Locale originalLocale = Locale.getDefault();
    Locale.setDefault(Locale.GERMANY);
    try {
      assertThat(exportSigmas(createSchedule(BETA_SCALE, Solver.DPMPP_2M, 2, 1, 0)))
          .isEqualTo("2.0,1.0,0.5,0.0\n");
      assertThat(exportSigmas(createSchedule(FLOW_SCALE, Solver.DDIM, 1, 0.25)))
          .isEqualTo("1.0,0.25,0.0\n");
      assertThat(exportSigmas(createSchedule(FLOW_SCALE, Solver.DDIM, 1))).isEqualTo("1.0,0.0\n");
      assertThat(exportSigmas(createSchedule(SIGMA_SCALE, Solver.DDIM, 2e7, 1e-7)))
          .isEqualTo("20000000.0,0.0000001,0.0\n");
    } finally {
      Locale.setDefault(originalLocale);
    }
  }

  @Test
  void remarksListSettingsThatSigmasOmit() {
    Schedule clippedSchedule =
        createSchedule(BETA_SCALE, Solver.DDIM, 1, 0)
            .withClip(createModel(BETA_SCALE), true)
            .withEta(1);
    assertThat(String.join("\n", ExportFormat.SIGMAS.exportSchedule(clippedSchedule).remarks()))
        .contains("euler_ancestral", "clipping", "--for sigmas", "unit noise times 1.41421356");
    assertThat(
            ExportFormat.SIGMAS
                .exportSchedule(createSchedule(FLOW_SCALE, Solver.DDIM, 1, 0.5))
                .remarks())
        .containsExactly("Use these with the sampler euler.");
  }

  @Test
  void remarksNameEquivalentSamplers() {
    assertThat(getUsageRemark(createSchedule(BETA_SCALE, Solver.DDIM, 2).withEta(1)))
        .contains("euler_ancestral,", "euler_a.");
    assertThat(getUsageRemark(createSchedule(BETA_SCALE, Solver.DPMPP_2M, 2)))
        .contains("dpmpp_2m,", "dpm++2m.");
    assertThat(getUsageRemark(createSchedule(BETA_SCALE, Solver.DPMPP_2M_SDE, 2)))
        .contains("dpmpp_2m_sde,", "dpm++2m_sde.");
    assertThat(getUsageRemark(createSchedule(BETA_SCALE, Solver.IPNDM, 2)))
        .contains("the sampler ipndm");
    assertThat(ExportFormat.SIGMAS.computeLimits(BETA_SCALE, 0).solvers()).contains(Solver.IPNDM);
    assertThat(ExportFormat.SIGMAS.computeLimits(FLOW_SCALE, 0).solvers())
        .containsExactly(Solver.DDIM, Solver.DPMPP_2M_SDE);
    assertThat(exportSigmas(createSchedule(FLOW_SCALE, Solver.DPMPP_2M_SDE, 1, 0.5)))
        .isEqualTo("0.999755919,0.5,0.0\n");
  }

  @Test
  void rejectsUnsupportedScheduleAndSuggestsCommand() {
    String suggestedCommand = "adastep tune --steps 1 --for sigmas";
    assertRejected(
        ExportFormat.SIGMAS,
        createFittedSchedule(),
        "fitted",
        "adastep tune --steps 2 --for sigmas");
    assertRejected(
        ExportFormat.SIGMAS,
        createSchedule(FLOW_SCALE, Solver.DPMPP_2M, 1),
        "on a flow model",
        suggestedCommand);
    assertRejected(
        ExportFormat.SIGMAS,
        createSchedule(FLOW_SCALE, Solver.DDIM, 1).withEta(1),
        "with eta",
        suggestedCommand);
    assertRejected(
        ExportFormat.SIGMAS,
        createSchedule(BETA_SCALE, Solver.DDIM, 3),
        "zero SNR",
        suggestedCommand);
    assertRejected(
        ExportFormat.DIFFUSERS,
        createSchedule(SIGMA_SCALE, Solver.DDIM, 80),
        "plain sigmas",
        "--to sigmas");
    assertRejected(
        ExportFormat.DIFFUSERS,
        createSchedule(NoiseScale.continuousBetas(0.1, 20), Solver.DDIM, 0.5),
        "continuous");
  }

  @Test
  void acceptsScheduleTunedWithinLimits() {
    for (NoiseScale scale :
        List.of(BETA_SCALE, FLOW_SCALE, NoiseScale.continuousSigmas(0.002, 80))) {
      ExportFormat.Limits limits = ExportFormat.SIGMAS.computeLimits(scale, 0);
      Tuner tuner =
          Tuner.of(createModel(scale)).steps(2).budget(1000).allowedSolvers(limits.solvers());
      limits.startTimestep().ifPresent(tuner::start);
      assertThat(exportSigmas(tuner.tune().schedule())).matches("(\\d+\\.\\d+,){2}0\\.0\n");
    }
  }

  @Test
  void csvHasOneRowPerCallWithFittedWeights() {
    assertThat(String.join("", ExportFormat.CSV.exportSchedule(createFittedSchedule()).chunks()))
        .isEqualTo(
            """
            timestep,alpha,sigma,on_state,on_prediction_0,on_prediction_1
            1,0,1,0.5,0.25,0
            0.5,0.5,0.5,0,2,-1
            """);
  }

  @ParameterizedTest
  @EnumSource(names = {"DIFFUSERS", "COMFYUI", "PYTHON"})
  void scriptContainsSolverRowsAndNoScheduleText(ExportFormat format) {
    Schedule fittedSchedule = createFittedSchedule();
    Schedule injectedSchedule =
        new Schedule(
                fittedSchedule.levels(),
                Solver.FITTED,
                0,
                2,
                fittedSchedule.weights(),
                "\"\"\"\nimport injected")
            .withNetworkFingerprint("\"\nimport injected");
    assertThat(exportText(format, injectedSchedule))
        .contains("SCALE = \"flow\"\nCLIP = 2\n", "weights=[0, 0, 2],", "history=[-1],")
        .containsOnlyOnce("SOLVER = ")
        .containsOnlyOnce("class Stepper:")
        .doesNotContain("injected", "from stepper", "from pipeline_inspection");
  }

  @Test
  void everyFormatAppliesOrRejectsGuidanceAndStrength() {
    Schedule schedule =
        createSchedule(BETA_SCALE, Solver.DDIM, 2, 1)
            .withGuidance(List.of(7.5, 1.0))
            .withStrength(0.6);
    for (ExportFormat format :
        List.of(ExportFormat.DIFFUSERS, ExportFormat.COMFYUI, ExportFormat.PYTHON)) {
      assertThat(exportText(format, schedule))
          .containsSubsequence(
              "STARTS_FROM_IMAGE = True\nSTRENGTH = 0.6\n",
              "level=[2, ",
              "guidance=7.5,",
              "guidance=1.0,");
    }
    assertThat(exportText(ExportFormat.CSV, schedule).lines())
        .extracting(line -> line.substring(line.lastIndexOf(',') + 1))
        .containsExactly("guidance", "7.5", "1");
    assertRejected(ExportFormat.SIGMAS, schedule, "guidance", "--for sigmas", "--to comfyui");
    assertThat(ExportFormat.SIGMAS.computeLimits(BETA_SCALE, 0).supportsStepGuidance()).isFalse();
    assertThat(
            ExportFormat.SIGMAS.exportSchedule(schedule.withGuidance(List.of(3.0, 3.0))).remarks())
        .contains(
            "Set cfg to 3.",
            "It was tuned to start from an image that is noised to the first sigma.");
  }

  @Test
  void onlyStepperSupportsContinuousBetas() {
    Schedule schedule = createSchedule(NoiseScale.continuousBetas(0.1, 20), Solver.UNIPC, 1, 0.5);
    assertThat(exportText(ExportFormat.PYTHON, schedule)).contains("level=[1.0, ", "level=[0.5, ");
    assertRejected(ExportFormat.COMFYUI, schedule, "continuous betas", "--to python");
  }

  private static String exportText(ExportFormat format, Schedule schedule) {
    return String.join("", format.exportSchedule(schedule).chunks());
  }

  private static void assertRejected(
      ExportFormat format, Schedule schedule, String... expectedSubstrings) {
    assertThatThrownBy(() -> format.exportSchedule(schedule))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(expectedSubstrings);
  }

  private static String getUsageRemark(Schedule schedule) {
    return ExportFormat.SIGMAS.exportSchedule(schedule).remarks().getFirst();
  }

  private static String exportSigmas(Schedule schedule) {
    return String.join("", ExportFormat.SIGMAS.exportSchedule(schedule).chunks());
  }

  private static Schedule createFittedSchedule() {
    return createSchedule(FLOW_SCALE, Solver.DDIM, 1, 0.5)
        .withWeights(List.of(List.of(0.5, 0.25), List.of(0.0, 2.0, -1.0)));
  }

  private static Schedule createSchedule(NoiseScale scale, Solver solver, double... timesteps) {
    return Schedule.of(createModel(scale), solver, timesteps);
  }

  private static ScoreModel createModel(NoiseScale scale) {
    return ToyModels.of(
        new ModelSpec(Shape.of(4), scale, Prediction.SAMPLE), ToyModels.BIMODAL_DENOISER);
  }
}
