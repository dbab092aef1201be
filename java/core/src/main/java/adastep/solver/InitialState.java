package adastep.solver;

import adastep.model.Level;
import java.util.Locale;

/** The input of a schedule's first model call. */
public enum InitialState {
  /** Unit noise times {@code hypot(alpha, sigma)}. */
  NOISE,
  /** Unit noise times {@code sigma}, as in k-diffusion, ComfyUI and stable-diffusion.cpp. */
  SIGMA_NOISE,
  /** {@code alpha x0 + sigma z}, which the caller supplies. */
  NOISED_SAMPLE;

  /**
   * {@return the factor by which unit noise is scaled}
   *
   * @param firstLevel the level of the first model call
   */
  public double getNoiseScale(Level firstLevel) {
    return this == NOISE ? firstLevel.computeStandardDeviation() : firstLevel.sigma();
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }
}
