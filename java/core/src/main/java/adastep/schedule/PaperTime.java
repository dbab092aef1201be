package adastep.schedule;

import adastep.BadInputException;
import adastep.model.Level;
import adastep.model.NoiseScale;

/**
 * The paper's Ornstein-Uhlenbeck time t, at which {@code x = exp(-t) x0 + s z}. A level of any
 * scale maps to the time with the same signal-to-noise ratio (SNR).
 */
public final class PaperTime {
  private PaperTime() {}

  /**
   * {@return the time of {@code level}, which is 0 if its sigma is 0}
   *
   * @param level a level with a nonzero SNR
   */
  public static double of(Level level) {
    double noiseRatio = level.sigma() / level.alpha();
    double time = 0.5 * Math.log1p(noiseRatio * noiseRatio);
    if (!Double.isFinite(time)) {
      throw new BadInputException(
          "timestep %s has zero SNR, so its time in the paper's bound and in euler-maruyama is infinite: start at a lower timestep"
              .formatted(NoiseScale.formatNumber(level.time())));
    }
    return time;
  }

  /**
   * {@return the timestep that is nearest to {@code time}}
   *
   * @param scale the model's noise scale
   * @param time a non-negative time
   */
  public static double toTimestep(NoiseScale scale, double time) {
    return scale.findTimestepForLambda(-0.5 * Math.log(Math.expm1(2 * time)));
  }

  /**
   * {@return the variance of the noise, the paper's {@code s^2}}
   *
   * @param time a non-negative time
   */
  public static double computeNoiseVariance(double time) {
    return -Math.expm1(-2 * time);
  }
}
