package adastep.solver.internal;

import adastep.model.Level;
import adastep.schedule.PaperTime;
import adastep.solver.Schedule;
import java.util.List;

/**
 * The interval from one level to a less noisy one, with the coefficients that exponential
 * integrators share.
 */
public record StepInterval(Level from, Level to) {
  public static StepInterval of(Schedule schedule, int step) {
    List<Level> levels = schedule.levels();
    return new StepInterval(
        levels.get(step), step + 1 < levels.size() ? levels.get(step + 1) : schedule.finalLevel());
  }

  /** Returns the increase in lambda, DPM-Solver's h. It is infinite if {@code to} is clean. */
  public double computeLambdaStep() {
    return to.computeLambda() - from.computeLambda();
  }

  /** Returns the length in the paper's time, which is the h of its Eq. 4. */
  double computePaperTimeStep() {
    return PaperTime.of(from) - PaperTime.of(to);
  }

  /** Returns {@code exp(-h)}. */
  public double computeDecay() {
    return from.alpha() * to.sigma() / (from.sigma() * to.alpha());
  }

  /** Returns the weight of the state in a first-order step without noise. */
  public double computeStateWeight() {
    return to.sigma() / from.sigma();
  }

  /** Returns the weight of the predicted clean sample in a first-order step without noise. */
  public double computePredictionWeight() {
    return to.alpha() * (1 - computeDecay());
  }

  /**
   * Returns the standard deviation of the forward process's posterior, divided by {@code
   * to.sigma()}.
   */
  double computePosteriorFraction() {
    return Math.sqrt(Math.max(0, 1 - computeDecay() * computeDecay()));
  }
}
