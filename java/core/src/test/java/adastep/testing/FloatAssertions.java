package adastep.testing;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.fail;

/** Compares arrays of floats. A non-finite element in either array fails the assertion. */
public final class FloatAssertions {
  /**
   * Rounding errors are approximately Gaussian, so the maximum over millions of elements is below
   * this multiple of their RMS.
   */
  private static final double MAX_TO_RMS_RATIO = 10;

  private FloatAssertions() {}

  /**
   * Asserts that the relative L2 error is at most {@code relativeTolerance}. To detect a single
   * outlier, each element must also be within ten times that tolerance, relative to its magnitude
   * plus the RMS of {@code expected}.
   */
  public static void assertClose(float[] actual, float[] expected, double relativeTolerance) {
    assertEquals(expected.length, actual.length, "length");
    double squaredNorm = 0;
    double squaredError = 0;
    for (int i = 0; i < expected.length; i++) {
      if (!Float.isFinite(actual[i]) || !Float.isFinite(expected[i])) {
        fail(describeMismatch(actual, expected, i));
      }
      squaredNorm += Math.pow(expected[i], 2);
      squaredError += Math.pow((double) actual[i] - expected[i], 2);
    }
    if (!(Math.sqrt(squaredError) <= relativeTolerance * Math.sqrt(squaredNorm))) {
      fail(
          "the relative error must be at most %2$.3g; got %1$.3g"
              .formatted(Math.sqrt(squaredError / squaredNorm), relativeTolerance));
    }
    double rms = Math.sqrt(squaredNorm / expected.length);
    for (int i = 0; i < expected.length; i++) {
      double maxError = MAX_TO_RMS_RATIO * relativeTolerance * (rms + Math.abs(expected[i]));
      if (Math.abs((double) actual[i] - expected[i]) > maxError) {
        fail(describeMismatch(actual, expected, i));
      }
    }
  }

  private static String describeMismatch(float[] actual, float[] expected, int index) {
    return "element %d of %d is %s; expected %s"
        .formatted(index, expected.length, actual[index], expected[index]);
  }
}
