package adastep.paper;

import static adastep.paper.GaussianTask.IRREGULAR_ERROR;
import static adastep.paper.GaussianTask.LARGE_OSCILLATION;
import static adastep.paper.GaussianTask.SMALL_OSCILLATION;
import static adastep.paper.GaussianTask.createUniformTimes;

import adastep.analytic.Gaussian;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.Shape;
import adastep.schedule.GradientAdjusting;
import adastep.schedule.Spacing;
import java.util.Arrays;
import java.util.List;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;

/** Computes the data of the paper's Figures 1, 2 and 3, with the authors' settings. */
public final class GaussianFigures {
  private static final int BASELINE_STEPS = 1000;
  private static final double[] FIVE_STEP_TIMES = {0, 0.1, 0.3, 0.5, 0.7, 0.9};
  private static final double[] UNIFORM_TIMES = createUniformTimes(3, 9);

  /**
   * One schedule on one task.
   *
   * @param name the label in the figure
   * @param task the task
   * @param schedule the times, strictly increasing and including both endpoints
   */
  public record Run(String name, GaussianTask task, List<Double> schedule) {
    Run(String name, GaussianTask task, double[] times) {
      this(name, task, Arrays.stream(times).boxed().toList());
    }

    /** {@return {@link #schedule} as an array} */
    public double[] getTimes() {
      return schedule.stream().mapToDouble(Double::doubleValue).toArray();
    }

    /** {@return the error bound of the schedule} */
    public double computeBound() {
      return task.createBound().computeBound(getTimes());
    }

    /** {@return the closed-form distribution of the samples} */
    public Gaussian computeSampleDistribution() {
      return task.createPath(getTimes()).result();
    }

    /** {@return the sampling error, {@code KL(target || result)}} */
    public double computeKl() {
      return task.createPath(getTimes()).computeKl();
    }

    /**
     * {@return a Gaussian with the sample mean and variance of simulated paths}
     *
     * @param backend the device that simulates the paths
     * @param pathCount the number of paths, at least 2
     */
    public Gaussian simulatePaths(Backend backend, int pathCount) {
      try (Buffer buffer = backend.allocate(pathCount)) {
        task.createPath(getTimes()).simulate(0, 0, pathCount, buffer);
        float[] finalStates = buffer.toArray();
        double mean =
            IntStream.range(0, pathCount).mapToDouble(i -> finalStates[i]).sum() / pathCount;
        double sumOfSquares =
            IntStream.range(0, pathCount)
                .mapToDouble(i -> Math.pow(finalStates[i] - mean, 2))
                .sum();
        return new Gaussian(mean, sumOfSquares / (pathCount - 1));
      }
    }
  }

  /**
   * The iterates of GA or GC.
   *
   * @param iterates the initial schedule, followed by the schedule after each iteration
   * @param alternatives the results of methods that are not in the paper, for the same endpoints
   */
  public record OptimizationTrace(List<Run> iterates, List<Run> alternatives) {
    /** {@return the run before the first iteration} */
    public Run getInitialRun() {
      return iterates.getFirst();
    }

    /** {@return the run after the last iteration} */
    public Run getFinalRun() {
      return iterates.getLast();
    }
  }

  /**
   * A value reported in the paper, and its reproduction. The component names are JSON keys.
   *
   * @param what the description of the value
   * @param paper the value in the paper
   * @param ours the computed value
   */
  public record ReportedValue(String what, double paper, double ours) {}

  private GaussianFigures() {}

  /** {@return the three fixed schedules of 1,000 steps, followed by the 5 steps of section 5.1} */
  public static List<Run> computeFigure1() {
    double linearEndTime = Spacing.computeLinearBetaTimes()[BASELINE_STEPS];
    return List.of(
        createBaseline(Spacing.UNIFORM, 3),
        createBaseline(Spacing.LINEAR, linearEndTime),
        createBaseline(Spacing.COSINE, linearEndTime),
        new Run("5 chosen steps", LARGE_OSCILLATION, FIVE_STEP_TIMES));
  }

