package adastep.model;

import adastep.BadInputException;
import adastep.internal.Checks;
import java.math.BigDecimal;
import java.util.function.DoubleFunction;
import java.util.function.IntFunction;
import java.util.function.IntPredicate;

/** Maps a model's timesteps to noise levels. The noise increases with the timestep. */
public final class NoiseScale {
  /** The maximum timestep count of a discrete scale. Typical models have 1,000 to 4,000. */
  public static final int MAX_TIMESTEPS = 100_000;

  private final boolean discrete;
  private final double minTimestep;
  private final double maxTimestep;
  private final DoubleFunction<Level> levelFunction;

  private NoiseScale(
      boolean discrete,
      double minTimestep,
      double maxTimestep,
      DoubleFunction<Level> levelFunction) {
    this.discrete = discrete;
    this.minTimestep = minTimestep;
    this.maxTimestep = maxTimestep;
    this.levelFunction = levelFunction;
  }

  /**
   * {@return a discrete variance-preserving scale}
   *
   * @param alphaBars the cumulative product of {@code 1 - beta} at each timestep, strictly
   *     decreasing and in [0, 1)
   */
  public static NoiseScale ofAlphaBars(double[] alphaBars) {
    return createDiscrete(
        "alphaBar",
        alphaBars,
        i -> alphaBars[i] >= 0 && alphaBars[i] < (i == 0 ? 1 : alphaBars[i - 1]),
        i -> new Level(Math.sqrt(alphaBars[i]), Math.sqrt(1 - alphaBars[i]), i));
  }

  /**
   * {@return a discrete scale with {@code x = x0 + sigma z}}
   *
   * @param sigmas the sigma of each timestep, non-negative and strictly increasing
   */
  public static NoiseScale ofSigmas(double[] sigmas) {
    return createDiscrete(
        "sigma",
        sigmas,
        i -> isValidSigma(sigmas, i, Double.MAX_VALUE),
        i -> new Level(1, sigmas[i], i));
  }

  /**
   * {@return a discrete scale with {@code x = (1 - sigma) x0 + sigma z}}
   *
   * @param sigmas the sigma of each timestep, strictly increasing and in [0, 1]
   */
  public static NoiseScale ofFlowSigmas(double[] sigmas) {
    return createDiscrete(
        "sigma",
        sigmas,
        i -> isValidSigma(sigmas, i, 1),
        i -> new Level(1 - sigmas[i], sigmas[i], i));
  }

  /** {@return the flow matching scale, {@code x = (1 - t) x0 + t z} for t in [0, 1]} */
  public static NoiseScale flow() {
    return new NoiseScale(false, 0, 1, t -> new Level(1 - t, t, t));
  }

  /**
   * {@return the scale {@code x = x0 + t z}, whose timestep is sigma}
   *
   * @param minSigma the minimum timestep, at least 0; 0.002 in EDM
   * @param maxSigma the maximum timestep; 80 in EDM
   */
  public static NoiseScale continuousSigmas(double minSigma, double maxSigma) {
    if (!(minSigma >= 0 && minSigma < maxSigma && Double.isFinite(maxSigma))) {
      throw new BadInputException(
          "minSigma and maxSigma must be finite, with 0 <= minSigma < maxSigma; got minSigma=%s, maxSigma=%s"
              .formatted(minSigma, maxSigma));
    }
    return new NoiseScale(false, minSigma, maxSigma, t -> new Level(1, t, t));
  }

  /**
   * {@return the variance-preserving scale whose beta is linear in t, for t in [0, 1]}
   *
   * @param betaStart beta at t = 0; 0.1 for the limit of DDPM's linear betas
   * @param betaEnd beta at t = 1; 20 for the limit of DDPM's linear betas
   */
  public static NoiseScale continuousBetas(double betaStart, double betaEnd) {
    if (!(betaStart >= 0 && betaEnd > 0 && Double.isFinite(betaStart + betaEnd))) {
      throw new BadInputException(
          "betas must be finite, with betaStart >= 0 and betaEnd > 0; got betaStart=%s, betaEnd=%s"
              .formatted(betaStart, betaEnd));
    }
    return new NoiseScale(
        false,
        0,
        1,
        t -> {
          double integral = t * (betaStart + t * (betaEnd - betaStart) / 2);
          return new Level(Math.exp(-integral / 2), Math.sqrt(-Math.expm1(-integral)), t);
        });
  }

