package adastep.schedule;

import adastep.BadInputException;
import java.util.Arrays;

/**
 * The paper's GC (Algorithm 2). A sweep moves each interior point, in increasing order, to the grid
 * index between its neighbors that minimizes the cost. A schedule is a strictly increasing array of
 * grid indices that includes both endpoints.
 *
 * @param cost the cost of a step between two grid indices
 * @param limits the constraints on each sweep
 */
public record GreedyChoosing(ShortestPath.Cost cost, Limits limits) {
  /** A sweep count that runs until a sweep changes no index. */
  public static final int TO_CONVERGENCE = Integer.MAX_VALUE;

  /**
   * The constraints on a sweep, in grid points. A violation in the initial schedule is allowed, but
   * never increased.
   *
   * @param maxDisplacement the maximum displacement of a point per sweep
   * @param maxGap the maximum step length
   * @param maxLowestGap the maximum length of the step that ends at the clean level
   */
  public record Limits(int maxDisplacement, int maxGap, int maxLowestGap) {
    /** No constraints. */
    public static final Limits NONE =
        new Limits(Integer.MAX_VALUE, Integer.MAX_VALUE, Integer.MAX_VALUE);

    /**
     * {@return the limits of the paper's image experiments, where the DAE loss is a loose bound}
     *
     * @param timestepCount the number of timesteps of the model
     * @param steps the number of steps
     */
    public static Limits ofImageExperiments(int timestepCount, int steps) {
      int maxGap = 11 * timestepCount / (10 * steps) + 1;
      // The clean level is one grid point below timestep 0.
      return new Limits(timestepCount / (10 * steps) + 1, maxGap, maxGap / 2 + 1);
    }
  }

  /**
   * Runs GC. No sweep increases the cost.
   *
   * @param initialIndices the initial schedule
   * @param maxSweeps the maximum number of sweeps, or {@link #TO_CONVERGENCE}
   * @return the optimized schedule
   */
  public int[] runSweeps(int[] initialIndices, int maxSweeps) {
    if (maxSweeps < 0) {
      throw new BadInputException("maxSweeps must be at least 0; got " + maxSweeps);
    }
    for (int k = 0; k < initialIndices.length; k++) {
      if (initialIndices[k] <= (k == 0 ? -1 : initialIndices[k - 1])) {
        throw new BadInputException(
            "initialIndices must be non-negative and strictly increasing; got "
                + Arrays.toString(initialIndices));
      }
    }
    int[] indices = initialIndices.clone();
    boolean hasChanged = true;
    for (int sweep = 0; sweep < maxSweeps && hasChanged; sweep++) {
      hasChanged = false;
      for (int k = 1; k < indices.length - 1; k++) {
        int maxLowerGap = k == 1 ? limits.maxLowestGap : limits.maxGap;
        int bestIndex = findMinCostIndex(indices[k - 1], indices[k], indices[k + 1], maxLowerGap);
        hasChanged |= bestIndex != indices[k];
        indices[k] = bestIndex;
      }
    }
    return indices;
  }

  private int findMinCostIndex(int lowerIndex, int currentIndex, int upperIndex, int maxLowerGap) {
    int maxDecrease =
        Math.min(
            limits.maxDisplacement,
            Math.min(currentIndex - lowerIndex - 1, limits.maxGap - (upperIndex - currentIndex)));
    int maxIncrease =
        Math.min(
            limits.maxDisplacement,
            Math.min(upperIndex - currentIndex - 1, maxLowerGap - (currentIndex - lowerIndex)));
    int bestIndex = currentIndex;
    double minCost =
        cost.computeCost(lowerIndex, currentIndex) + cost.computeCost(currentIndex, upperIndex);
    for (int candidateIndex = currentIndex - Math.max(0, maxDecrease);
        candidateIndex <= currentIndex + Math.max(0, maxIncrease);
        candidateIndex++) {
      double totalCost =
          cost.computeCost(lowerIndex, candidateIndex)
              + cost.computeCost(candidateIndex, upperIndex);
      if (totalCost < minCost) {
        minCost = totalCost;
        bestIndex = candidateIndex;
      }
    }
    return bestIndex;
  }
}
