package adastep.model;

import java.util.List;
import java.util.OptionalDouble;

/**
 * A checkpoint's diffusers scheduler, reduced to the options that its class reads.
 *
 * @param family the rule that computes the timesteps
 * @param solver the name of the solver that implements the scheduler's step
 * @param eta the {@code eta} of that solver
 * @param spacing {@code leading}, {@code trailing} or {@code linspace}
 * @param minLambda timesteps whose {@link Level#computeLambda} is below this value are not used
 * @param sigmas the sigma sequence that replaces the spaced timesteps
 * @param finalLevel the level at which the last step ends
 * @param ignoredOptions the config keys that select an unimplemented variant of the solver
 */
public record SchedulerSpec(
    Family family,
    String solver,
    double eta,
    String spacing,
    double minLambda,
    Sigmas sigmas,
    FinalLevel finalLevel,
    List<String> ignoredOptions) {

  /** Scheduler classes that share one rule for their timesteps. */
  public enum Family {
    /** N integer timesteps. */
    DDPM,
    /** N integer timesteps. The last step has the stride {@code num_train_timesteps / N}. */
    DDIM,
    /** The first N of N + 1 integer timesteps. */
    MULTISTEP,
    /** N timesteps that may be fractional, on states that are not normalized to unit variance. */
    EULER,
    /** Karras sigmas at multiples of a fixed stride, for a consistency model. */
    CONSISTENCY
  }

  /** The distribution of the sigmas between their maximum and minimum. */
  public enum SigmaSpacing {
    /** The sigmas of the spaced timesteps. */
    TIMESTEPS,
    /** Uniform in {@code sigma^(1 / rho)} (Karras et al., 2022). */
    KARRAS,
    /** Uniform in {@code log(sigma)}. */
    EXPONENTIAL,
    /** The quantiles of a beta distribution (Lee et al., 2024). */
    BETA
  }

  /** The rounding mode of a timestep that is interpolated from a sigma. */
  public enum Rounding {
    /** Not rounded. */
    NONE,
    /** Rounded to the nearest integer. */
    NEAREST,
    /** Rounded down to an integer. */
    DOWN
  }

  /** The level at which the last step ends. */
  public enum FinalLevel {
    /** {@link Level#CLEAN}. */
    CLEAN,
    /** The level of timestep 0. */
    TIMESTEP_ZERO,
    /** The level of the last model call. */
    LAST_CALL
  }

  /**
   * The parameters of a sigma sequence.
   *
   * @param spacing the distribution of the sigmas
   * @param rounding the rounding of interpolated timesteps
   * @param min the minimum sigma, or empty to take it from the noise scale
   * @param max the maximum sigma, or empty to take it from the noise scale
   * @param rho the exponent of {@link SigmaSpacing#KARRAS}
   * @param gridSize the number of sigmas in a consistency model's grid, otherwise 0
   */
  public record Sigmas(
      SigmaSpacing spacing,
      Rounding rounding,
      OptionalDouble min,
      OptionalDouble max,
      double rho,
      int gridSize) {}

  /** Copies {@code ignoredOptions}. */
  public SchedulerSpec {
    ignoredOptions = List.copyOf(ignoredOptions);
  }
}
