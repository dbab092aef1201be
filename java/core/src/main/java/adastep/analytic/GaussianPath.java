package adastep.analytic;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Kernels;
import adastep.model.Level;
import adastep.model.NoiseScale;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleUnaryOperator;

/**
 * Euler-Maruyama (Eq. 4) from standard normal noise to a Gaussian target. Each step is linear in
 * the state (Eq. 7), so the result has a closed form, and one kernel can run all steps.
 */
public final class GaussianPath {
  /** {@code x <- a x + b mean + c + s z}. */
  private record Row(double a, double b, double c, double s) {
    static final Row INITIAL_NOISE = new Row(0, 0, 0, 1);
    static final Row IDENTITY = new Row(1, 0, 0, 0);
  }

  private final Gaussian target;
  private final List<Row> rows = new ArrayList<>(List.of(Row.INITIAL_NOISE));
  private final Gaussian resultDistribution;

  /**
   * Computes the coefficients of each step.
   *
   * @param target the distribution to sample
   * @param scoreErrorFunction maps a time to the error added to every coordinate of the exact score
   * @param times the paper's times, strictly increasing and including both endpoints; sampling
   *     traverses them in reverse
   */
  public GaussianPath(Gaussian target, DoubleUnaryOperator scoreErrorFunction, double[] times) {
    if (times.length < 2) {
      throw new BadInputException("times.length must be at least 2; got " + times.length);
    }
    this.target = target;
    NoiseScale scale = NoiseScale.ofOrnsteinUhlenbeck(times[times.length - 1]);
    for (int k = times.length - 1; k > 0; k--) {
      if (!(times[k - 1] >= 0 && times[k - 1] < times[k])) {
        throw new BadInputException(
            "times must be non-negative and strictly increasing, but "
                + times[k]
                + " follows "
                + times[k - 1]);
      }
      double scoreError = scoreErrorFunction.applyAsDouble(times[k]);
      if (!Double.isFinite(scoreError)) {
        throw new BadInputException(
            "the score error at time " + times[k] + " must be finite; got " + scoreError);
      }
      Level level = scale.getLevel(times[k]);
      double h = times[k] - times[k - 1];
      double scoreWeight = 2 * h / target.computeNoisedVariance(level.alpha(), level.sigma());
      rows.add(
          new Row(
              1 + h - scoreWeight,
              scoreWeight * level.alpha(),
              2 * h * scoreError,
              Math.sqrt(2 * h)));
    }
    resultDistribution = computeClosedForm();
  }

  /** {@return the distribution of the final state} */
  public Gaussian result() {
    return resultDistribution;
  }

  /** {@return the paper's sampling error, {@code KL(target || result)}} */
  public double computeKl() {
    return target.computeKl(resultDistribution);
  }

  /**
   * Simulates paths on the device of {@code output}. A path's noise is independent of the batch and
   * the device.
   *
   * @param seed the seed of the noise
   * @param firstIndex the index of the first path
   * @param pathCount the number of paths
   * @param output receives the final state of each path
   */
  public void simulate(long seed, long firstIndex, int pathCount, Buffer output) {
    Backend backend = output.getBackend();
    float[] means = new float[target.getDimension()];
    for (int i = 0; i < means.length; i++) {
      means[i] = (float) target.getMean(i);
    }
    float[] coefficients = packRows();
    try (Buffer meanBuffer = backend.allocate(means.length);
        Buffer rowBuffer = backend.allocate(coefficients.length)) {
      meanBuffer.write(means);
      rowBuffer.write(coefficients);
      backend
          .kernels()
          .simulatePath(
              new Batch(means.length).moveTo(seed, firstIndex, pathCount),
              meanBuffer,
              rowBuffer,
              output);
      backend.synchronize();
    }
  }

  private float[] packRows() {
    int drawCount = Math.ceilDiv(4 * rows.size(), Kernels.PATH_FLOATS_PER_DRAW);
    float[] coefficients = new float[drawCount * Kernels.PATH_FLOATS_PER_DRAW];
    for (int coefficientIndex = 0; coefficientIndex < coefficients.length; coefficientIndex += 4) {
      Row row = coefficientIndex / 4 < rows.size() ? rows.get(coefficientIndex / 4) : Row.IDENTITY;
      coefficients[coefficientIndex] = (float) row.a;
      coefficients[coefficientIndex + 1] = (float) row.b;
      coefficients[coefficientIndex + 2] = (float) row.c;
      coefficients[coefficientIndex + 3] = (float) row.s;
    }
    return coefficients;
  }

  private Gaussian computeClosedForm() {
    double meanWeight = 0;
    double offset = 0;
    double variance = 0;
    for (Row row : rows) {
      meanWeight = row.a * meanWeight + row.b;
      offset = row.a * offset + row.c;
      variance = row.a * row.a * variance + row.s * row.s;
    }
    double[] mean = new double[target.getDimension()];
    for (int i = 0; i < mean.length; i++) {
      mean[i] = meanWeight * target.getMean(i) + offset;
    }
    // With a margin of 100 standard deviations, no simulated path overflows float32.
    double maxMagnitude =
        Arrays.stream(mean).map(Math::abs).max().orElseThrow() + 100 * Math.sqrt(variance);
    if (!(maxMagnitude < Float.MAX_VALUE)) {
      throw new BadInputException(
          "Euler-Maruyama diverges on times with %d steps: the magnitude %s exceeds the float32 range; use a smaller step size"
              .formatted(rows.size() - 1, maxMagnitude));
    }
    return new Gaussian(mean, variance);
  }
}
