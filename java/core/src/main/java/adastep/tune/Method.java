package adastep.tune;

import adastep.internal.ChoiceParser;
import java.util.Locale;

/** The algorithm by which a {@link Tuner} selects timesteps. */
public enum Method {
  /** Runs all other methods and the fixed spacings, and selects the result on held-out seeds. */
  AUTO,
  /** The paper's Algorithm 1: gradient descent on the error bound. */
  GA,
  /** The paper's Algorithm 2: greedy timestep updates on the error bound. */
  GC,
  /** The global minimum of the error bound. */
  EXACT,
  /** The shortest path through the teacher's timesteps, with the local step error as cost. */
  TRAJECTORY,
  /**
   * Optimizes the timesteps of the best initial schedule to minimize the final samples' distance
   * from the teacher's.
   */
  SEARCH;

  /**
   * {@return the method with the given name}
   *
   * @param name a name as {@link #toString} returns it, such as {@code gc}
   */
  public static Method parse(String name) {
    return ChoiceParser.parse("method", values(), name);
  }

  /** {@return whether this method minimizes only the paper's bound} */
  public boolean usesBoundOnly() {
    return this == GA || this == GC || this == EXACT;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
