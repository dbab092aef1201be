package adastep.schedule;

import adastep.BadInputException;
import adastep.internal.Checks;
import java.util.Arrays;

/**
 * The paper's GA (Algorithm 1): gradient descent on the bound, with fixed endpoints and times that
 * remain in order. Schedules have the format of {@link ErrorBound}.
 *
 * @param bound the bound to minimize
 * @param minTime the lower limit of the interior times, such as the time of a model's lowest
 *     timestep
 */
public record GradientAdjusting(ErrorBound bound, double minTime) {
  /** The maximum iteration count of {@link #minimizeAtFixedRate}. The paper uses 100. */
  public static final int MAX_ITERATIONS = 1_000_000;

  private static final int MAX_DESCENT_ITERATIONS = 2000;
  private static final double MAX_RATE = 1e3;
  private static final double CONVERGENCE_TOLERANCE = 1e-10;

  /** The minimum distance between two times, relative to the last time. */
  private static final double MIN_RELATIVE_GAP = 1e-8;

  /** Bounds the update of a step whose cost is zero. */
  private static final double MIN_COST_FRACTION = 1e-3;

  /** Less than 0.5, so that two adjacent times that approach each other cannot coincide. */
  private static final double MAX_DISPLACEMENT_FRACTION = 0.45;

  /**
   * Creates an optimizer with a {@code minTime} of 0.
   *
   * @param bound the bound to minimize
   */
  public GradientAdjusting(ErrorBound bound) {
    this(bound, 0);
  }

  /**
   * Runs gradient descent with an adaptive rate until it converges. The bound never increases.
   *
   * @param initialTimes the initial schedule
   * @return the optimized schedule
   */
  public double[] minimizeBound(double[] initialTimes) {
    double[] times = initialTimes.clone();
    double currentBound = bound.computeBound(times);
    double rate = 1;
    for (int iteration = 0; iteration < MAX_DESCENT_ITERATIONS && currentBound > 0; iteration++) {
      double[] gradient = bound.computeGradient(times);
      double threshold = currentBound * (1 - CONVERGENCE_TOLERANCE);
      double[] nextTimes = applyPreconditionedStep(times, gradient, currentBound, rate);
      while (bound.computeBound(nextTimes) >= threshold && rate > CONVERGENCE_TOLERANCE) {
        rate /= 2;
        nextTimes = applyPreconditionedStep(times, gradient, currentBound, rate);
      }
      if (bound.computeBound(nextTimes) >= threshold) {
        nextTimes = applyCoordinateDescent(times, gradient);
        rate = 1;
      }
      double nextBound = bound.computeBound(nextTimes);
      if (nextBound >= threshold) {
        break;
      }
      times = nextTimes;
      currentBound = nextBound;
      rate = Math.min(MAX_RATE, 1.5 * rate);
    }
    return times;
  }

  /**
   * Runs gradient descent at a fixed rate, as in the paper.
   *
   * @param initialTimes the initial schedule
   * @param rate the learning rate, positive and finite
   * @param iterationCount the number of gradient steps, in [0, {@link #MAX_ITERATIONS}]
   * @return the optimized schedule
   * @throws BadInputException if the descent diverges
   */
  public double[] minimizeAtFixedRate(double[] initialTimes, double rate, int iterationCount) {
    Checks.requireFinitePositive("GA's rate", rate);
    if (iterationCount < 0 || iterationCount > MAX_ITERATIONS) {
      throw new BadInputException(
          "GA's iterations must be in [0, " + MAX_ITERATIONS + "]; got " + iterationCount);
    }
    double initialBound = bound.computeBound(initialTimes);
    double[] times = initialTimes.clone();
    for (int iteration = 0; iteration < iterationCount; iteration++) {
      times = applyGradientStep(times, rate);
    }
    double finalBound = bound.computeBound(times);
    if (finalBound > initialBound * (1 + CONVERGENCE_TOLERANCE)) {
      throw createDivergenceException(
          rate, "the bound increased from %.6g to %.6g".formatted(initialBound, finalBound));
    }
    return times;
  }

  /**
   * Runs one iteration of Algorithm 1. Each entry of {@code times} is displaced by less than half
   * the distance to its neighbor.
   *
   * @param times the current schedule
   * @param rate the learning rate, positive and finite
   * @return the updated schedule
   */
  public double[] applyGradientStep(double[] times, double rate) {
    Checks.requireFinitePositive("GA's rate", rate);
    double[] gradient = bound.computeGradient(times);
    double[] nextTimes = times.clone();
    int lastIndex = times.length - 1;
    for (int k = 1; k < lastIndex; k++) {
      double displacement = -rate * gradient[k];
      if (Math.abs(displacement) > times[lastIndex] - times[0]) {
        throw createDivergenceException(
            rate, "the update of times[%s] exceeds the length of the schedule".formatted(k));
      }
      nextTimes[k] += clampDisplacement(times, k, displacement);
    }
    return nextTimes;
  }

