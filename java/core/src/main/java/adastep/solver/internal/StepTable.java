package adastep.solver.internal;

import adastep.backend.StepRow;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.solver.Schedule;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A schedule compiled for one model: the level of each model call, and the row applied after it.
 */
public record StepTable(
    List<Level> levels, List<StepRow> rows, double noiseScale, List<Double> guidance) {
  /** Computes the rows in double precision. Throws if the solver does not support {@code spec}. */
  public static StepTable of(ModelSpec spec, Schedule schedule) {
    SolverCoefficients coefficients = new SolverCoefficients(spec, schedule);
    return new StepTable(
        schedule.levels(),
        IntStream.range(0, schedule.steps()).mapToObj(coefficients::computeRow).toList(),
        schedule.initialState().getNoiseScale(schedule.levels().getFirst()),
        schedule.guidance());
  }

  public int getStepCount() {
    return rows.size();
  }

  /** Returns the guidance scale of {@code step}, or NaN for that of the condition or the model. */
  public double getGuidance(int step) {
    return guidance.isEmpty() ? Double.NaN : guidance.get(step);
  }

  /** Returns the row that multiplies unit noise by {@code noiseScale}. */
  public StepRow createInitialRow() {
    return StepRow.of(noiseScale, 0, 0);
  }

  /** Returns the maximum number of history records that any row reads. */
  public int computeHistoryLength() {
    return rows.stream().mapToInt(StepRow::getHistoryLength).max().orElse(0);
  }
}
