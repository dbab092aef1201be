package adastep.schedule;

import static adastep.schedule.Scales.LINEAR;
import static adastep.schedule.Scales.assertRejected;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.util.Arrays;
import java.util.Random;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class LossProfileTest {
  @Test
  void sortsRowsByTimestep() {
    LossProfile profile = LossProfile.of(new double[] {500, 0, 999}, new double[] {2, 3, 0});
    assertThat(profile.getTimesteps()).containsExactly(0, 500, 999);
    assertThat(profile.getLosses()).containsExactly(3, 2, 0);
    assertThat(profile.createInterpolant(LINEAR).applyAsDouble(toPaperTime(700)))
        .isPositive()
        .isLessThan(2);
  }

  @Test
  void interpolantIsSmoothAndMonotoneBetweenRows() {
    double[] timesteps = IntStream.range(0, 28).mapToDouble(i -> 37 * i).toArray();
    double[] losses = new Random(1).doubles(28, -3, 3).map(Math::exp).toArray();
    DoubleUnaryOperator lossInterpolant =
        LossProfile.of(timesteps, losses).createInterpolant(LINEAR);
    for (int i = 1; i < 27; i++) {
      double t = toPaperTime(timesteps[i]);
      assertThat(lossInterpolant.applyAsDouble(t)).isCloseTo(losses[i], withinPercentage(1e-10));
      double stepSize = 1e-7 * t;
      double secondDifference =
          lossInterpolant.applyAsDouble(t + stepSize)
              - 2 * losses[i]
              + lossInterpolant.applyAsDouble(t - stepSize);
      assertThat(Math.abs(secondDifference / losses[i])).isLessThan(1e-9);
      for (int offset = 1; offset < 37; offset++) {
        assertThat(lossInterpolant.applyAsDouble(toPaperTime(timesteps[i] + offset)))
            .isBetween(Math.min(losses[i], losses[i + 1]), Math.max(losses[i], losses[i + 1]));
      }
    }
  }

  @Test
  void reconstructsTheoreticalLossFromSparseRows() {
    DoubleUnaryOperator expectedLoss = ErrorBound.theoreticalLoss(0.3);
    double[] timesteps = {10, 50, 100, 200, 300, 400, 500, 600, 700, 800};
    double[] losses =
        Arrays.stream(timesteps).map(LossProfileTest::toPaperTime).map(expectedLoss).toArray();
    DoubleUnaryOperator lossInterpolant =
        LossProfile.of(timesteps, losses).createInterpolant(LINEAR);
    for (int timestep = 0; timestep < 1000; timestep++) {
      double t = toPaperTime(timestep);
      assertThat(lossInterpolant.applyAsDouble(t))
          .isCloseTo(expectedLoss.applyAsDouble(t), withinPercentage(1));
    }
  }

  @Test
  void rejectsInvalidInput() {
    double[] twoValues = {3, 7};
    assertRejected(() -> LossProfile.of(twoValues, new double[] {1, -0.5}), "timestep 7 is -0.5");
    assertRejected(
        () -> LossProfile.of(twoValues, new double[] {Double.NaN, 1}), "timestep 3 is NaN");
    assertRejected(
        () -> LossProfile.of(twoValues, new double[] {1, Double.POSITIVE_INFINITY}), "Infinity");
    assertRejected(() -> LossProfile.of(new double[] {3, 3}, twoValues), "3 is repeated");
    assertRejected(() -> LossProfile.of(new double[] {3, -1}, twoValues), "got -1");
    assertRejected(() -> LossProfile.of(new double[] {3}, twoValues), "2 losses");
    assertRejected(() -> LossProfile.of(new double[0], new double[0]), "empty");
    assertRejected(
        () -> LossProfile.of(new double[] {3, 1000}, twoValues).createInterpolant(LINEAR),
        "1000 is out");
  }

  private static double toPaperTime(double timestep) {
    return PaperTime.of(LINEAR.getLevel(timestep));
  }
}