  /**
   * Applies a gradient step to the step lengths, each divided by the curvature estimated from its
   * cost. Losses span many orders of magnitude, so no single rate is effective at all times.
   */
  private double[] applyPreconditionedStep(
      double[] times, double[] gradient, double currentBound, double rate) {
    int steps = times.length - 1;
    double[] lengths = new double[steps];
    double[] inverseCurvatures = new double[steps];
    double[] minLengths = new double[steps];
    double slope = 0;
    for (int k = 1; k <= steps; k++) {
      // The last time is fixed, so lengthening step k decreases all earlier times.
      slope -= gradient[k - 1] / currentBound;
      double length = times[k] - times[k - 1];
      double costFraction = bound.computeStepCost(times[k - 1], times[k]) / currentBound;
      inverseCurvatures[k - 1] = length * length / (costFraction + MIN_COST_FRACTION / steps);
      minLengths[k - 1] = Math.max(computeMinLength(times, k), length / 2);
      lengths[k - 1] = length - rate * inverseCurvatures[k - 1] * slope;
    }
    projectLengths(lengths, inverseCurvatures, minLengths, times[steps] - times[0]);
    double[] nextTimes = times.clone();
    for (int k = 1; k < steps; k++) {
      nextTimes[k] = nextTimes[k - 1] + lengths[k - 1];
    }
    return nextTimes;
  }

  /**
   * Adjusts {@code lengths} in proportion to {@code inverseCurvatures} until they sum to {@code
   * targetSum}, subject to {@code minLengths}.
   */
  private static void projectLengths(
      double[] lengths, double[] inverseCurvatures, double[] minLengths, double targetSum) {
    for (boolean converged = false; !converged; ) {
      double excess = Arrays.stream(lengths).sum() - targetSum;
      double inverseCurvatureSum = Arrays.stream(inverseCurvatures).sum();
      converged = true;
      for (int k = 0; k < lengths.length; k++) {
        if (inverseCurvatures[k] > 0) {
          lengths[k] -= excess * inverseCurvatures[k] / inverseCurvatureSum;
          if (lengths[k] < minLengths[k]) {
            lengths[k] = minLengths[k];
            inverseCurvatures[k] = 0;
            converged = false;
          }
        }
      }
    }
  }

  /**
   * Runs a backtracking line search on each time separately. This optimizes times near 0, on which
   * {@link #applyPreconditionedStep} has a negligible effect.
   */
  private double[] applyCoordinateDescent(double[] initialTimes, double[] gradient) {
    double[] times = initialTimes.clone();
    for (int k = 1; k < times.length - 1; k++) {
      double cost = computeAdjacentCost(times, k, 0);
      double displacement = clampDisplacement(times, k, -Math.signum(gradient[k]) * times[k + 1]);
      for (; Math.abs(displacement) > MIN_RELATIVE_GAP * times[k]; displacement /= 2) {
        if (computeAdjacentCost(times, k, displacement) < cost) {
          times[k] += displacement;
          break;
        }
      }
    }
    return times;
  }

  private double computeAdjacentCost(double[] times, int k, double displacement) {
    return bound.computeStepCost(times[k - 1], times[k] + displacement)
        + bound.computeStepCost(times[k] + displacement, times[k + 1]);
  }

  /**
   * Limits {@code displacement} to less than half the distance to the neighbor of {@code times[k]}.
   */
  private double clampDisplacement(double[] times, int k, double displacement) {
    double maxDecrease =
        MAX_DISPLACEMENT_FRACTION * (times[k] - times[k - 1] - computeMinLength(times, k));
    double maxIncrease =
        MAX_DISPLACEMENT_FRACTION * (times[k + 1] - times[k] - computeMinLength(times, k + 1));
    return Math.max(-maxDecrease, Math.min(maxIncrease, displacement));
  }

  /** Returns the minimum length of the step from {@code times[k - 1]} to {@code times[k]}. */
  private double computeMinLength(double[] times, int k) {
    double minLength =
        Math.max(MIN_RELATIVE_GAP * times[times.length - 1], k == 1 ? minTime - times[0] : 0);
    return Math.min(times[k] - times[k - 1], minLength);
  }

  private static BadInputException createDivergenceException(double rate, String reason) {
    return new BadInputException(
        "GA diverges at the rate " + rate + ": " + reason + ". Lower the rate, or omit it");
  }
}
