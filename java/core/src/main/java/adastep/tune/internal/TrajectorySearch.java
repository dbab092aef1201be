package adastep.tune.internal;

import adastep.schedule.ShortestPath;
import adastep.solver.InitialState;
import adastep.solver.Schedule;
import adastep.solver.internal.StepInterval;
import java.util.stream.IntStream;

/**
 * Selects a subset of the teacher's timesteps by a shortest path, without model calls. An edge's
 * cost is the distance between one first-order step from the teacher's state and the teacher's
 * later state.
 */
final class TrajectorySearch {
  private final Schedule teacherSchedule;
  private final InitialState initialState;
  private final double[][] edgeCosts;

  TrajectorySearch(Teacher teacher, InitialState initialState) {
    this.initialState = initialState;
    teacherSchedule = teacher.getSchedule();
    // Node 0 is the initial noise, which approximates the state at any level without a model call.
    int nodeCount = teacherSchedule.steps() + 2;
    edgeCosts = new double[nodeCount][nodeCount];
    for (SamplePath path : teacher.getPaths()) {
      for (int targetIndex = 1; targetIndex < nodeCount; targetIndex++) {
        for (int sourceIndex = 0; sourceIndex < targetIndex; sourceIndex++) {
          edgeCosts[sourceIndex][targetIndex] +=
              sourceIndex == 0
                  ? computeInitialError(path, targetIndex - 1)
                  : computeStepError(path, sourceIndex - 1, targetIndex - 1);
        }
      }
    }
  }

  /** Returns the number of the teacher's timesteps that are at most {@code maxTimestep}. */
  long countTimesteps(double maxTimestep) {
    return teacherSchedule.levels().stream().filter(level -> level.time() <= maxTimestep).count();
  }

  /** Selects {@code steps} timesteps, which must be at most {@code countTimesteps(maxTimestep)}. */
  double[] selectTimesteps(int steps, double maxTimestep) {
    long firstNode = teacherSchedule.steps() - countTimesteps(maxTimestep) + 1;
    int[] nodes =
        new ShortestPath(
                edgeCosts.length,
                steps + 1,
                (sourceIndex, targetIndex) ->
                    targetIndex < firstNode
                        ? Double.POSITIVE_INFINITY
                        : edgeCosts[sourceIndex][targetIndex])
            .findPath(steps + 1);
    return IntStream.rangeClosed(1, steps)
        .mapToDouble(k -> teacherSchedule.levels().get(nodes[k] - 1).time())
        .toArray();
  }

  private double computeInitialError(SamplePath path, int targetIndex) {
    double stdDev =
        targetIndex < teacherSchedule.steps()
            ? teacherSchedule.levels().get(targetIndex).computeStandardDeviation()
            : 1;
    boolean usesSigmaNoise =
        initialState == InitialState.SIGMA_NOISE && targetIndex < teacherSchedule.steps();
    double noiseScale = usesSigmaNoise ? teacherSchedule.levels().get(targetIndex).sigma() : stdDev;
    double[] weights = {
      noiseScale / teacherSchedule.levels().getFirst().computeStandardDeviation(), -1
    };
    return FloatVectors.computeRms(
            FloatVectors.computeLinearCombination(
                weights, path.states().getFirst(), path.states().get(targetIndex)))
        / stdDev;
  }

  private double computeStepError(SamplePath path, int sourceIndex, int targetIndex) {
    StepInterval interval =
        new StepInterval(
            teacherSchedule.levels().get(sourceIndex),
            StepInterval.of(teacherSchedule, targetIndex - 1).to());
    double[] weights = {interval.computeStateWeight(), interval.computePredictionWeight(), -1};
    float[] residual =
        FloatVectors.computeLinearCombination(
            weights,
            path.states().get(sourceIndex),
            path.predictions().get(sourceIndex),
            path.states().get(targetIndex));
    return FloatVectors.computeRms(residual) / interval.to().computeStandardDeviation();
  }
}
