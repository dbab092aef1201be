package adastep.paper;

import static adastep.paper.GaussianTask.IRREGULAR_ERROR;
import static adastep.paper.GaussianTask.LARGE_OSCILLATION;
import static adastep.paper.GaussianTask.SMALL_OSCILLATION;
import static adastep.paper.GaussianTask.createUniformTimes;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import adastep.analytic.Gaussian;
import adastep.schedule.GradientAdjusting;
import adastep.schedule.Spacing;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The expected values come from a separate implementation of the paper's appendix A. */
class GaussianTaskTest {
  private static final double TIGHT_TOLERANCE = 5e-7;
  private static final double LOOSE_TOLERANCE = 5e-4;
  private static final double[] UNIFORM_TIMES = createUniformTimes(3, 9);
  private static final double[] GRID_TIMES = createUniformTimes(1, 51);

  @Test
  void reproducesFiveStepMomentsOfSection51() {
    assertMoments(
        LARGE_OSCILLATION,
        new double[] {0, 0.1, 0.3, 0.5, 0.7, 0.9},
        9.559442,
        0.316777,
        TIGHT_TOLERANCE);
  }

  @Test
  void reproducesThousandStepMomentsOfFigure1() {
    assertMoments(
        LARGE_OSCILLATION, createUniformTimes(3, 1000), 15.467278, 0.162950, TIGHT_TOLERANCE);
    assertMoments(
        LARGE_OSCILLATION, Spacing.computeLinearBetaTimes(), 15.614049, 0.160967, TIGHT_TOLERANCE);
  }

  @Test
  void uniformScheduleMatchesReference() {
    assertErrors(LARGE_OSCILLATION, UNIFORM_TIMES, 451.362738, 18.332634, TIGHT_TOLERANCE);
    assertMoments(LARGE_OSCILLATION, UNIFORM_TIMES, 14.982546, 0.690147, TIGHT_TOLERANCE);
    assertErrors(SMALL_OSCILLATION, UNIFORM_TIMES, 15.437251, 1.790422, TIGHT_TOLERANCE);
    assertMoments(SMALL_OSCILLATION, UNIFORM_TIMES, 11.411612, 0.690147, TIGHT_TOLERANCE);
  }

  // The expected values were computed with a one-sided difference, and have three decimals.
  @Test
  void gaMatchesReferenceForLargeOscillation() {
    double[] times =
        new GradientAdjusting(LARGE_OSCILLATION.createBound())
            .minimizeAtFixedRate(UNIFORM_TIMES, 1e-5, 20);
    assertThat(LARGE_OSCILLATION.traceGradientAdjusting(UNIFORM_TIMES, 1e-5, 20).get(20))
        .isEqualTo(times);
    assertThat(LARGE_OSCILLATION.createBound().computeBound(times)).isCloseTo(115.088, within(0.5));
    assertThat(LARGE_OSCILLATION.createPath(times).result().getMean(0))
        .isCloseTo(9.849, within(5e-3));
    assertThat(LARGE_OSCILLATION.createPath(times).result().getVariance())
        .isCloseTo(0.648, within(LOOSE_TOLERANCE));
    assertThat(LARGE_OSCILLATION.createPath(times).computeKl())
        .isCloseTo(0.340, within(LOOSE_TOLERANCE));
  }

  @Test
  void gaMatchesReferenceForSmallOscillation() {
    double[] times =
        new GradientAdjusting(SMALL_OSCILLATION.createBound())
            .minimizeAtFixedRate(UNIFORM_TIMES, 1e-3, 100);
    assertErrors(SMALL_OSCILLATION, times, 8.174, 0.621, LOOSE_TOLERANCE);
    assertMoments(SMALL_OSCILLATION, times, 10.468, 1.050, LOOSE_TOLERANCE);
  }

  @Test
  void minimumOnFineGridMatchesReference() {
    double[] largeErrorTimes =
        LARGE_OSCILLATION.createBound().findOptimalSchedule(createUniformTimes(3, 3000), 9);
    assertErrors(LARGE_OSCILLATION, largeErrorTimes, 20.880317, 1.412933, TIGHT_TOLERANCE);
    assertMoments(LARGE_OSCILLATION, largeErrorTimes, 8.527959, 1.411286, TIGHT_TOLERANCE);
    double[] smallErrorTimes =
        SMALL_OSCILLATION.createBound().findOptimalSchedule(createUniformTimes(3, 3000), 9);
    assertErrors(SMALL_OSCILLATION, smallErrorTimes, 7.601406, 0.614188, TIGHT_TOLERANCE);
    assertMoments(SMALL_OSCILLATION, smallErrorTimes, 10.441536, 1.064247, TIGHT_TOLERANCE);
  }

  @Test
  void gcMatchesReference() {
    List<double[]> trace = IRREGULAR_ERROR.traceGreedyChoosing(GRID_TIMES, 3, 3);
    assertErrors(IRREGULAR_ERROR, trace.get(0), 7.222258, 1.689605, TIGHT_TOLERANCE);
    assertThat(toGridIndices(trace.get(1)))
        .containsExactly(0, 5, 7, 10, 13, 15, 18, 23, 26, 28, 31, 34, 36, 41, 44, 47, 49, 51);
    assertErrors(IRREGULAR_ERROR, trace.get(1), 5.837722, 0.894437, TIGHT_TOLERANCE);
    assertThat(toGridIndices(trace.get(2)))
        .containsExactly(0, 5, 7, 10, 13, 15, 18, 23, 26, 28, 31, 34, 39, 41, 44, 47, 49, 51);
    assertErrors(IRREGULAR_ERROR, trace.get(2), 5.770693, 0.884415, TIGHT_TOLERANCE);
    assertThat(trace.get(3)).isEqualTo(trace.get(2));
  }

  @Test
  void minimumOnCoarseGridMatchesReference() {
    double[] optimalTimes = IRREGULAR_ERROR.createBound().findOptimalSchedule(GRID_TIMES, 17);
    assertThat(toGridIndices(optimalTimes))
        .containsExactly(0, 1, 2, 5, 7, 10, 13, 15, 18, 20, 23, 26, 31, 34, 39, 44, 47, 51);
    assertErrors(IRREGULAR_ERROR, optimalTimes, 5.472942, 1.061583, TIGHT_TOLERANCE);
  }

  @Test
  void authorsScriptReproducesReportedInitialKl() {
    assertThat(LARGE_OSCILLATION.computeAuthorsScriptKl(UNIFORM_TIMES))
        .isCloseTo(26.866, within(LOOSE_TOLERANCE));
  }

  private static int[] toGridIndices(double[] times) {
    return Arrays.stream(times).mapToInt(t -> (int) Math.round(51 * t)).toArray();
  }

  private static void assertErrors(
      GaussianTask task,
      double[] times,
      double expectedBound,
      double expectedKl,
      double tolerance) {
    assertThat(task.createBound().computeBound(times)).isCloseTo(expectedBound, within(tolerance));
    assertThat(task.createPath(times).computeKl()).isCloseTo(expectedKl, within(tolerance));
  }

  private static void assertMoments(
      GaussianTask task,
      double[] times,
      double expectedMean,
      double expectedVariance,
      double tolerance) {
    Gaussian finalDistribution = task.createPath(times).result();
    assertThat(finalDistribution.getMean(0)).isCloseTo(expectedMean, within(tolerance));
    assertThat(finalDistribution.getVariance()).isCloseTo(expectedVariance, within(tolerance));
  }
}
