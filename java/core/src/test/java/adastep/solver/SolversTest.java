package adastep.solver;

import static adastep.testing.FloatAssertions.assertClose;
import static adastep.testing.ToyModels.BIMODAL_DENOISER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.BadInputException;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.JavaBackend;
import adastep.backend.Purpose;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.pipeline.Fixture;
import adastep.solver.internal.SolverState;
import adastep.solver.internal.StepInterval;
import adastep.solver.internal.StepTable;
import adastep.testing.ToyModels;
import com.google.gson.Gson;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** {@code DiffusersCases} compares complete {@code ddim} and {@code ddpm} runs with diffusers. */
class SolversTest {
  private static final long SEED = 7;
  private static final Shape SHAPE = Shape.of(8);
  private static final double[] NON_UNIFORM_TIMESTEPS = {800, 610, 450, 300, 200, 60, 5};

  private record ReferenceCase(
      String solver, String prediction, boolean clip, List<Double> timesteps, String expected) {}

  private record ReferenceData(Map<String, String> alphaBars, List<ReferenceCase> cases) {}

  @Test
  void multistepSolversMatchDiffusers() throws IOException {
    ReferenceData referenceData;
    try (InputStream in = getClass().getResourceAsStream("diffusers.json")) {
      referenceData =
          new Gson()
              .fromJson(new String(in.readAllBytes(), StandardCharsets.UTF_8), ReferenceData.class);
    }
    assertThat(referenceData.cases).hasSize(48);
    for (ReferenceCase testCase : referenceData.cases) {
      float[] alphaBars = Fixture.decodeFloats(referenceData.alphaBars.get(testCase.prediction));
      NoiseScale scale =
          NoiseScale.ofAlphaBars(
              IntStream.range(0, alphaBars.length).mapToDouble(i -> alphaBars[i]).toArray());
      ScoreModel model =
          createToyModel(scale, testCase.prediction.equals("v") ? Prediction.V : Prediction.NOISE);
      double[] timesteps = testCase.timesteps.stream().mapToDouble(Double::doubleValue).toArray();
      Schedule schedule =
          Schedule.of(model, Solver.parse(testCase.solver), timesteps)
              .withClip(model, testCase.clip);
      assertClose(
          generateSamples(model, schedule, 2), Fixture.decodeFloats(testCase.expected), 1e-4);
    }
  }

  @Test
  void ipndmMatchesAdamsBashforthOnClippedNoise() {
    ScoreModel model = createToyModel(ToyModels.createLinearBetaScale(), Prediction.NOISE);
    Schedule schedule =
        Schedule.of(model, Solver.IPNDM, NON_UNIFORM_TIMESTEPS).withClip(model, true);
    float[] expected = generateNoise(Purpose.START, 0);
    for (int e = 0; e < expected.length; e++) {
      double x = expected[e];
      List<Double> z = new ArrayList<>();
      for (int i = 0; i < schedule.steps(); i++) {
        Level fromLevel = StepInterval.of(schedule, i).from();
        Level toLevel = StepInterval.of(schedule, i).to();
        z.addFirst(
            (x - fromLevel.alpha() * Math.clamp(BIMODAL_DENOISER.denoise(x, fromLevel), -1, 1))
                / fromLevel.sigma());
        double slope =
            switch (i == schedule.steps() - 1 ? 0 : i) {
              case 0 -> z.get(0);
              case 1 -> (3 * z.get(0) - z.get(1)) / 2;
              case 2 -> (23 * z.get(0) - 16 * z.get(1) + 5 * z.get(2)) / 12;
              default -> (55 * z.get(0) - 59 * z.get(1) + 37 * z.get(2) - 9 * z.get(3)) / 24;
            };
        x =
            toLevel.alpha()
                * (x / fromLevel.alpha()
                    + (toLevel.sigma() / toLevel.alpha() - fromLevel.sigma() / fromLevel.alpha())
                        * slope);
      }
      expected[e] = (float) x;
    }
    assertClose(generateSamples(model, schedule, 1), expected, 1e-5);
  }

