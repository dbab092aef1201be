package adastep.quality;

import adastep.tune.Estimate;
import org.jspecify.annotations.Nullable;

/** A measurement, and its standard error if that is known. */
public record Measurement(double mean, @Nullable Double error) {
  /** Returns the mean and standard error of independent {@code values}. */
  public static Measurement of(double... values) {
    Estimate estimate = Estimate.of(values);
    return new Measurement(estimate.mean(), values.length < 2 ? null : estimate.standardError());
  }
}