  /** {@return the iterates of GA on {@link GaussianTask#LARGE_OSCILLATION}} */
  public static OptimizationTrace computeFigure2Top() {
    return traceGradientAdjusting(LARGE_OSCILLATION, 1e-5, 20);
  }

  /** {@return the iterates of GA on {@link GaussianTask#SMALL_OSCILLATION}} */
  public static OptimizationTrace computeFigure2Bottom() {
    return traceGradientAdjusting(SMALL_OSCILLATION, 1e-3, 100);
  }

  /** {@return the iterates of GC on {@link GaussianTask#IRREGULAR_ERROR}} */
  public static OptimizationTrace computeFigure3() {
    double[] grid = createUniformTimes(1, GaussianTask.GRID_INTERVALS);
    List<double[]> trace = IRREGULAR_ERROR.traceGreedyChoosing(grid, 3, 5);
    Run exactRun =
        new Run(
            "exact",
            IRREGULAR_ERROR,
            IRREGULAR_ERROR.createBound().findOptimalSchedule(grid, trace.getFirst().length - 1));
    return new OptimizationTrace(createRuns("GC", IRREGULAR_ERROR, trace), List.of(exactRun));
  }

  /** {@return every value that the paper reports for these figures} */
  public static List<ReportedValue> reproduceReportedValues() {
    Gaussian fiveStepResult = LARGE_OSCILLATION.createPath(FIVE_STEP_TIMES).result();
    double[] adjustedTimes = computeFigure2Top().getFinalRun().getTimes();
    String scriptSuffix = ", computed as the authors' script does";
    return List.of(
        new ReportedValue("Section 5.1, mean", 9.56, fiveStepResult.getMean(0)),
        new ReportedValue("Section 5.1, variance", 0.32, fiveStepResult.getVariance()),
        new ReportedValue(
            "Figure 2, KL before GA",
            26.87,
            LARGE_OSCILLATION.createPath(UNIFORM_TIMES).computeKl()),
        new ReportedValue(
            "Figure 2, KL before GA" + scriptSuffix,
            26.87,
            LARGE_OSCILLATION.computeAuthorsScriptKl(UNIFORM_TIMES)),
        new ReportedValue(
            "Figure 2, KL after GA", 1.13, LARGE_OSCILLATION.createPath(adjustedTimes).computeKl()),
        new ReportedValue(
            "Figure 2, KL after GA" + scriptSuffix,
            1.13,
            LARGE_OSCILLATION.computeAuthorsScriptKl(adjustedTimes)));
  }

  private static Run createBaseline(Spacing spacing, double endTime) {
    NoiseScale scale = NoiseScale.ofOrnsteinUhlenbeck(endTime);
    ModelSpec spec = new ModelSpec(Shape.of(1), scale, Prediction.SCORE);
    DoubleStream positiveTimes = Arrays.stream(spacing.timesteps(spec, BASELINE_STEPS));
    return new Run(
        spacing.toString(),
        LARGE_OSCILLATION,
        DoubleStream.concat(DoubleStream.of(0), positiveTimes).sorted().toArray());
  }

  private static OptimizationTrace traceGradientAdjusting(
      GaussianTask task, double learningRate, int iterationCount) {
    return new OptimizationTrace(
        createRuns(
            "GA", task, task.traceGradientAdjusting(UNIFORM_TIMES, learningRate, iterationCount)),
        List.of(
            new Run(
                "GA, line search",
                task,
                new GradientAdjusting(task.createBound()).minimizeBound(UNIFORM_TIMES)),
            new Run(
                "exact",
                task,
                task.createBound()
                    .findOptimalSchedule(createUniformTimes(3, 3000), UNIFORM_TIMES.length - 1))));
  }

  private static List<Run> createRuns(String methodName, GaussianTask task, List<double[]> trace) {
    return IntStream.range(0, trace.size())
        .mapToObj(i ->
            new Run(i == 0 ? "uniform" : methodName + ", " + i + " iterations", task, trace.get(i)))
        .toList();
  }
}
