package adastep.solver;

import adastep.internal.ChoiceParser;
import java.util.Locale;

/** The update rule between two timesteps. Every solver makes one model call per step. */
public enum Solver {
  /** The paper's Eq. 4. It adds noise at every step, including the last. */
  EULER_MARUYAMA,
  /** DDIM, which is deterministic unless {@link Schedule#eta} is positive. */
  DDIM,
  /** Ancestral sampling, with the variance type of the model's scheduler. */
  DDPM,
  /** DPM-Solver++ of second order, in its midpoint form. */
  DPMPP_2M,
  /** DPM-Solver++ by diffusers' third-order formula, which converges at order 2. */
  DPMPP_3M,
  /** Stochastic DPM-Solver++ of second order. */
  DPMPP_2M_SDE,
  /** UniPC of second order, with B(h) = expm1(h). */
  UNIPC,
  /** Adams-Bashforth of up to four steps on the predicted noise. */
  IPNDM,
  /** A linear multistep rule whose weights the tuner fitted to one model. */
  FITTED,
  /** Singlestep DPM-Solver++ of second order: every second call is the midpoint of a step. */
  DPMPP_2S,
  /** DEIS of second order, which extrapolates the noise linearly in {@code ln(sigma / alpha)}. */
  DEIS,
  /**
   * Linear multistep: integrates the polynomial in {@code sigma / alpha} through the last four
   * noise predictions.
   */
  LMS,
  /** Multistep consistency sampling: adds independent noise to each predicted clean sample. */
  CONSISTENCY,
  /** First-order DPM-Solver++: {@code ddim}, but with the noise of the clipped prediction. */
  DPMPP_1;

  /**
   * {@return the solver with the given name}
   *
   * @param name a name as {@link #toString} returns it, such as {@code dpmpp-2m}
   */
  public static Solver parse(String name) {
    return ChoiceParser.parse("solver", values(), name);
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }
}
