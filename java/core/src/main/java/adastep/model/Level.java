package adastep.model;

/**
 * A noise level, at which {@code x = alpha x0 + sigma z}.
 *
 * @param alpha the weight of the clean sample {@code x0}
 * @param sigma the weight of the standard normal noise {@code z}
 * @param time the timestep, which is passed to the model and listed in schedules
 */
public record Level(double alpha, double sigma, double time) {
  /** The noise-free level at which sampling ends. The model is never called at this level. */
  public static final Level CLEAN = new Level(1, 0, Double.NEGATIVE_INFINITY);

  /** {@return {@code ln(alpha / sigma)}, half the log signal-to-noise ratio} */
  public double computeLambda() {
    return Math.log(alpha) - Math.log(sigma);
  }

  /**
   * {@return the standard deviation of {@code x} for data of unit variance} It is 1 on a
   * variance-preserving scale.
   */
  public double computeStandardDeviation() {
    return Math.hypot(alpha, sigma);
  }
}
