package adastep.schedule;

import static adastep.schedule.Scales.assertRejected;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.Arrays;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class ShortestPathTest {
  private static final double INFINITE_COST = Double.POSITIVE_INFINITY;

  @Test
  void matchesBruteForceForEveryStepCount() {
    Random random = new Random(1);
    for (int trial = 0; trial < 200; trial++) {
      int pointCount = 2 + random.nextInt(9);
      double[] edgeCosts =
          random
              .doubles((long) pointCount * pointCount, -0.2, 1)
              .map(edgeCost -> edgeCost > 0.8 ? INFINITE_COST : edgeCost)
              .toArray();
      ShortestPath.Cost costFunction = (from, to) -> edgeCosts[from * pointCount + to];
      double[] minCosts = new double[pointCount];
      Arrays.fill(minCosts, INFINITE_COST);
      for (int interiorMask = 0; interiorMask < 1 << (pointCount - 2); interiorMask++) {
        int pathMask = 1 | interiorMask << 1 | 1 << (pointCount - 1);
        int[] path = IntStream.range(0, pointCount).filter(i -> (pathMask >> i & 1) == 1).toArray();
        minCosts[path.length - 1] =
            Math.min(minCosts[path.length - 1], computePathCost(costFunction, path));
      }
      ShortestPath shortestPath = new ShortestPath(pointCount, pointCount - 1, costFunction);
      for (int steps = 1; steps < pointCount; steps++) {
        assertThat(shortestPath.getTotalCost(steps)).isEqualTo(minCosts[steps]);
        if (minCosts[steps] < INFINITE_COST) {
          int[] path = shortestPath.findPath(steps);
          assertThat(path)
              .hasSize(steps + 1)
              .startsWith(0)
              .endsWith(pointCount - 1)
              .isSorted()
              .doesNotHaveDuplicates();
          assertThat(computePathCost(costFunction, path)).isEqualTo(minCosts[steps]);
        }
      }
    }
  }

  @Test
  void rejectsInvalidInput() {
    assertRejected(
        () -> new ShortestPath(5, 5, (from, to) -> 1), "[1, 4] for a grid of 5 points; got 5");
    assertRejected(() -> new ShortestPath(5, 2, (from, to) -> 1).findPath(3), "got 3");
    assertRejected(() -> new ShortestPath(5, 2, (from, to) -> Double.NaN), "NaN");
    assertRejected(
        () -> new ShortestPath(5, 2, (from, to) -> INFINITE_COST).findPath(2), "infinite");
    assertRejected(() -> new ShortestPath(100_000, 100, (from, to) -> 1), "too many");
  }

  private static double computePathCost(ShortestPath.Cost costFunction, int[] path) {
    double sum = 0;
    for (int k = 1; k < path.length; k++) {
      sum += costFunction.computeCost(path[k - 1], path[k]);
    }
    return sum;
  }
}
