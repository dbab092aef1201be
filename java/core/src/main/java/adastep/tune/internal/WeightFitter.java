package adastep.tune.internal;

import adastep.model.ModelSpec;
import adastep.solver.Schedule;
import adastep.tune.Distance;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Fits each step's weights in sequence, so that they map the student's states to the teacher's next
 * states.
 */
final class WeightFitter implements ScheduleEvaluator.ScheduleUpdater {
  /** Prevents large weights of opposite sign on nearly parallel predictions. */
  private static final double RIDGE_PENALTY = 1e-4;

  private final Teacher teacher;

  /** The predictions of each step, in reverse step order. */
  private final List<List<float[]>> predictionHistory = new ArrayList<>();

  private ScheduleParameters parameters;

  private WeightFitter(Teacher teacher, ScheduleParameters parameters) {
    this.teacher = teacher;
    this.parameters = parameters;
  }

  /**
   * Fits weights on the timesteps of {@code initialSchedule}, in one run of the first {@code
   * seedCount} paths.
   */
  static ScheduleParameters fitWeights(
      ScheduleEvaluator evaluator,
      ModelSpec spec,
      Teacher teacher,
      Schedule initialSchedule,
      int seedCount) {
    WeightFitter fitter =
        new WeightFitter(teacher, ScheduleParameters.ofFirstOrder(spec, initialSchedule));
    evaluator.runInLockstep(fitter.parameters.toSchedule(), seedCount, fitter);
    return fitter.parameters;
  }

  @Override
  public Schedule updateSchedule(int step, List<float[]> states, List<float[]> predictions) {
    predictionHistory.addFirst(predictions);
    double[][] directions = parameters.computeDirections(step);
    NormalEquations equations = new NormalEquations(directions.length);
    for (int seedIndex = 0; seedIndex < states.size(); seedIndex++) {
      float[][] vectors = new float[directions.length][];
      vectors[0] = states.get(seedIndex);
      for (int j = 1; j < vectors.length; j++) {
        vectors[j] = predictionHistory.get(j - 1).get(seedIndex);
      }
      float[] targetState =
          teacher.interpolateState(
              teacher.getPaths().get(seedIndex), parameters.getInterval(step).to());
      equations.addSample(
          Distance.RMS.computeResiduals(
              FloatVectors.computeLinearCombination(
                  parameters.computeFirstOrderWeights(step), vectors),
              targetState),
          Arrays.stream(directions)
              .map(direction -> FloatVectors.computeLinearCombination(direction, vectors))
              .toList());
    }
    parameters =
        parameters.withCoefficients(
            step, equations.solveDampedSystem(RIDGE_PENALTY, equations.createFreeUpdate()));
    return parameters.toSchedule();
  }
}
