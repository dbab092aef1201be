package adastep.model;

import adastep.BadInputException;
import java.util.OptionalDouble;

/**
 * A model's default sampling options: the part of a diffusers scheduler config other than the noise
 * scale.
 *
 * @param clip whether the predicted clean sample is clipped by default
 * @param clipRange the maximum magnitude after clipping, which must be positive
 * @param variance the noise variance of a {@code ddpm} step
 * @param spacing the name of the default spacing
 * @param stepsOffset the offset that {@code leading} spacing adds to each timestep
 * @param thresholdQuantile if present, clipping is dynamic thresholding (Saharia et al., 2022):
 *     each sample is clipped at this quantile of its magnitudes, limited to [1, clipRange], and
 *     divided by that threshold
 */
public record SamplingConfig(
    boolean clip,
    double clipRange,
    Variance variance,
    String spacing,
    int stepsOffset,
    OptionalDouble thresholdQuantile) {
  /** No clipping, and {@code trailing} spacing. */
  public static final SamplingConfig DEFAULT =
      new SamplingConfig(false, 1, Variance.FIXED_SMALL, "trailing", 0);

  /** The variance of the noise that a {@code ddpm} step adds. */
  public enum Variance {
    /** The variance of the forward process's posterior. */
    FIXED_SMALL,
    /** The variance of the forward step. */
    FIXED_LARGE,
    /**
     * An interpolation between {@code FIXED_SMALL} and {@code FIXED_LARGE}, weighted by the second
     * half of the model output.
     */
    LEARNED_RANGE,
    /** A {@code variance_type} with which {@code ddpm} cannot run. Other solvers do not read it. */
    UNSUPPORTED
  }

  /** Validates {@code clipRange}. */
  public SamplingConfig {
    if (!(clipRange > 0)) {
      throw new BadInputException("clipRange must be positive; got " + clipRange);
    }
  }

  /**
   * Describes a model without dynamic thresholding.
   *
   * @param clip whether the predicted clean sample is clipped by default
   * @param clipRange the maximum magnitude after clipping, which must be positive
   * @param variance the noise variance of a {@code ddpm} step
   * @param spacing the name of the default spacing
   * @param stepsOffset the offset that {@code leading} spacing adds to each timestep
   */
  public SamplingConfig(
      boolean clip, double clipRange, Variance variance, String spacing, int stepsOffset) {
    this(clip, clipRange, variance, spacing, stepsOffset, OptionalDouble.empty());
  }

  /** Stored job records and cache keys contain this text, so an absent quantile is omitted. */
  @Override
  public String toString() {
    String quantile =
        thresholdQuantile.isPresent()
            ? ", thresholdQuantile=" + thresholdQuantile.getAsDouble()
            : "";
    return "SamplingConfig[clip=%s, clipRange=%s, variance=%s, spacing=%s, stepsOffset=%s%s]"
        .formatted(clip, clipRange, variance, spacing, stepsOffset, quantile);
  }
}
