package adastep.tune;

import adastep.BadInputException;
import adastep.model.NoiseScale;
import adastep.schedule.BoundTuner;
import adastep.schedule.LossProfile;
import adastep.schedule.Smoothness;
import org.jspecify.annotations.Nullable;

/**
 * The settings of the paper's methods.
 *
 * @param smoothness the assumption on the score, which selects the form of the bound
 * @param ratio the paper's C
 * @param sweeps the maximum number of GC sweeps, or {@link BoundTuner#TO_CONVERGENCE}
 * @param limited whether GC applies its authors' limits to each timestep update
 * @param rate GA's fixed learning rate, or 0 for an adaptive step size
 * @param iterations the number of GA iterations at a fixed rate
 * @param theoreticalLoss whether the loss is {@code 1 / s^2} instead of a measured one
 */
public record BoundSettings(
    Smoothness smoothness,
    double ratio,
    int sweeps,
    boolean limited,
    double rate,
    int iterations,
    boolean theoreticalLoss) {

  /** The settings of the paper's image experiments. */
  public static final BoundSettings PAPER =
      new BoundSettings(Smoothness.LIPSCHITZ, 1, 5, true, 0, 100, false);

  /**
   * Validates the components.
   *
   * @throws BadInputException if a numeric component is negative or not finite
   */
  public BoundSettings {
    requireNonNegative("ratio (C)", ratio);
    requireNonNegative("rate", rate);
    requireNonNegative("sweeps", sweeps);
    requireNonNegative("iterations", iterations);
  }

  /**
   * Returns the bound for {@code lossProfile}, or for the theoretical loss if {@code lossProfile}
   * is null.
   */
  BoundTuner createBoundTuner(NoiseScale scale, @Nullable LossProfile lossProfile) {
    return lossProfile == null
        ? BoundTuner.ofTheoreticalLoss(scale, 1, smoothness, ratio)
        : new BoundTuner(scale, lossProfile, smoothness, ratio);
  }

  double[] minimizeBound(BoundTuner boundTuner, Method method, double[] initialTimesteps) {
    return switch (method) {
      case GA ->
          rate > 0
              ? boundTuner.runGradientAdjusting(initialTimesteps, rate, iterations)
              : boundTuner.runGradientAdjusting(initialTimesteps);
      case EXACT -> boundTuner.findExactMinimum(initialTimesteps);
      default -> boundTuner.gc(initialTimesteps, sweeps, limited);
    };
  }

  private static void requireNonNegative(String componentName, double value) {
    if (!(value >= 0 && Double.isFinite(value))) {
      throw new BadInputException(
          componentName
              + " must be finite and non-negative; got "
              + NoiseScale.formatNumber(value));
    }
  }
}
