package adastep.analytic;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.JavaBackend;
import adastep.backend.Purpose;
import adastep.model.Level;
import adastep.model.NoiseScale;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.spi.Philox;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class AnalyticTest {
  private static final NoiseScale SCALE = NoiseScale.ofOrnsteinUhlenbeck(3);
  private static final Gaussian TARGET = new Gaussian(new double[] {2, -1, 0.5}, 0.5);
  private static final double[] TIMES = {0, 0.1, 0.3, 0.6, 1, 1.5, 2.2};

  private final Backend backend = new JavaBackend();
  private final GaussianPath path =
      new GaussianPath(TARGET, AnalyticTest::computeScoreError, TIMES);

  @Test
  void fusedPathsAgreeWithTheClosedForm() {
    PathMoments.assertMomentsMatch(backend, path, 50_000);
  }

  @Test
  void fingerprintMatchesStoredScheduleFiles() {
    assertThat(TARGET.createModel(backend, SCALE, _ -> 0).fingerprint())
        .isEqualTo("mixture-8d6ff0b0");
  }

  @Test
  void samplerAgreesWithTheClosedForm() {
    ScoreModel model = TARGET.createModel(backend, SCALE, AnalyticTest::computeScoreError);
    Schedule schedule =
        Schedule.of(model, Solver.EULER_MARUYAMA, Arrays.copyOfRange(TIMES, 1, TIMES.length));
    try (Sampler sampler = Sampler.of(model, schedule, 4096)) {
      PathMoments.assertMomentsMatch(sampler.sample(1, 0, 50_000), path.result());
    }
  }

  @Test
  void pathIsIndependentOfBatching() {
    Buffer batchOutput = backend.allocate(15);
    Buffer lastOutput = backend.allocate(3);
    path.simulate(3, 10, 5, batchOutput);
    path.simulate(3, 14, 1, lastOutput);
    assertThat(batchOutput.slice(12, 3).toArray()).isEqualTo(lastOutput.toArray());
  }

  @Test
  void eachPathRowUsesDistinctNoiseIndex() {
    Buffer center = backend.allocate(2);
    Buffer rows = backend.allocate(32);
    Buffer output = backend.allocate(2);
    for (int noisyRowIndex = 0; noisyRowIndex < 8; noisyRowIndex++) {
      float[] table = new float[32];
      IntStream.range(0, 8).forEach(row -> table[4 * row] = 1);
      table[4 * noisyRowIndex + 3] = 1;
      rows.write(table);
      backend.kernels().simulatePath(new Batch(2).moveTo(5, 9, 1), center, rows, output);
      double expected =
          new Philox().generateNormals(5, Purpose.PATH, 9, noisyRowIndex / 4, 1)[noisyRowIndex % 4];
      assertThat(output.toArray()[1]).isEqualTo((float) expected);
    }
  }

  @Test
  void mixtureScoreIsGradientOfLogDensity() {
    Gaussian otherGaussian = new Gaussian(new double[] {-1, 0, 1}, 0.1);
    ScoreModel model =
        new Mixture(List.of(TARGET, otherGaussian), 1, 3)
            .createModel(backend, SCALE, AnalyticTest::computeScoreError);
    Random random = new Random(1);
    for (int trial = 0; trial < 50; trial++) {
      Level level = SCALE.getLevel(0.01 + 2 * random.nextDouble());
      float[] x = {random.nextFloat(-2, 2), random.nextFloat(-2, 2), random.nextFloat(-2, 2)};
      float[] score = predictScore(model, level, x);
      for (int i = 0; i < 3; i++) {
        double[] upperPoint = {x[0], x[1], x[2]};
        double[] lowerPoint = upperPoint.clone();
        upperPoint[i] += 1e-6;
        lowerPoint[i] -= 1e-6;
        double upperDensity =
            addNoise(TARGET, level).computeDensity(upperPoint)
                + 3 * addNoise(otherGaussian, level).computeDensity(upperPoint);
        double lowerDensity =
            addNoise(TARGET, level).computeDensity(lowerPoint)
                + 3 * addNoise(otherGaussian, level).computeDensity(lowerPoint);
        double expected =
            Math.log(upperDensity / lowerDensity) / 2e-6 + computeScoreError(level.time());
        assertThat((double) score[i]).isCloseTo(expected, within(1e-5));
      }
    }
    assertThat(predictScore(model, SCALE.getLevel(0.01), new float[] {1e4f, 0, 0})[0])
        .isFinite()
        .isNegative();
  }

  @Test
  void klDivergenceIsAdditiveOverDimensions() {
    Gaussian otherGaussian = new Gaussian(new double[] {0, 1, 2}, 2);
    double sum =
        IntStream.range(0, 3)
            .mapToDouble(i ->
                new Gaussian(TARGET.getMean(i), 0.5)
                    .computeKl(new Gaussian(otherGaussian.getMean(i), 2)))
            .sum();
    assertThat(TARGET.computeKl(otherGaussian)).isCloseTo(sum, within(1e-12));
  }

  @Test
  void rejectsInvalidInput() {
    assertRejected(() -> new Gaussian(0, -1), "-1");
    assertRejected(() -> new Mixture(List.of(TARGET), -2), "-2");
    assertRejected(() -> new Mixture(List.of(TARGET, new Gaussian(0, 1)), 1, 1), "3 and 1");
    assertRejected(
        () -> new GaussianPath(TARGET, AnalyticTest::computeScoreError, new double[] {0, 2, 1}),
        "1.0 follows 2.0");
    assertRejected(
        () -> new GaussianPath(TARGET, t -> Double.NaN, TIMES), "2.2 must be finite; got NaN");
    double[] unstableTimes = IntStream.range(0, 100).mapToDouble(k -> 10 * k).toArray();
    assertRejected(
        () -> new GaussianPath(TARGET, AnalyticTest::computeScoreError, unstableTimes), "diverges");
    assertRejected(() -> path.simulate(0, 0, 2, backend.allocate(5)), "at least 6 floats");
    Buffer buffer = backend.allocate(20);
    assertRejected(
        () -> backend.kernels().simulatePath(new Batch(1), buffer, buffer, buffer), "got 20");
  }

  private static double computeScoreError(double time) {
    return Math.cos(3 * time);
  }

  private static void assertRejected(Runnable call, String expectedMessage) {
    assertThatThrownBy(call::run)
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(expectedMessage);
  }

  private static Gaussian addNoise(Gaussian gaussian, Level level) {
    double[] mean =
        IntStream.range(0, 3).mapToDouble(i -> level.alpha() * gaussian.getMean(i)).toArray();
    return new Gaussian(mean, 1 - (1 - gaussian.getVariance()) * Math.exp(-2 * level.time()));
  }

  private float[] predictScore(ScoreModel model, Level level, float[] x) {
    try (Buffer state = backend.allocate(3);
        Buffer output = backend.allocate(3);
        Predictor predictor = model.createPredictor(1)) {
      state.write(x);
      predictor.predict(model.spec().newBatch(), level, state, output);
      return output.toArray();
    }
  }
}
