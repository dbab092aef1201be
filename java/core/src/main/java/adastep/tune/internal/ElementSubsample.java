package adastep.tune.internal;

import java.math.BigInteger;

/**
 * A fixed low-discrepancy subset of a sample's elements. Least squares on {@link #MAX_ELEMENTS}
 * elements approximates the full problem, so the tuner's memory is independent of the sample size.
 */
final class ElementSubsample {
  static final int MAX_ELEMENTS = 4096;
  private static final double INVERSE_GOLDEN_RATIO = 0.6180339887;

  private ElementSubsample() {}

  /** Returns the subsample, or {@code sample} if its length is at most {@link #MAX_ELEMENTS}. */
  static float[] of(float[] sample) {
    if (sample.length <= MAX_ELEMENTS) {
      return sample;
    }
    // A stride coprime with the length covers rows, columns and channels uniformly.
    long stride = (long) (INVERSE_GOLDEN_RATIO * sample.length);
    while (BigInteger.valueOf(stride).gcd(BigInteger.valueOf(sample.length)).intValue() != 1) {
      stride++;
    }
    float[] subsample = new float[MAX_ELEMENTS];
    for (int i = 0; i < MAX_ELEMENTS; i++) {
      subsample[i] = sample[(int) (i * stride % sample.length)];
    }
    return subsample;
  }
}
