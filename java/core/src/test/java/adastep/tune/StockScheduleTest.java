package adastep.tune;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.SamplingConfig;
import adastep.model.SchedulerSpec;
import adastep.model.Shape;
import adastep.schedule.internal.AlignYourSteps;
import adastep.solver.Solver;
import adastep.testing.ToyModels;
import java.util.List;
import java.util.OptionalDouble;
import java.util.Set;
import org.junit.jupiter.api.Test;

/** Tests which stock schedules are candidates for the result. */
class StockScheduleTest {
  @Test
  void selectsTheModelsSchedulerUnlessTheResultMustBeExportable() {
    SchedulerSpec scheduler =
        new SchedulerSpec(
            SchedulerSpec.Family.DDIM,
            "ddim",
            0,
            "leading",
            Double.NEGATIVE_INFINITY,
            new SchedulerSpec.Sigmas(
                SchedulerSpec.SigmaSpacing.TIMESTEPS,
                SchedulerSpec.Rounding.NONE,
                OptionalDouble.empty(),
                OptionalDouble.empty(),
                7,
                0),
            SchedulerSpec.FinalLevel.TIMESTEP_ZERO,
            List.of());
    ModelSpec spec =
        new ModelSpec(
            Shape.of(1),
            ToyModels.createLinearBetaScale(),
            Prediction.SAMPLE,
            false,
            SamplingConfig.DEFAULT,
            scheduler);
    // The model predicts 0, so only the scheduler's final level leaves a nonzero sample.
    Distance prefersNonzeroSample = (sample, _) -> new float[] {sample[0] == 0 ? 1 : 0};
    Tuner tuner =
        Tuner.of(ToyModels.of(spec, (_, _) -> 0))
            .steps(2)
            .budget(500)
            .solver(Solver.DDIM)
            .distance(prefersNonzeroSample);
    assertThat(getSelectedOrigin(tuner)).isEqualTo("scheduler");
    assertThat(getSelectedOrigin(tuner.allowedSolvers(Set.of(Solver.DDIM))))
        .isNotEqualTo("scheduler");
  }

  @Test
  void alignYourStepsDoesNotMatchOtherNoiseScales() {
    assertThat(AlignYourSteps.AYS.matchesScale(ToyModels.createLinearBetaScale())).isFalse();
    assertThat(AlignYourSteps.AYS.matchesScale(NoiseScale.continuousSigmas(0.03, 14.615))).isTrue();
  }

  private static String getSelectedOrigin(Tuner tuner) {
    return tuner.tune().evidence().orElseThrow().selected().candidate().origin();
  }
}
