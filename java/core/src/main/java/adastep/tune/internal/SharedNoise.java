package adastep.tune.internal;

import adastep.backend.Batch;
import adastep.backend.StepRow;
import adastep.solver.Schedule;
import adastep.solver.internal.NoiseStrategy;
import adastep.solver.internal.SolverState;
import adastep.solver.internal.StepInterval;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * Couples the noise of stochastic schedules, so that they can be compared per seed. A reverse SDE's
 * noise is a Brownian motion in the signal-to-noise ratio, so each step's noise is a sum over fixed
 * grid cells of one Brownian path, {@link #CELLS_PER_LAMBDA} per unit of lambda.
 */
record SharedNoise(Schedule schedule) implements NoiseStrategy {
  private static final int CELLS_PER_LAMBDA = 32;

  /** Noise at a larger absolute lambda does not affect a float32 result. */
  private static final int LAMBDA_LIMIT = 14;

  @Override
  public void applyStep(SolverState state, Batch batch, int step, StepRow row) {
    state.applyStep(batch, step, row.withoutNoise());
    if (!schedule.isStochastic()) {
      return;
    }
    StepInterval interval = StepInterval.of(schedule, step);
    double startCoordinate = toCellCoordinate(interval.from().computeLambda());
    double endCoordinate = toCellCoordinate(interval.to().computeLambda());
    int firstCellIndex = (int) startCoordinate;
    double[] weights =
        IntStream.range(firstCellIndex, (int) Math.ceil(endCoordinate))
            .mapToDouble(cellIndex ->
                (Math.min(endCoordinate, cellIndex + 1) - Math.max(startCoordinate, cellIndex))
                    * Math.exp((cellIndex - endCoordinate) / CELLS_PER_LAMBDA))
            .toArray();
    double norm = Math.sqrt(Arrays.stream(weights).map(weight -> weight * weight).sum());
    for (int i = 0; i < weights.length; i++) {
      state.applyCorrection(batch, row.toNoiseOnlyRow(weights[i] / norm, firstCellIndex + i));
    }
  }

  private static double toCellCoordinate(double lambda) {
    return CELLS_PER_LAMBDA * Math.clamp(lambda + LAMBDA_LIMIT, 0, 2 * LAMBDA_LIMIT);
  }
}