  @Test
  void eulerMaruyamaMatchesEquationFour() {
    ScoreModel model =
        ToyModels.of(
            new ModelSpec(SHAPE, ToyModels.createLinearBetaScale(), Prediction.NOISE),
            BIMODAL_DENOISER);
    Schedule schedule = Schedule.of(model, Solver.EULER_MARUYAMA, NON_UNIFORM_TIMESTEPS);
    float[] x = generateNoise(Purpose.START, 0);
    for (int i = 0; i < schedule.steps(); i++) {
      Level fromLevel = StepInterval.of(schedule, i).from();
      double h = Math.log(StepInterval.of(schedule, i).to().alpha() / fromLevel.alpha());
      float[] z = generateNoise(Purpose.STEP, i);
      for (int e = 0; e < x.length; e++) {
        double score =
            (fromLevel.alpha() * BIMODAL_DENOISER.denoise(x[e], fromLevel) - x[e])
                / Math.pow(fromLevel.sigma(), 2);
        x[e] += (float) (h * (x[e] + 2 * score) + Math.sqrt(2 * h) * z[e]);
      }
    }
    assertClose(generateSamples(model, schedule, 1), x, 1e-5);
  }

  /**
   * The exact flow of a Gaussian preserves x divided by its standard deviation. The last level is
   * almost noise-free, so the error of the final first-order step is negligible.
   */
  @ParameterizedTest
  @CsvSource({"ddim, 1", "dpmpp-2m, 2", "dpmpp-3m, 2", "unipc, 3", "ipndm, 2"})
  void deterministicSolversConvergeAtExpectedOrder(String solverName, double expectedOrder) {
    double[] errors = new double[2];
    for (int i = 0; i < errors.length; i++) {
      ScoreModel model = createGaussianModel();
      Schedule schedule =
          Schedule.of(
              model, Solver.parse(solverName), computeUniformLambdaTimesteps(model, 60 << i));
      double exactGain = Math.sqrt(0.25 / computeVariance(schedule.levels().getFirst()));
      errors[i] =
          generateSamples(model, schedule, 1)[0] / generateNoise(Purpose.START, 0)[0] - exactGain;
    }
    assertThat(Math.log(errors[0] / errors[1]) / Math.log(2))
        .isCloseTo(expectedOrder, within(0.25));
  }

  /**
   * The result is linear in the noise terms, so its variance is computed without sampling error.
   */
  @ParameterizedTest
  @CsvSource({"euler-maruyama, 1", "ddpm, 1", "dpmpp-2m-sde, 2"})
  void stochasticSolversConvergeAtExpectedWeakOrder(String solverName, double expectedOrder) {
    double[] errors = new double[2];
    for (int i = 0; i < errors.length; i++) {
      ScoreModel model = createGaussianModel();
      errors[i] =
          computeFinalVariance(
                  model,
                  Schedule.of(
                      model,
                      Solver.parse(solverName),
                      computeUniformLambdaTimesteps(model, 150 << i)))
              - 0.25;
    }
    assertThat(Math.log(errors[0] / errors[1]) / Math.log(2))
        .isCloseTo(expectedOrder, within(0.25));
  }

  @ParameterizedTest
  @EnumSource(Prediction.class)
  void producesSameSamplesForEveryPredictionType(Prediction prediction) {
    for (Solver solver : List.of(Solver.EULER_MARUYAMA, Solver.DDIM, Solver.UNIPC, Solver.IPNDM)) {
      ScoreModel model = createToyModel(ToyModels.createLinearBetaScale(), prediction);
      ScoreModel noiseModel = createToyModel(ToyModels.createLinearBetaScale(), Prediction.NOISE);
      Schedule schedule = Schedule.of(model, solver, NON_UNIFORM_TIMESTEPS);
      assertClose(
          generateSamples(model, schedule, 1), generateSamples(noiseModel, schedule, 1), 1e-5);
    }
  }

