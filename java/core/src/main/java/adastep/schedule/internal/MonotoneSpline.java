package adastep.schedule.internal;

import java.util.Arrays;

/**
 * A piecewise cubic interpolant that has a continuous derivative and is monotone between knots
 * (Fritsch and Butland, 1984). An ordinary spline adds spurious local minima, which an optimizer
 * would select.
 */
public final class MonotoneSpline {
  private final double[] x;
  private final double[] y;
  private final double[] slopes;

  /** Requires at least one knot, with {@code x} strictly increasing. */
  public MonotoneSpline(double[] x, double[] y) {
    this.x = x;
    this.y = y;
    int lastIndex = x.length - 1;
    slopes = new double[x.length];
    for (int i = 1; i < lastIndex; i++) {
      if (computeSecantSlope(i - 1) * computeSecantSlope(i) > 0) {
        double weight = (1 + (x[i + 1] - x[i]) / (x[i + 1] - x[i - 1])) / 3;
        slopes[i] = 1 / (weight / computeSecantSlope(i - 1) + (1 - weight) / computeSecantSlope(i));
      }
    }
    if (lastIndex > 0) {
      slopes[0] = computeSecantSlope(0);
      slopes[lastIndex] = computeSecantSlope(lastIndex - 1);
    }
  }

  /** Returns the value at {@code position}, which must be within the range of {@code x}. */
  public double evaluateAt(double position) {
    int searchResult = Arrays.binarySearch(x, position);
    if (searchResult >= 0) {
      return y[searchResult];
    }
    int i = -searchResult - 2;
    double width = x[i + 1] - x[i];
    double u = (position - x[i]) / width;
    double cubicTerm =
        (slopes[i] - computeSecantSlope(i)) * (1 - u) - (slopes[i + 1] - computeSecantSlope(i)) * u;
    return y[i] + width * u * (computeSecantSlope(i) + (1 - u) * cubicTerm);
  }

  private double computeSecantSlope(int intervalIndex) {
    return (y[intervalIndex + 1] - y[intervalIndex]) / (x[intervalIndex + 1] - x[intervalIndex]);
  }
}