  /**
   * {@return the paper's continuous variance-preserving scale, {@code alpha = exp(-t)}}
   *
   * @param endTime the maximum timestep, positive and finite
   */
  public static NoiseScale ofOrnsteinUhlenbeck(double endTime) {
    Checks.requireFinitePositive("endTime", endTime);
    return new NoiseScale(
        false, 0, endTime, t -> new Level(Math.exp(-t), Math.sqrt(-Math.expm1(-2 * t)), t));
  }

  /** {@return whether the timesteps are the integers from 0 to {@link #getMaxTimestep()}} */
  public boolean isDiscrete() {
    return discrete;
  }

  /** {@return the minimum timestep} If its sigma is 0, the model cannot be called at it. */
  public double getMinTimestep() {
    return minTimestep;
  }

  /** {@return the maximum timestep} */
  public double getMaxTimestep() {
    return maxTimestep;
  }

  /**
   * {@return the noise level of {@code timestep}}
   *
   * @param timestep a timestep of this scale
   * @throws BadInputException if it is out of range, or fractional on a discrete scale
   */
  public Level getLevel(double timestep) {
    if (!(timestep >= minTimestep && timestep <= maxTimestep)) {
      throw new BadInputException(
          "timestep %s is out of range: it must be in [%s, %s] for this model"
              .formatted(
                  formatNumber(timestep), formatNumber(minTimestep), formatNumber(maxTimestep)));
    }
    if (discrete && timestep != Math.rint(timestep)) {
      throw new BadInputException(
          "timestep " + formatNumber(timestep) + " must be an integer on a discrete scale");
    }
    return levelFunction.apply(timestep);
  }

  /**
   * {@return the valid timestep that is nearest to {@code timestep}}
   *
   * @param timestep a value that may be fractional or out of range
   */
  public double findNearestTimestep(double timestep) {
    return Math.clamp(discrete ? Math.rint(timestep) : timestep, minTimestep, maxTimestep);
  }

  /**
   * {@return the timestep whose {@link Level#computeLambda} is nearest to {@code lambda}}
   *
   * @param lambda half the log signal-to-noise ratio
   */
  public double findTimestepForLambda(double lambda) {
    double lowerTimestep = minTimestep;
    double upperTimestep = maxTimestep;
    for (double middleTimestep = findNearestTimestep((lowerTimestep + upperTimestep) / 2);
        middleTimestep > lowerTimestep && middleTimestep < upperTimestep;
        middleTimestep = findNearestTimestep((lowerTimestep + upperTimestep) / 2)) {
      if (getLevel(middleTimestep).computeLambda() > lambda) {
        lowerTimestep = middleTimestep;
      } else {
        upperTimestep = middleTimestep;
      }
    }
    return getLevel(lowerTimestep).computeLambda() - lambda
            < lambda - getLevel(upperTimestep).computeLambda()
        ? lowerTimestep
        : upperTimestep;
  }

  /**
   * {@return {@code value} without trailing zeros, such as 800 for 800.0}
   *
   * @param value a timestep or another number
   */
  public static String formatNumber(double value) {
    return Double.isFinite(value) && Math.abs(value) < 1e15
        ? BigDecimal.valueOf(value).stripTrailingZeros().toPlainString()
        : Double.toString(value);
  }

  private static NoiseScale createDiscrete(
      String parameterName,
      double[] values,
      IntPredicate isValid,
      IntFunction<Level> levelFactory) {
    if (values.length < 1 || values.length > MAX_TIMESTEPS) {
      throw new BadInputException(
          "the timestep count of a scale must be in [1, "
              + MAX_TIMESTEPS
              + "]; got "
              + values.length);
    }
    Level[] table = new Level[values.length];
    for (int i = 0; i < table.length; i++) {
      if (!isValid.test(i)) {
        throw new BadInputException(
            "noise must be strictly increasing with the timestep, but %s at timestep %s is %s"
                .formatted(parameterName, i, values[i]));
      }
      table[i] = levelFactory.apply(i);
    }
    return new NoiseScale(true, 0, table.length - 1, timestep -> table[(int) timestep]);
  }

  // sigmas[0] may be 0, unless it is the only entry.
  private static boolean isValidSigma(double[] sigmas, int i, double maxSigma) {
    boolean startsAtZero = i == 0 && sigmas[0] == 0 && sigmas.length > 1;
    return startsAtZero || (sigmas[i] > (i == 0 ? 0 : sigmas[i - 1]) && sigmas[i] <= maxSigma);
  }
}
