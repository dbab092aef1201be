package adastep.tune;

import static adastep.testing.ToyModels.BIMODAL_DENOISER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.model.HostModel;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.Solver;
import adastep.solver.Stepper;
import adastep.testing.ToyModels;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Tests that a schedule accepts only the type of initial state that it was tuned on. */
class InitialStateTest {
  private static final double START_TIMESTEP = 300;
  private static final int SAMPLE_COUNT = 16;

  private final HostModel model = (HostModel) ToyModels.createImageModel(BIMODAL_DENOISER);
  private final ModelSpec spec = model.spec();

  @Test
  void rejectsNoiseFittedWeightsForNoisedSamples() {
    Schedule schedule = createTuner().start(START_TIMESTEP).tune().schedule();
    assertThatThrownBy(() -> Stepper.from(START_TIMESTEP, spec, schedule, 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("pure noise", "Tuner.startFromStates(300)");
  }

  @Test
  void tuningOnStatesHalvesDdimErrorOnNoisedSamples() {
    Tuning tuning = createTuner().startFromStates(START_TIMESTEP).tune();
    Schedule tunedSchedule = ScheduleFile.fromJson(ScheduleFile.toJson(tuning.schedule()));
    double[] allTimesteps =
        IntStream.rangeClosed(0, (int) START_TIMESTEP).asDoubleStream().toArray();
    float[] referenceSamples = denoiseSamples(Schedule.of(model, Solver.DPMPP_2M, allTimesteps));
    double[] uniformTimesteps = {300, 225, 150, 75};
    double ddimError =
        Distance.RMS.between(
            denoiseSamples(Schedule.of(model, Solver.DDIM, uniformTimesteps)), referenceSamples);

    assertThat(Distance.RMS.between(denoiseSamples(tunedSchedule), referenceSamples))
        .isLessThan(ddimError / 2);
    assertThat(tuning.callCount()).isLessThanOrEqualTo(3000);
    assertThatThrownBy(() -> Sampler.of(model, tunedSchedule, 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("cannot start from noise");
  }

  private Tuner createTuner() {
    return Tuner.of(model).steps(4).solver(Solver.FITTED).budget(3000);
  }

  private float[] denoiseSamples(Schedule schedule) {
    Random random = new Random(0);
    Level level = spec.scale().getLevel(START_TIMESTEP);
    float[] x = new float[SAMPLE_COUNT * spec.shape().elements()];
    for (int i = 0; i < x.length; i++) {
      x[i] =
          (float)
              ((random.nextBoolean() ? 1 : -1) * level.alpha()
                  + level.sigma() * random.nextGaussian());
    }
    float[] output = new float[x.length];
    Stepper stepper = Stepper.from(START_TIMESTEP, spec, schedule, SAMPLE_COUNT);
    while (stepper.hasNext()) {
      model.function().predict(x, stepper.level(), 0, SAMPLE_COUNT, output);
      stepper.step(x, output);
    }
    return x;
  }
}
