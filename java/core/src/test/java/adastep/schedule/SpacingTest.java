package adastep.schedule;

import static adastep.schedule.Scales.CONTINUOUS;
import static adastep.schedule.Scales.COSINE;
import static adastep.schedule.Scales.LINEAR;
import static adastep.schedule.Scales.ZERO_SNR;
import static adastep.schedule.Scales.assertRejected;
import static adastep.schedule.Scales.createSpec;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.SamplingConfig;
import adastep.model.Shape;
import adastep.schedule.internal.Timesteps;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleUnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class SpacingTest {
  // From DDIMScheduler.set_timesteps of diffusers 0.35.2: the sum of (i + 1) timesteps[i] over the
  // first N entries, for N from 2 to 1,000. For 62 of those N, its trailing list has N + 1 entries.
  @ParameterizedTest
  @CsvSource({
    "leading, '800,600,400,200,0', 45193435419",
    "trailing, '999,799,599,399,199', 55722099765",
    "linspace, '999,749,500,250,0', 55666399370"
  })
  void matchesDiffusersForEveryStepCount(
      String spacingName, String expectedFiveTimesteps, long expectedChecksum) {
    Spacing spacing = Spacing.parse(spacingName);
    assertThat(Timesteps.formatList(spacing.timesteps(createSpec(LINEAR), 5)))
        .isEqualTo(expectedFiveTimesteps);
    long actualChecksum = 0;
    for (int steps = 2; steps <= 1000; steps++) {
      double[] timesteps = spacing.timesteps(createSpec(LINEAR), steps);
      for (int i = 0; i < timesteps.length; i++) {
        actualChecksum += (i + 1) * (long) timesteps[i];
      }
    }
    assertThat(actualChecksum).isEqualTo(expectedChecksum);
  }

  @ParameterizedTest
  @EnumSource
  void returnsDistinctTimestepsOnEveryScale(Spacing spacing) {
    for (NoiseScale scale : Scales.ALL_SCALES) {
      for (Prediction prediction : List.of(Prediction.NOISE, Prediction.V)) {
        for (int steps : new int[] {1, 2, 13, 20, 61, 100, 103, 999, 1000}) {
          double[] timesteps = spacing.timesteps(createSpec(scale, prediction), steps);
          assertThat(timesteps)
              .hasSize(steps)
              .isEqualTo(Timesteps.validateAndSort(scale, timesteps));
        }
      }
    }
  }

  @Test
  void offsetTimestepsRemainInRange() {
    var config = new SamplingConfig(false, 1, SamplingConfig.Variance.FIXED_SMALL, "leading", 1);
    ModelSpec spec = new ModelSpec(Shape.of(1), LINEAR, Prediction.NOISE, false, config);
    assertThat(Spacing.computeDefaultTimesteps(spec, 4)).containsExactly(751, 501, 251, 1);
    assertThat(Spacing.computeDefaultTimesteps(spec, 1000))
        .hasSize(1000)
        .startsWith(999, 998)
        .endsWith(1, 0);
  }

  @ParameterizedTest
  @EnumSource(
      mode = EnumSource.Mode.EXCLUDE,
      names = {"LEADING", "TRAILING", "LINSPACE"})
  void nonDiffusersSpacingsStartAtMaxUsableTimestep(Spacing spacing) {
    assertThat(spacing.timesteps(createSpec(LINEAR), 100)[0]).isEqualTo(999);
    for (NoiseScale scale : List.of(COSINE, ZERO_SNR)) {
      double firstTimestep = spacing.timesteps(createSpec(scale), 100)[0];
      assertThat(scale.getLevel(firstTimestep).alpha()).isGreaterThanOrEqualTo(0.006);
      assertThat(scale.getLevel(firstTimestep + 1).alpha()).isLessThan(0.006);
      assertThat(Spacing.computeDefaultTimesteps(createSpec(scale), 100)[0])
          .isEqualTo(firstTimestep);
      assertThat(spacing.timesteps(createSpec(scale, Prediction.V), 100)[0]).isEqualTo(999);
    }
  }

  @Test
  void spacingsAreUniformAfterTransform() {
    assertUniform(Spacing.QUADRATIC, Math::sqrt);
    assertUniform(Spacing.LOGSNR, t -> Math.log(Math.expm1(2 * t)));
    assertUniform(Spacing.KARRAS, t -> Math.pow(Math.expm1(2 * t), 1.0 / 14));
    assertUniform(
        Spacing.COSINE, t -> Math.acos(Math.exp(-t) * Math.cos(0.008 / 1.008 * Math.PI / 2)));
    assertThat(Spacing.UNIFORM.timesteps(createSpec(CONTINUOUS), 3))
        .containsExactly(new double[] {3, 2, 1}, within(1e-12));
  }

  @Test
  void linearAndCosineAreUniformOnMatchingBetas() {
    assertThat(Spacing.LINEAR.timesteps(createSpec(LINEAR), 5))
        .containsExactly(999, 799, 599, 399, 199);
    assertThat(Spacing.COSINE.timesteps(createSpec(COSINE), 4)).containsExactly(995, 746, 497, 248);
  }

  @Test
  void rejectsInvalidInput() {
    assertRejected(() -> Spacing.KARRAS.timesteps(createSpec(LINEAR), 1001), "1001 steps");
    assertRejected(() -> Spacing.LEADING.timesteps(createSpec(LINEAR), 0), "got 0");
    assertRejected(() -> Spacing.parse("even"), "'even'");
  }

  private static void assertUniform(Spacing spacing, DoubleUnaryOperator transform) {
    double[] transformedTimesteps =
        Arrays.stream(spacing.timesteps(createSpec(CONTINUOUS), 8)).map(transform).toArray();
    for (int i = 2; i < transformedTimesteps.length; i++) {
      assertThat(transformedTimesteps[i] - transformedTimesteps[i - 1])
          .isCloseTo(transformedTimesteps[1] - transformedTimesteps[0], within(1e-9));
    }
  }
}
