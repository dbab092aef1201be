package adastep.paper;

import adastep.analytic.Gaussian;
import adastep.analytic.GaussianPath;
import adastep.schedule.ErrorBound;
import adastep.schedule.GradientAdjusting;
import adastep.schedule.GreedyChoosing;
import adastep.schedule.PaperTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.IntStream;

/**
 * An experiment of the paper's appendix A: a Gaussian target whose score has a known error.
 * Schedules have the format of {@link ErrorBound}.
 *
 * @param scoreError maps a time to the error added to the exact score
 * @param ratio the paper's C
 */
public record GaussianTask(DoubleUnaryOperator scoreError, double ratio) {
  /** The target distribution of every task. */
  public static final Gaussian TARGET = new Gaussian(10, 0.16);

  /** The number of intervals of Figure 3's grid on [0, 1]. */
  public static final int GRID_INTERVALS = 51;

  /**
   * The task of Figure 1 and the top of Figure 2, whose error oscillates with a large amplitude.
   */
  public static final GaussianTask LARGE_OSCILLATION =
      new GaussianTask(t -> 10 + 10 * Math.cos(10 * Math.PI * t), 1);

  /** The task of the bottom of Figure 2, whose error oscillates with a small amplitude. */
  public static final GaussianTask SMALL_OSCILLATION =
      new GaussianTask(t -> 1 / (1.1 - Math.exp(-2 * t)) + Math.cos(2 * Math.PI * t) + 1, 1);

  /** The task of Figure 3. Multiples of the golden ratio replace the paper's random values. */
  public static final GaussianTask IRREGULAR_ERROR =
      new GaussianTask(
          t -> 1 / (1 + t) + 1 + (0.6180339887 * Math.rint(GRID_INTERVALS * t)) % 1, 10);

  /**
   * {@return {@code steps + 1} uniformly spaced times in [0, endTime]}
   *
   * @param endTime the last time
   * @param steps the number of steps
   */
  public static double[] createUniformTimes(double endTime, int steps) {
    return IntStream.rangeClosed(0, steps).mapToDouble(k -> endTime * k / steps).toArray();
  }

  /**
   * {@return the bound whose loss is the squared error, and whose L is the score's squared
   * derivative}
   */
  public ErrorBound createBound() {
    return new ErrorBound(
        t -> Math.pow(scoreError.applyAsDouble(t), 2),
        t -> Math.pow(computeTargetVariance(t), -2),
        ratio);
  }

  /**
   * {@return the Euler-Maruyama path of a schedule}
   *
   * @param times the schedule
   */
  public GaussianPath createPath(double[] times) {
    return new GaussianPath(TARGET, scoreError, times);
  }

  /**
   * Runs GA with a fixed {@code learningRate}.
   *
   * @param initialTimes the initial schedule
   * @param learningRate the learning rate
   * @param iterationCount the number of gradient steps
   * @return {@code initialTimes}, followed by the schedule after each iteration
   */
  public List<double[]> traceGradientAdjusting(
      double[] initialTimes, double learningRate, int iterationCount) {
    GradientAdjusting optimizer = new GradientAdjusting(createBound());
    List<double[]> trace = new ArrayList<>(List.of(initialTimes));
    for (int i = 0; i < iterationCount; i++) {
      trace.add(optimizer.applyGradientStep(trace.get(i), learningRate));
    }
    return trace;
  }

  /**
   * Runs GC without limits.
   *
   * @param grid the candidate times, strictly increasing
   * @param stride the number of grid intervals per step of the initial schedule
   * @param maxSweeps the maximum number of sweeps
   * @return the initial schedule, followed by the schedule after each sweep
   */
  public List<double[]> traceGreedyChoosing(double[] grid, int stride, int maxSweeps) {
    GreedyChoosing optimizer =
        new GreedyChoosing(createBound().createGridCost(grid), GreedyChoosing.Limits.NONE);
    int[] initialIndices = IntStream.iterate(0, i -> i < grid.length, i -> i + stride).toArray();
    return IntStream.rangeClosed(0, maxSweeps)
        .mapToObj(sweepCount ->
            Arrays.stream(optimizer.runSweeps(initialIndices, sweepCount))
                .mapToDouble(i -> grid[i])
                .toArray())
        .toList();
  }

  /**
   * {@return the value that the authors' script reports as KL} Its recursion assumes a variance of
   * 1 before each step, and its formula receives variances instead of standard deviations.
   *
   * @param times the schedule
   */
  public double computeAuthorsScriptKl(double[] times) {
    double stepSize = times[1] - times[0];
    double variance =
        Math.pow(1 + stepSize * (1 - 2 / computeTargetVariance(times[1])), 2) + 2 * stepSize;
    Gaussian result = new Gaussian(createPath(times).result().getMean(0), variance * variance);
    return new Gaussian(TARGET.getMean(0), Math.pow(TARGET.getVariance(), 2)).computeKl(result);
  }

  private static double computeTargetVariance(double time) {
    return TARGET.computeNoisedVariance(
        Math.exp(-time), Math.sqrt(PaperTime.computeNoiseVariance(time)));
  }
}