  @Test
  void acceptsZeroSnrForVPredictionAndRejectsItForNoisePrediction() {
    NoiseScale scale = NoiseScale.ofAlphaBars(new double[] {0.99, 0.5, 0});
    ScoreModel vModel = createToyModel(scale, Prediction.V);
    assertClose(
        generateSamples(vModel, Schedule.of(vModel, Solver.DDIM, 2, 1, 0).withEta(1), 1),
        generateSamples(vModel, Schedule.of(vModel, Solver.DDPM, 2, 1, 0), 1),
        1e-6);
    ScoreModel noiseModel = createToyModel(scale, Prediction.NOISE);
    assertThatThrownBy(
            () -> generateSamples(noiseModel, Schedule.of(noiseModel, Solver.DPMPP_2M, 2, 1, 0), 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("timestep 2 has zero SNR");
  }

  @Test
  void rejectsEtaThatExceedsTargetNoise() {
    ScoreModel model = createToyModel(ToyModels.createLinearBetaScale(), Prediction.NOISE);
    assertThatThrownBy(() ->
            generateSamples(
                model, Schedule.of(model, Solver.DDIM, NON_UNIFORM_TIMESTEPS).withEta(1.5), 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("eta 1.5");
  }

  /**
   * Sums the squared gains from the initial noise and from each step's noise to the final sample.
   */
  private static double computeFinalVariance(ScoreModel model, Schedule schedule) {
    StepTable stepTable = StepTable.of(model.spec(), schedule);
    Batch batch = model.spec().newBatch().moveTo(SEED, 0, 1);
    var predictor = model.createPredictor(1);
    double variance = 0;
    for (int noiseStep = -1; noiseStep < stepTable.getStepCount(); noiseStep++) {
      try (SolverState state =
          new SolverState(model.backend(), model.spec(), 1, stepTable.computeHistoryLength())) {
        float[] z =
            generateNoise(noiseStep < 0 ? Purpose.START : Purpose.STEP, Math.max(0, noiseStep));
        state.getX().write(noiseStep < 0 ? z : new float[z.length]);
        for (int i = Math.max(0, noiseStep); i < stepTable.getStepCount(); i++) {
          predictor.predict(batch, stepTable.levels().get(i), state.getX(), state.getOutput());
          state.applyStep(
              batch,
              i,
              i == noiseStep ? stepTable.rows().get(i) : stepTable.rows().get(i).withoutNoise());
        }
        variance += Math.pow(state.getX().toArray()[0] / z[0], 2);
      }
    }
    return variance;
  }

  /** Returns the exact model of N(0, 0.25) on a continuous scale. */
  private static ScoreModel createGaussianModel() {
    var spec = new ModelSpec(SHAPE, NoiseScale.ofOrnsteinUhlenbeck(4), Prediction.SAMPLE);
    return ToyModels.of(spec, (x, level) -> x * level.alpha() * 0.25 / computeVariance(level));
  }

  private static double computeVariance(Level level) {
    return 0.25 * level.alpha() * level.alpha() + level.sigma() * level.sigma();
  }

  private static double[] computeUniformLambdaTimesteps(ScoreModel model, int steps) {
    return IntStream.rangeClosed(0, steps)
        .mapToDouble(i -> model.spec().scale().findTimestepForLambda(-4 + 12.0 * i / steps))
        .toArray();
  }

  private static ScoreModel createToyModel(NoiseScale scale, Prediction prediction) {
    return ToyModels.of(new ModelSpec(SHAPE, scale, prediction), BIMODAL_DENOISER);
  }

  private static float[] generateSamples(ScoreModel model, Schedule schedule, int sampleCount) {
    try (Sampler sampler = Sampler.of(model, schedule, sampleCount)) {
      return sampler.sample(SEED, 0, sampleCount);
    }
  }

  private static float[] generateNoise(Purpose purpose, int step) {
    JavaBackend backend = new JavaBackend();
    Buffer z = backend.allocate(SHAPE.elements());
    backend.kernels().normal(new Batch(z.size()).moveTo(SEED, 0, 1), purpose, step, z);
    return z.toArray();
  }
}
