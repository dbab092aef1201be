package adastep.solver.internal;

import adastep.backend.Batch;
import adastep.backend.StepRow;

/** Selects the source of the noise that a stochastic solver adds at each step. */
@FunctionalInterface
public interface NoiseStrategy {
  /** Independent noise per step index, generated inside the step kernel. */
  NoiseStrategy INDEPENDENT = SolverState::applyStep;

  /** Applies {@code row}, including its noise term, to {@code state}. */
  void applyStep(SolverState state, Batch batch, int step, StepRow row);
}
