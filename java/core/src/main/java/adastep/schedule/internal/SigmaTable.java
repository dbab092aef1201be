package adastep.schedule.internal;

import adastep.model.Level;
import adastep.model.NoiseScale;
import java.util.Arrays;

/**
 * Interpolates between the timesteps of a scale of betas and {@code sigma / alpha}. Values are
 * rounded to float32 where diffusers rounds them, because that determines which integer an
 * interpolated timestep is truncated to.
 */
final class SigmaTable {
  /** The alpha bar that replaces zero terminal SNR, so that every sigma is finite. */
  private static final float MIN_ALPHA_BAR = 0x1p-24f;

  private final double[] sigmas;
  private final double[] logSigmas;

  SigmaTable(NoiseScale scale) {
    sigmas = new double[(int) scale.getMaxTimestep() + 1];
    for (int timestep = 0; timestep < sigmas.length; timestep++) {
      double alpha = scale.getLevel(timestep).alpha();
      float alphaBar = alpha == 0 ? MIN_ALPHA_BAR : (float) (alpha * alpha);
      sigmas[timestep] = (float) Math.sqrt((1 - alphaBar) / alphaBar);
    }
    logSigmas = Arrays.stream(sigmas).map(sigma -> (float) StrictMath.log(sigma)).toArray();
  }

  /** Returns the level with unit variance whose {@code sigma / alpha} is {@code noiseRatio}. */
  static Level createLevel(double noiseRatio, double timestep) {
    double alpha = 1 / Math.hypot(1, noiseRatio);
    return new Level(alpha, alpha * noiseRatio, timestep);
  }

  /** Returns the sigma at a fractional {@code timestep}, by linear interpolation. */
  double interpolateSigma(double timestep) {
    int lowerIndex = (int) timestep;
    int upperIndex = Math.min(lowerIndex + 1, sigmas.length - 1);
    return sigmas[lowerIndex] + (timestep - lowerIndex) * (sigmas[upperIndex] - sigmas[lowerIndex]);
  }

  /**
   * Returns the timestep of {@code sigma}, interpolated linearly in log sigma and clamped to the
   * table's range.
   */
  double interpolateTimestep(double sigma) {
    double logSigma = StrictMath.log(sigma);
    int index = Arrays.binarySearch(logSigmas, logSigma);
    int upperIndex = -index - 1;
    if (index >= 0 || upperIndex == 0 || upperIndex == logSigmas.length) {
      return index >= 0 ? index : Math.max(0, upperIndex - 1);
    }
    return upperIndex
        - (logSigmas[upperIndex] - logSigma) / (logSigmas[upperIndex] - logSigmas[upperIndex - 1]);
  }
}
