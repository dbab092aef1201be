package adastep.schedule;

import adastep.BadInputException;
import java.util.Arrays;

/**
 * Finds the minimum-cost path with exactly N edges from the first point of a grid to the last, by
 * dynamic programming. The constructor solves for every N up to {@code maxSteps}, in {@code
 * maxSteps * pointCount^2 / 2} operations.
 */
public final class ShortestPath {
  /**
   * With {@link #MAX_TABLE_SIZE}, allows any step count on 4,000 timesteps, and 100 steps on
   * 40,000.
   */
  private static final double MAX_OPERATION_COUNT = 1e11;

  private static final long MAX_TABLE_SIZE = 1L << 24;

  /** The cost of an edge. Repeated calls with the same arguments must return the same value. */
  @FunctionalInterface
  public interface Cost {
    /**
     * {@return the cost of an edge, or positive infinity if the edge is forbidden}
     *
     * @param sourceIndex the index of the source point
     * @param targetIndex the index of the target point, greater than {@code sourceIndex}
     */
    double computeCost(int sourceIndex, int targetIndex);
  }

  private final Cost cost;
  private final int pointCount;

  /** The minimum path cost, indexed by edge count and then by end point. */
  private final double[][] minCosts;

  /**
   * Solves for paths of 1 to {@code maxSteps} edges.
   *
   * @param pointCount the number of grid points
   * @param maxSteps the maximum edge count, less than {@code pointCount}
   * @param cost the cost of each edge
   */
  public ShortestPath(int pointCount, int maxSteps, Cost cost) {
    if (maxSteps < 1 || maxSteps >= pointCount) {
      throw new BadInputException(
          "maxSteps must be in [1, %s] for a grid of %s points; got %s"
              .formatted(pointCount - 1, pointCount, maxSteps));
    }
    long tableSize = (long) pointCount * maxSteps;
    if (tableSize > MAX_TABLE_SIZE || 0.5 * tableSize * pointCount > MAX_OPERATION_COUNT) {
      throw new BadInputException(
          maxSteps + " steps on a grid of " + pointCount + " points are too many to solve exactly");
    }
    this.cost = cost;
    this.pointCount = pointCount;
    minCosts = new double[maxSteps + 1][pointCount];
    for (double[] row : minCosts) {
      Arrays.fill(row, Double.POSITIVE_INFINITY);
    }
    minCosts[0][0] = 0;
    double[] edgeCosts = new double[pointCount];
    for (int sourceIndex = 0; sourceIndex < pointCount - 1; sourceIndex++) {
      int endIndex = fillEdgeCosts(sourceIndex, edgeCosts);
      for (int steps = 0; steps < maxSteps; steps++) {
        if (minCosts[steps][sourceIndex] < Double.POSITIVE_INFINITY) {
          relaxEdges(
              minCosts[steps + 1],
              minCosts[steps][sourceIndex],
              edgeCosts,
              sourceIndex + 1,
              endIndex);
        }
      }
    }
  }

  /**
   * {@return the minimum path cost, or infinity if every path has a forbidden edge}
   *
   * @param steps the edge count, in [1, maxSteps]
   */
  public double getTotalCost(int steps) {
    if (steps < 1 || steps >= minCosts.length) {
      throw new BadInputException(
          "steps must be in [1, " + (minCosts.length - 1) + "]; got " + steps);
    }
    return minCosts[steps][pointCount - 1];
  }

  /**
   * {@return the {@code steps + 1} increasing indices of the minimum-cost path}
   *
   * @param steps the edge count, in [1, maxSteps]
   */
  public int[] findPath(int steps) {
    if (getTotalCost(steps) == Double.POSITIVE_INFINITY) {
      throw new BadInputException("every path of " + steps + " steps has an infinite cost");
    }
    int[] path = new int[steps + 1];
    path[steps] = pointCount - 1;
    for (int step = steps - 1; step > 0; step--) {
      double minCost = Double.POSITIVE_INFINITY;
      for (int sourceIndex = step; sourceIndex < path[step + 1]; sourceIndex++) {
        double totalCost =
            minCosts[step][sourceIndex] + cost.computeCost(sourceIndex, path[step + 1]);
        if (totalCost < minCost) {
          minCost = totalCost;
          path[step] = sourceIndex;
        }
      }
    }
    return path;
  }

  /**
   * Writes the cost of each edge from {@code sourceIndex} to {@code edgeCosts}, and returns the
   * last target index with a finite cost, plus 1.
   */
  private int fillEdgeCosts(int sourceIndex, double[] edgeCosts) {
    int endIndex = sourceIndex + 1;
    for (int targetIndex = sourceIndex + 1; targetIndex < pointCount; targetIndex++) {
      edgeCosts[targetIndex] = cost.computeCost(sourceIndex, targetIndex);
      if (!(edgeCosts[targetIndex] > Double.NEGATIVE_INFINITY)) {
        throw new BadInputException(
            "cost(%s, %s) must be finite or positive infinity; got %s"
                .formatted(sourceIndex, targetIndex, edgeCosts[targetIndex]));
      }
      endIndex = edgeCosts[targetIndex] < Double.POSITIVE_INFINITY ? targetIndex + 1 : endIndex;
    }
    return endIndex;
  }

  // Storing predecessors here would prevent JIT vectorization, so they are recomputed on demand.
  private static void relaxEdges(
      double[] pathCosts, double prefixCost, double[] edgeCosts, int startIndex, int endIndex) {
    for (int targetIndex = startIndex; targetIndex < endIndex; targetIndex++) {
      pathCosts[targetIndex] =
          Math.min(pathCosts[targetIndex], prefixCost + edgeCosts[targetIndex]);
    }
  }
}
