package adastep.schedule;

import adastep.internal.ChoiceParser;
import java.util.Locale;

/** The bound's assumption about the smoothness of the score, which determines the paper's L(t). */
public enum Smoothness {
  /** Lemma 4.3: a constant, which the ratio C absorbs. */
  LIPSCHITZ,
  /** Lemma 4.4: {@code s^-4}. */
  EARLY_STOPPING;

  /**
   * {@return the constant named {@code name}, ignoring case}
   *
   * @param name {@code lipschitz} or {@code early-stopping}
   */
  public static Smoothness parse(String name) {
    return ChoiceParser.parse("smoothness", values(), name);
  }

  /**
   * {@return the paper's L(t)}
   *
   * @param time a positive {@link PaperTime}
   */
  public double evaluateAt(double time) {
    double variance = PaperTime.computeNoiseVariance(time);
    return this == LIPSCHITZ ? 1 : 1 / (variance * variance);
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }
}
