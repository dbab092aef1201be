package adastep.internal;

import adastep.BadInputException;

/**
 * Argument checks. Each throws a {@link BadInputException} whose message contains {@code name} and
 * {@code value}.
 */
public final class Checks {
  private Checks() {}

  public static void requireAtLeastOne(String name, long value) {
    if (value < 1) {
      throw new BadInputException(name + " must be at least 1; got " + value);
    }
  }

  public static void requireFinitePositive(String name, double value) {
    if (!(value > 0 && Double.isFinite(value))) {
      throw new BadInputException(name + " must be positive and finite; got " + value);
    }
  }

  public static void requireFiniteNonNegative(String name, double value) {
    if (!(value >= 0 && Double.isFinite(value))) {
      throw new BadInputException(name + " must be finite and non-negative; got " + value);
    }
  }
}
