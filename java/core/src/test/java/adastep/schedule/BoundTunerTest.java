package adastep.schedule;

import static adastep.schedule.Scales.CONTINUOUS;
import static adastep.schedule.Scales.LINEAR;
import static adastep.schedule.Scales.ZERO_SNR;
import static adastep.schedule.Scales.assertRejected;
import static adastep.schedule.Scales.createSpec;
import static adastep.schedule.Smoothness.EARLY_STOPPING;
import static adastep.schedule.Smoothness.LIPSCHITZ;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import adastep.model.NoiseScale;
import adastep.schedule.internal.Timesteps;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class BoundTunerTest {
  private static final double[] LEADING_TIMESTEPS = {800, 600, 400, 200, 0};
  private static final double ROUNDING_TOLERANCE_FACTOR = 1 + 1e-12;

  private final Random random = new Random(1);

  @Test
  void twoStepBoundMatchesFormula() {
    NoiseScale scale = NoiseScale.ofAlphaBars(new double[] {0.75, 0.5});
    LossProfile profile = LossProfile.of(new double[] {0, 1}, new double[] {3, 5});
    double firstStepSize = 0.5 * Math.log(1 / 0.75);
    double secondStepSize = 0.5 * Math.log(0.75 / 0.5);
    double expected =
        3 * firstStepSize
            + 5 * secondStepSize
            + 7 * (16 * firstStepSize * firstStepSize + 4 * secondStepSize * secondStepSize);
    assertThat(
            new BoundTuner(scale, profile, Smoothness.parse("early-stopping"), 7)
                .computeBound(new double[] {1, 0}))
        .isCloseTo(expected, within(1e-12));
  }

  @Test
  void gradientMatchesFiniteDifferences() {
    for (int trial = 0; trial < 100; trial++) {
      ErrorBound bound = createRandomTuner(CONTINUOUS).errorBound();
      double[] times =
          IntStream.range(0, 8)
              .mapToDouble(k -> k == 0 ? 0 : 0.35 * k + 0.3 * random.nextDouble())
              .toArray();
      double[] gradient = bound.computeGradient(times);
      assertThat(gradient).startsWith(0).endsWith(0);
      for (int k = 1; k < 7; k++) {
        double[] incrementedTimes = times.clone();
        double[] decrementedTimes = times.clone();
        incrementedTimes[k] += 1e-7;
        decrementedTimes[k] -= 1e-7;
        double expected =
            (bound.computeBound(incrementedTimes) - bound.computeBound(decrementedTimes)) / 2e-7;
        assertThat(gradient[k]).isCloseTo(expected, within(1e-6 * bound.computeBound(times)));
      }
    }
  }

  @Test
  void noMethodIncreasesBoundAndExactIsMinimal() {
    for (NoiseScale scale : Scales.ALL_SCALES) {
      for (int trial = 0; trial < 8; trial++) {
        BoundTuner tuner = createRandomTuner(scale);
        int steps = 1 + random.nextInt(20);
        double[] spacedTimesteps =
            Spacing.values()[random.nextInt(Spacing.values().length)].timesteps(
                createSpec(scale), steps);
        double[] initialTimesteps =
            Timesteps.scaleToStart(
                scale, spacedTimesteps, Spacing.findMaxUsableTimestep(createSpec(scale)));
        double[] exactTimesteps = tuner.findExactMinimum(initialTimesteps);
        double[] gaTimesteps = tuner.runGradientAdjusting(initialTimesteps);
        double[] limitedGcTimesteps = tuner.gc(initialTimesteps, 5, true);
        double[] convergedGcTimesteps =
            tuner.gc(initialTimesteps, BoundTuner.TO_CONVERGENCE, false);
        assertThat(tuner.computeBound(exactTimesteps))
            .isLessThanOrEqualTo(
                ROUNDING_TOLERANCE_FACTOR * tuner.computeBound(limitedGcTimesteps));
        assertThat(tuner.computeBound(exactTimesteps))
            .isLessThanOrEqualTo(
                ROUNDING_TOLERANCE_FACTOR * tuner.computeBound(convergedGcTimesteps));
        for (double[] tunedTimesteps :
            List.of(exactTimesteps, gaTimesteps, limitedGcTimesteps, convergedGcTimesteps)) {
          assertThat(tunedTimesteps)
              .hasSize(steps)
              .startsWith(initialTimesteps[0])
              .isEqualTo(Timesteps.validateAndSort(scale, tunedTimesteps));
          assertThat(tuner.computeBound(tunedTimesteps))
              .isLessThanOrEqualTo(
                  ROUNDING_TOLERANCE_FACTOR * tuner.computeBound(initialTimesteps));
        }
      }
    }
  }

  @Test
  void exactEqualsBruteForce() {
    NoiseScale scale =
        NoiseScale.ofAlphaBars(IntStream.range(1, 11).mapToDouble(i -> 1 - i / 11.0).toArray());
    for (int trial = 0; trial < 20; trial++) {
      BoundTuner tuner = createRandomTuner(scale);
      double minBound =
          IntStream.range(1 << 8, 1 << 9)
              .filter(mask -> Integer.bitCount(mask) == 4)
              .mapToObj(mask ->
                  IntStream.range(0, 9)
                      .filter(i -> (mask >> i & 1) == 1)
                      .asDoubleStream()
                      .toArray())
              .mapToDouble(tuner::computeBound)
              .min()
              .orElseThrow();
      assertThat(tuner.computeBound(tuner.findExactMinimum(new double[] {8, 6, 4, 2})))
          .isEqualTo(minBound);
    }
  }

  @Test
  void defaultGaFindsTheOptimumOfASmoothLoss() {
    ErrorBound bound = new ErrorBound(t -> 1 / (1 + t), t -> 10 + 90 * Math.exp(-t), 1);
    BoundTuner continuousTuner = new BoundTuner(CONTINUOUS, bound);
    for (int steps : new int[] {5, 50}) {
      // GA is not restricted to the grid, so its optimum is at most the grid's minimum.
      double[] initialTimesteps = Spacing.LEADING.timesteps(createSpec(CONTINUOUS), steps);
      assertThat(
              continuousTuner.computeBound(continuousTuner.runGradientAdjusting(initialTimesteps)))
          .isLessThanOrEqualTo(
              continuousTuner.computeBound(continuousTuner.findExactMinimum(initialTimesteps)));
    }
    BoundTuner discreteTuner = new BoundTuner(LINEAR, bound);
    assertThat(discreteTuner.runGradientAdjusting(LEADING_TIMESTEPS))
        .containsExactly(discreteTuner.findExactMinimum(LEADING_TIMESTEPS), within(1.0));
  }

  @Test
  void defaultGaMovesTimestepAwayFromZero() {
    BoundTuner tuner = BoundTuner.ofTheoreticalLoss(CONTINUOUS, 1, LIPSCHITZ, 1);
    double[] initialTimesteps = {3, 2, 1, 2e-6};
    assertThat(tuner.computeBound(tuner.runGradientAdjusting(initialTimesteps)))
        .isLessThanOrEqualTo(tuner.computeBound(tuner.findExactMinimum(initialTimesteps)));
  }

  @Test
  void gaPreservesStrictOrderWhenOptimumHasDuplicates() {
    BoundTuner tuner = BoundTuner.ofTheoreticalLoss(CONTINUOUS, 1, LIPSCHITZ, 0);
    double[] initialTimesteps = {3, 2, 1, 0.5};
    for (double[] tunedTimesteps :
        List.of(
            tuner.runGradientAdjusting(initialTimesteps),
            tuner.runGradientAdjusting(initialTimesteps, 0.05, 3000))) {
      assertThat(tunedTimesteps)
          .hasSize(4)
          .startsWith(3)
          .isEqualTo(Timesteps.validateAndSort(CONTINUOUS, tunedTimesteps));
      assertThat(tuner.computeBound(tunedTimesteps))
          .isLessThan(tuner.computeBound(initialTimesteps));
    }
  }

  @Test
  void gcSatisfiesAuthorsLimits() {
    BoundTuner tuner = BoundTuner.ofTheoreticalLoss(LINEAR, 1, LIPSCHITZ, 0.01);
    double[] previousTimesteps = LEADING_TIMESTEPS;
    for (int sweep = 0; sweep < 12; sweep++) {
      double[] currentTimesteps = tuner.gc(previousTimesteps, 1, true);
      for (int i = 1; i < currentTimesteps.length; i++) {
        assertThat(currentTimesteps[i]).isCloseTo(previousTimesteps[i], within(21.0));
        assertThat(currentTimesteps[i - 1] - currentTimesteps[i]).isLessThanOrEqualTo(221);
      }
      previousTimesteps = currentTimesteps;
    }
    assertThat(previousTimesteps[4]).isLessThanOrEqualTo(110);
    assertThat(previousTimesteps)
        .isNotEqualTo(LEADING_TIMESTEPS)
        .isEqualTo(tuner.gc(LEADING_TIMESTEPS, 12, true));
    assertThat(tuner.computeBound(tuner.gc(LEADING_TIMESTEPS, 12, false)))
        .isLessThan(tuner.computeBound(previousTimesteps));
  }

  @Test
  void consecutiveTimestepsAreUnchanged() {
    BoundTuner tuner = createRandomTuner(LINEAR);
    double[] allTimesteps = {4, 3, 2, 1, 0};
    assertThat(
            List.of(
                tuner.runGradientAdjusting(allTimesteps),
                tuner.gc(allTimesteps, 3, false),
                tuner.findExactMinimum(allTimesteps)))
        .containsOnly(allTimesteps);
  }

  @Test
  void rejectsInvalidInput() {
    BoundTuner tuner = BoundTuner.ofTheoreticalLoss(LINEAR, 1, EARLY_STOPPING, 1);
    assertRejected(
        () -> BoundTuner.ofTheoreticalLoss(LINEAR, 1, LIPSCHITZ, -2),
        "C must be finite and non-negative; got -2");
    assertRejected(
        () -> tuner.runGradientAdjusting(LEADING_TIMESTEPS, 1000, 20), "diverges at the rate 1000");
    assertRejected(() -> tuner.runGradientAdjusting(LEADING_TIMESTEPS, -1, 20), "got -1");
    assertRejected(() -> tuner.runGradientAdjusting(LEADING_TIMESTEPS, 1e-9, -3), "got -3");
    assertRejected(() -> tuner.gc(LEADING_TIMESTEPS, -4, true), "got -4");
    assertRejected(
        () ->
            new BoundTuner(LINEAR, new ErrorBound(t -> -7, t -> 1, 1))
                .findExactMinimum(LEADING_TIMESTEPS),
        "got -7");
    assertRejected(
        () ->
            BoundTuner.ofTheoreticalLoss(LINEAR, 1, LIPSCHITZ, 1e308)
                .findExactMinimum(LEADING_TIMESTEPS),
        "overflows");
    assertRejected(
        () -> createRandomTuner(ZERO_SNR).findExactMinimum(new double[] {999, 5}),
        "999 has zero SNR");
  }

  /** Returns a tuner for {@code scale}, with random losses at 10 timesteps. */
  private BoundTuner createRandomTuner(NoiseScale scale) {
    double[] timesteps = Spacing.LINSPACE.timesteps(createSpec(scale), 10);
    double[] losses =
        Arrays.stream(timesteps).map(t -> Math.exp(2 * random.nextGaussian())).toArray();
    Smoothness smoothness = random.nextBoolean() ? LIPSCHITZ : EARLY_STOPPING;
    return new BoundTuner(
        scale, LossProfile.of(timesteps, losses), smoothness, Math.exp(random.nextGaussian()));
  }
}
