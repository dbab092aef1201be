package adastep.solver;

import static adastep.testing.FloatAssertions.assertClose;
import static adastep.testing.ToyModels.BIMODAL_DENOISER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.model.HostModel;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.Shape;
import adastep.schedule.Spacing;
import adastep.testing.ToyModels;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class StepperTest {
  private final HostModel model = (HostModel) ToyModels.createImageModel(BIMODAL_DENOISER);
  private final ModelSpec spec = model.spec();

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "FITTED")
  void matchesSamplerAcrossRestarts(Solver solver) {
    Schedule schedule = Schedule.of(model, solver, Spacing.QUADRATIC, 7);
    Stepper stepper = new Stepper(spec, schedule, 3);
    try (Sampler sampler = Sampler.of(model, schedule, 2)) {
      for (long seed = 0; seed < 2; seed++) {
        assertThat(runRemainingSteps(stepper, stepper.start(seed, 40)))
            .isEqualTo(sampler.sample(seed, 40, 3));
      }
    }
    assertThat(stepper.level()).isEqualTo(Level.CLEAN);
  }

  @Test
  void startsAtGivenTimestep() {
    Stepper stepperFromTimestep =
        Stepper.from(500, spec, Schedule.of(model, Solver.UNIPC, 900, 600, 300, 9), 1);
    Stepper truncatedStepper = new Stepper(spec, Schedule.of(model, Solver.UNIPC, 500, 300, 9), 1);
    float[] x = truncatedStepper.start(3, 0);
    assertThat(runRemainingSteps(stepperFromTimestep, x.clone()))
        .isEqualTo(runRemainingSteps(truncatedStepper, x));
  }

  @Test
  void ddimMatchesEulerStepOnFlowScale() {
    var flowSpec = new ModelSpec(Shape.of(3), NoiseScale.flow(), Prediction.VELOCITY);
    Schedule schedule =
        Schedule.of(ToyModels.of(flowSpec, BIMODAL_DENOISER), Solver.DDIM, 1, 0.7, 0.15);
    Stepper stepper = new Stepper(flowSpec, schedule, 1);
    float[] x = {0.3f, -1, 2};
    float[] velocity = {1.5f, 0.25f, -2};
    for (double stepSize : new double[] {0.3, 0.55, 0.15}) {
      float[] expectedState = x.clone();
      for (int i = 0; i < x.length; i++) {
        expectedState[i] -= (float) (stepSize * velocity[i]);
      }
      stepper.step(x, velocity);
      assertClose(x, expectedState, 1e-6);
    }
  }

  @Test
  void rejectsInvalidArgumentsAndExtraSteps() {
    Schedule schedule = Schedule.of(model, Solver.DDIM, 500);
    Stepper stepper = new Stepper(spec, schedule, 1);
    float[] x = new float[64];
    float[] nonFiniteOutput = x.clone();
    nonFiniteOutput[9] = Float.NaN;
    assertThatThrownBy(() -> stepper.step(x, new float[63])).hasMessageContaining("63 floats");
    assertThatThrownBy(() -> stepper.step(x, nonFiniteOutput))
        .hasMessageContaining("output is not finite");
    stepper.step(x, x);
    assertThatThrownBy(() -> stepper.step(x, x)).hasMessageContaining("restart");

    Schedule fittedSchedule = schedule.withWeights(List.of(List.of(0.0, 1.0)));
    assertThatThrownBy(() -> Stepper.from(400, spec, fittedSchedule, 1))
        .hasMessageContaining("at timestep 500, not on states at timestep 400");
    var otherSpec =
        new ModelSpec(spec.shape(), NoiseScale.continuousSigmas(1, 999), spec.prediction());
    assertThatThrownBy(() -> new Stepper(otherSpec, schedule, 1))
        .hasMessageContaining("other noise levels");
  }

  private float[] runRemainingSteps(Stepper stepper, float[] x) {
    float[] output = new float[x.length];
    while (stepper.hasNext()) {
      model.function().predict(x, stepper.level(), 0, x.length / 64, output);
      stepper.step(x, output);
    }
    return x;
  }
}
