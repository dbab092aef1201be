package adastep.model;

import adastep.BadInputException;
import java.util.Locale;

/**
 * The quantity that a model outputs. At a given level, each quantity is a linear function of the
 * state and any other quantity.
 */
public enum Prediction {
  /** The noise {@code z}. */
  NOISE,
  /** The clean sample {@code x0}. */
  SAMPLE,
  /** The v-prediction target, {@code alpha z - sigma x0}. */
  V,
  /** The flow matching velocity, {@code z - x0}. */
  VELOCITY,
  /** The score, {@code -z / sigma}. */
  SCORE;

  /**
   * The coefficients of a linear combination of the state and the model output.
   *
   * @param stateWeight the weight of the state
   * @param outputWeight the weight of the model output
   */
  public record Coefficients(double stateWeight, double outputWeight) {}

  /**
   * {@return whether the state and the output determine the clean sample}
   *
   * @param level the noise level of the state
   */
  public boolean isInvertibleAt(Level level) {
    return computeDeterminant(level) != 0;
  }

  /**
   * {@return the coefficients that give the predicted clean sample}
   *
   * @param level a level at which {@link #isInvertibleAt} is true
   */
  public Coefficients computeSampleCoefficients(Level level) {
    requireInvertibleAt(level);
    return new Coefficients(
        getNoiseWeight(level) / computeDeterminant(level),
        -level.sigma() / computeDeterminant(level));
  }

  /**
   * {@return the coefficients that give the predicted noise}
   *
   * @param level a level at which {@link #isInvertibleAt} is true
   */
  public Coefficients computeNoiseCoefficients(Level level) {
    requireInvertibleAt(level);
    return new Coefficients(
        -getSampleWeight(level) / computeDeterminant(level),
        level.alpha() / computeDeterminant(level));
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }

  private void requireInvertibleAt(Level level) {
    if (!isInvertibleAt(level)) {
      throw new BadInputException(
          "timestep %s has zero SNR, where a %s prediction does not determine the clean sample: start at a lower timestep"
              .formatted(NoiseScale.formatNumber(level.time()), this));
    }
  }

  // The state and the output are two linear equations in x0 and z, solved by Cramer's rule.
  private double computeDeterminant(Level level) {
    return level.alpha() * getNoiseWeight(level) - level.sigma() * getSampleWeight(level);
  }

  private double getSampleWeight(Level level) {
    return switch (this) {
      case NOISE, SCORE -> 0;
      case SAMPLE -> 1;
      case V -> -level.sigma();
      case VELOCITY -> -1;
    };
  }

  private double getNoiseWeight(Level level) {
    return switch (this) {
      case NOISE, VELOCITY -> 1;
      case SAMPLE -> 0;
      case V -> level.alpha();
      case SCORE -> -1 / level.sigma();
    };
  }
}
