package adastep.tune;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.backend.Purpose;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.Solver;
import adastep.testing.ToyModels;
import adastep.tune.internal.FloatVectors;
import java.util.Arrays;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Tests every solver and method on Gaussian data, whose exact solution is known. */
class NoiseScaleTuningTest {
  private static final double DATA_STD_DEV = 0.5;
  private static final Shape SHAPE = Shape.of(3, 2);

  static Stream<Named<ScoreModel>> createModels() {
    return Stream.of(
        createModel("betas", ToyModels.createLinearBetaScale(), Prediction.V),
        createModel("continuous betas", NoiseScale.continuousBetas(0.1, 20), Prediction.SCORE),
        createModel(
            "sigmas",
            NoiseScale.ofSigmas(tabulateSigmas(i -> 0.01 * Math.pow(1.009, i))),
            Prediction.NOISE),
        createModel("continuous sigmas", NoiseScale.continuousSigmas(0.002, 80), Prediction.SAMPLE),
        createModel(
            "flow", NoiseScale.ofFlowSigmas(tabulateSigmas(i -> i / 999.0)), Prediction.VELOCITY),
        createModel("continuous flow", NoiseScale.flow(), Prediction.VELOCITY));
  }

  @ParameterizedTest
  @MethodSource("createModels")
  void everySolverMatchesDataStdDev(ScoreModel model) {
    for (Solver solver : Solver.values()) {
      // Consistency sampling is exact only for a consistency model, not for a posterior mean.
      if (solver != Solver.FITTED && solver != Solver.CONSISTENCY) {
        // A flow scale's first entry has zero SNR, where Eq. 4 cannot start.
        double[] timesteps = Spacing.LOGSNR.timesteps(model.spec(), 200);
        Schedule schedule = Schedule.of(model, solver, Arrays.copyOfRange(timesteps, 1, 200));
        assertThat(FloatVectors.computeRms(generateSamples(model, schedule, 256)))
            .as(solver.toString())
            .isCloseTo(DATA_STD_DEV, within(0.04));
      }
    }
  }

  @ParameterizedTest
  @MethodSource("createModels")
  void tunesWithEveryMethodAndSolver(ScoreModel model) {
    for (Method method : Method.values()) {
      Tuning tuning = createTuner(model).method(method).tune();
      Schedule tunedSchedule = ScheduleFile.fromJson(ScheduleFile.toJson(tuning.schedule()));
      assertThat(tunedSchedule).isEqualTo(tuning.schedule());
      if (method.usesBoundOnly()) {
        assertThat(tuning.boundTuner().computeBound(tunedSchedule.timesteps()))
            .as(method.toString())
            .isLessThan(tuning.boundTuner().computeBound(tuning.baseline().timesteps()));
      } else {
        assertThat(computeError(model, tunedSchedule))
            .as(method.toString())
            .isLessThan(computeError(model, tuning.baseline()));
      }
    }
    for (Solver solver : Solver.values()) {
      Tuning tuning = createTuner(model).solver(solver).tune();
      Evidence evidence = tuning.evidence().orElseThrow();
      assertThat(tuning.schedule().solver()).isEqualTo(solver);
      double error = evidence.selected().candidate().error().mean();
      assertThat(error).as(solver.toString()).isFinite();
      // With a stochastic solver and few seeds, the baseline may be selected.
      if (!tuning.schedule().isStochastic()) {
        assertThat(error)
            .as(solver.toString())
            .isLessThan(evidence.getBaseline().candidate().error().mean());
      }
    }
  }

  @Test
  void continuousBetasApproximateLinearBetas() {
    assertThat(NoiseScale.continuousBetas(0.1, 20).getLevel(0.5).alpha())
        .isCloseTo(ToyModels.createLinearBetaScale().getLevel(499).alpha(), within(2e-3));
  }

  @Test
  void rejectsNonIncreasingOrOutOfRangeLevels() {
    assertThatThrownBy(() -> NoiseScale.ofSigmas(new double[] {80, 1}))
        .hasMessageContaining("sigma at timestep 1 is 1.0");
    assertThatThrownBy(() -> NoiseScale.ofFlowSigmas(new double[] {0.5, 2}))
        .hasMessageContaining("sigma at timestep 1 is 2.0");
    assertThatThrownBy(() -> NoiseScale.ofSigmas(new double[] {0}))
        .hasMessageContaining("strictly increasing");
    assertThatThrownBy(() -> NoiseScale.continuousSigmas(80, 1))
        .hasMessageContaining("minSigma < maxSigma");
    assertThatThrownBy(() -> NoiseScale.continuousBetas(-1, 20))
        .hasMessageContaining("betaStart >= 0");
  }

  private static Tuner createTuner(ScoreModel model) {
    return Tuner.of(model).steps(5).budget(2000);
  }

  /** Returns the RMS error of {@code schedule}. The exact solution is the scaled initial noise. */
  private static double computeError(ScoreModel model, Schedule schedule) {
    float[] exactSamples = new float[16 * SHAPE.elements()];
    var backend = model.backend();
    try (var noise = backend.allocate(exactSamples.length)) {
      var batch = model.spec().newBatch().moveTo(0, 0, 16);
      backend.kernels().normal(batch, Purpose.START, 0, noise);
      float[] z = noise.toArray();
      IntStream.range(0, z.length).forEach(i -> exactSamples[i] = (float) (DATA_STD_DEV * z[i]));
    }
    return Distance.RMS.between(generateSamples(model, schedule, 16), exactSamples);
  }

  private static float[] generateSamples(ScoreModel model, Schedule schedule, int sampleCount) {
    try (Sampler sampler = Sampler.of(model, schedule, sampleCount)) {
      return sampler.sample(0, 0, sampleCount);
    }
  }

  private static double[] tabulateSigmas(IntToDoubleFunction sigmaFunction) {
    return IntStream.range(0, 1000).mapToDouble(sigmaFunction).toArray();
  }

  private static Named<ScoreModel> createModel(
      String name, NoiseScale scale, Prediction prediction) {
    return Named.of(
        name,
        ToyModels.of(
            new ModelSpec(SHAPE, scale, prediction),
            (x, level) -> {
              double signalStdDev = level.alpha() * DATA_STD_DEV;
              return x
                  * signalStdDev
                  * DATA_STD_DEV
                  / (signalStdDev * signalStdDev + level.sigma() * level.sigma());
            }));
  }
}
