package adastep.analytic;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.internal.Checks;
import adastep.model.NoiseScale;
import adastep.model.ScoreModel;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleUnaryOperator;

/** An isotropic normal distribution in any dimension. */
public final class Gaussian {
  private final double[] mean;
  private final double variance;

  /**
   * Creates a multivariate distribution.
   *
   * @param mean the finite mean of each coordinate
   * @param variance the positive variance of every coordinate
   */
  public Gaussian(double[] mean, double variance) {
    if (mean.length == 0) {
      throw new BadInputException("mean.length must be at least 1; got 0");
    }
    for (double coordinateMean : mean) {
      if (!Double.isFinite(coordinateMean)) {
        throw new BadInputException("mean must be finite; got " + coordinateMean);
      }
    }
    Checks.requireFinitePositive("variance", variance);
    this.mean = mean.clone();
    this.variance = variance;
  }

  /**
   * Creates a univariate distribution.
   *
   * @param mean the finite mean
   * @param variance the positive variance
   */
  public Gaussian(double mean, double variance) {
    this(new double[] {mean}, variance);
  }

  /** {@return the number of coordinates} */
  public int getDimension() {
    return mean.length;
  }

  /**
   * {@return the mean of one coordinate}
   *
   * @param coordinateIndex the index of the coordinate
   */
  public double getMean(int coordinateIndex) {
    return mean[coordinateIndex];
  }

  /** {@return the variance of every coordinate} */
  public double getVariance() {
    return variance;
  }

  /**
   * {@return the variance of {@code alpha x0 + sigma z}}
   *
   * @param alpha the weight of a sample {@code x0} from this distribution
   * @param sigma the weight of standard normal noise {@code z}
   */
  public double computeNoisedVariance(double alpha, double sigma) {
    return alpha * alpha * variance + sigma * sigma;
  }

  /**
   * {@return the probability density at {@code x}}
   *
   * @param x a point with {@link #getDimension} coordinates
   */
  public double computeDensity(double... x) {
    double exponent = -0.5 * computeSquaredDistance(x) / variance;
    return Math.exp(exponent - 0.5 * mean.length * Math.log(2 * Math.PI * variance));
  }

  /**
   * {@return the Kullback-Leibler divergence {@code KL(this || other)}}
   *
   * @param other a distribution of the same dimension
   */
  public double computeKl(Gaussian other) {
    double varianceRatio = variance / other.variance;
    double meanTerm = computeSquaredDistance(other.mean) / other.variance;
    return 0.5 * (mean.length * (varianceRatio - 1 - Math.log(varianceRatio)) + meanTerm);
  }

  /**
   * {@return a model that predicts the score of this distribution}
   *
   * @param backend the device that runs the solver steps
   * @param scale the model's noise scale
   * @param scoreErrorFunction maps a timestep to the error added to every coordinate of the exact
   *     score
   */
  public ScoreModel createModel(
      Backend backend, NoiseScale scale, DoubleUnaryOperator scoreErrorFunction) {
    return new Mixture(List.of(this), 1).createModel(backend, scale, scoreErrorFunction);
  }

  @Override
  public String toString() {
    return "N(" + Arrays.toString(mean) + ", " + variance + ")";
  }

  private double computeSquaredDistance(double[] x) {
    if (x.length != mean.length) {
      throw new BadInputException(
          "the vector length must equal the dimension " + mean.length + "; got " + x.length);
    }
    double sum = 0;
    for (int i = 0; i < x.length; i++) {
      sum += (x[i] - mean[i]) * (x[i] - mean[i]);
    }
    return sum;
  }
}
