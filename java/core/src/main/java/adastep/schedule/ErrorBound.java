package adastep.schedule;

import adastep.BadInputException;
import adastep.internal.Checks;
import java.util.Arrays;
import java.util.function.DoubleUnaryOperator;

/**
 * The paper's error bound EB (Eq. 5). A schedule is a strictly increasing array of {@link
 * PaperTime}s that includes both endpoints, so N steps have N + 1 times. A step of length h from
 * time t costs {@code loss(t) h + C L(t) h^2}.
 *
 * @param loss the paper's epsilon(t), a bound on the score's squared error
 * @param smoothness the paper's L(t)
 * @param ratio the paper's C, the weight of the discretization error relative to the score error
 */
public record ErrorBound(DoubleUnaryOperator loss, DoubleUnaryOperator smoothness, double ratio) {
  /** A near-optimal relative step for central differences in double precision. */
  private static final double RELATIVE_DIFFERENCE_STEP = 1e-6;

  /** Checks that {@code ratio} is finite and non-negative. */
  public ErrorBound {
    Checks.requireFiniteNonNegative("the ratio C", ratio);
  }

  /**
   * {@return the theoretical loss of a well-trained network, {@code c / s^2}}
   *
   * @param c a finite, non-negative constant
   */
  public static DoubleUnaryOperator theoreticalLoss(double c) {
    Checks.requireFiniteNonNegative("the theoretical loss's constant", c);
    return time -> c / PaperTime.computeNoiseVariance(time);
  }

  /**
   * {@return the bound of a schedule}
   *
   * @param times the schedule
   */
  public double computeBound(double[] times) {
    checkIncreasing(times);
    double sum = 0;
    for (int k = 1; k < times.length; k++) {
      sum += computeStepCost(times[k - 1], times[k]);
    }
    return requireFinite(sum);
  }

  /**
   * {@return the cost of one step, the paper's E}
   *
   * @param lowerTime the time at which the step ends
   * @param upperTime the time at which the model is called
   */
  public double computeStepCost(double lowerTime, double upperTime) {
    return computeCost(evaluateLoss(upperTime), evaluateWeight(upperTime), upperTime - lowerTime);
  }

  /**
   * {@return the derivative of the bound with respect to each time} It is 0 for the two endpoints,
   * which are fixed.
   *
   * @param times the schedule
   */
  public double[] computeGradient(double[] times) {
    checkIncreasing(times);
    double[] gradient = new double[times.length];
    for (int k = 1; k < times.length - 1; k++) {
      double time = times[k];
      double lowerLength = time - times[k - 1];
      double upperLength = times[k + 1] - time;
      double lowerStepTerm = evaluateLoss(time) + 2 * evaluateWeight(time) * lowerLength;
      double upperStepTerm =
          evaluateLoss(times[k + 1]) + 2 * evaluateWeight(times[k + 1]) * upperLength;
      double coefficientTerm =
          computeCost(
              differentiate(this::evaluateLoss, time),
              differentiate(this::evaluateWeight, time),
              lowerLength);
      gradient[k] = requireFinite(lowerStepTerm - upperStepTerm + coefficientTerm);
    }
    return gradient;
  }

  /**
   * {@return the cost of a step between two indices of {@code grid}}
   *
   * @param grid strictly increasing times
   */
  public ShortestPath.Cost createGridCost(double[] grid) {
    checkIncreasing(grid);
    double[] times = grid.clone();
    double[] losses = new double[times.length];
    double[] weights = new double[times.length];
    for (int i = 1; i < times.length; i++) {
      losses[i] = evaluateLoss(times[i]);
      weights[i] = evaluateWeight(times[i]);
    }
    return (from, to) -> computeCost(losses[to], weights[to], times[to] - times[from]);
  }

  /**
   * {@return the schedule on {@code grid} with the minimum bound}
   *
   * @param grid strictly increasing times, whose first and last entries are the endpoints
   * @param steps the number of steps
   */
  public double[] findOptimalSchedule(double[] grid, int steps) {
    int[] path = new ShortestPath(grid.length, steps, createGridCost(grid)).findPath(steps);
    return Arrays.stream(path).mapToDouble(i -> grid[i]).toArray();
  }

  private static double computeCost(double loss, double weight, double stepLength) {
    return (loss + weight * stepLength) * stepLength;
  }

  private double evaluateLoss(double time) {
    return evaluateFunction("the loss", loss, time);
  }

  private double evaluateWeight(double time) {
    return ratio * evaluateFunction("the smoothness", smoothness, time);
  }

  private static double differentiate(DoubleUnaryOperator function, double time) {
    double lowerTime = time * (1 - RELATIVE_DIFFERENCE_STEP);
    double upperTime = time * (1 + RELATIVE_DIFFERENCE_STEP);
    return (function.applyAsDouble(upperTime) - function.applyAsDouble(lowerTime))
        / (upperTime - lowerTime);
  }

  private static double evaluateFunction(
      String functionName, DoubleUnaryOperator function, double time) {
    double value = function.applyAsDouble(time);
    if (!(value >= 0 && Double.isFinite(value))) {
      Checks.requireFiniteNonNegative(functionName + " at time " + time, value);
    }
    return value;
  }

  private double requireFinite(double value) {
    if (!Double.isFinite(value)) {
      throw new BadInputException(
          "the bound overflows: the losses or the ratio C are too large; got C=" + ratio);
    }
    return value;
  }

  private static void checkIncreasing(double[] times) {
    if (times.length < 2) {
      throw new BadInputException("times.length must be at least 2; got " + times.length);
    }
    for (int k = 0; k < times.length; k++) {
      Checks.requireFiniteNonNegative("each time", times[k]);
      if (k > 0 && times[k] <= times[k - 1]) {
        throw new BadInputException(
            "times must be strictly increasing, but " + times[k] + " follows " + times[k - 1]);
      }
    }
  }
}
