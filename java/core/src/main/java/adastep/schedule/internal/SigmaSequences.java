package adastep.schedule.internal;

import adastep.model.SchedulerSpec.Sigmas;

/** The decreasing sigma sequences of diffusers, as functions of a position from 0 to 1. */
final class SigmaSequences {
  /** Both shape parameters of the beta distribution (Lee et al., 2024). */
  private static final double BETA_SHAPE = 0.6;

  /** Each series term and each bisection gains at least one bit. */
  private static final int ITERATION_COUNT = 53;

  private SigmaSequences() {}

  /** Returns {@code maxSigma} at position 0 and {@code minSigma} at position 1. */
  static double computeSigma(Sigmas sigmas, double minSigma, double maxSigma, double position) {
    return switch (sigmas.spacing()) {
      case KARRAS -> {
        double maxRoot = StrictMath.pow(maxSigma, 1 / sigmas.rho());
        double minRoot = StrictMath.pow(minSigma, 1 / sigmas.rho());
        yield StrictMath.pow(maxRoot + position * (minRoot - maxRoot), sigmas.rho());
      }
      case EXPONENTIAL -> maxSigma * StrictMath.pow(minSigma / maxSigma, position);
      case BETA -> minSigma + computeBetaQuantile(1 - position) * (maxSigma - minSigma);
      case TIMESTEPS ->
          throw new IllegalArgumentException("spacing=TIMESTEPS has no sigma sequence");
    };
  }

  private static double computeBetaQuantile(double probability) {
    if (probability > 0.5) {
      return 1 - computeBetaQuantile(1 - probability);
    }
    double targetIntegral = 2 * probability * integrateBetaDensity(0.5);
    double low = 0;
    double high = 0.5;
    for (int i = 0; i < ITERATION_COUNT; i++) {
      double middle = (low + high) / 2;
      if (integrateBetaDensity(middle) <= targetIntegral) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /** Returns the incomplete beta function at {@code x <= 0.5}, from its power series. */
  private static double integrateBetaDensity(double x) {
    double sum = 0;
    double term = StrictMath.pow(x, BETA_SHAPE);
    for (int n = 0; n < ITERATION_COUNT; n++) {
      sum += term / (BETA_SHAPE + n);
      term *= x * (n + 1 - BETA_SHAPE) / (n + 1);
    }
    return sum;
  }
}
