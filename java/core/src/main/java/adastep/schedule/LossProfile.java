package adastep.schedule;

import adastep.BadInputException;
import adastep.model.Level;
import adastep.model.NoiseScale;
import adastep.schedule.internal.MonotoneSpline;
import java.util.Arrays;
import java.util.Comparator;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.IntStream;

/** A model's DAE loss (Eq. 2, the paper's epsilon) at some or all of its timesteps. */
public final class LossProfile {
  private static final int MIN_TUNING_ROWS = 3;

  private final double[] timesteps;
  private final double[] losses;

  private LossProfile(double[] timesteps, double[] losses) {
    this.timesteps = timesteps;
    this.losses = losses;
  }

  /**
   * {@return a profile, sorted by timestep}
   *
   * @param timesteps distinct, non-negative timesteps in any order
   * @param losses the finite, non-negative loss at each timestep
   */
  public static LossProfile of(double[] timesteps, double[] losses) {
    if (timesteps.length != losses.length) {
      throw new BadInputException(
          "timesteps and losses must have the same length; got %s timesteps and %s losses"
              .formatted(timesteps.length, losses.length));
    }
    if (timesteps.length == 0) {
      throw new BadInputException("the loss profile is empty");
    }
    int[] sortedIndices =
        IntStream.range(0, timesteps.length)
            .boxed()
            .sorted(Comparator.comparingDouble(i -> timesteps[i]))
            .mapToInt(i -> i)
            .toArray();
    LossProfile profile =
        new LossProfile(
            Arrays.stream(sortedIndices).mapToDouble(i -> timesteps[i]).toArray(),
            Arrays.stream(sortedIndices).mapToDouble(i -> losses[i]).toArray());
    IntStream.range(0, sortedIndices.length).forEach(profile::checkRow);
    return profile;
  }

  /** {@return the timesteps, in increasing order} */
  public double[] getTimesteps() {
    return timesteps.clone();
  }

  /** {@return the loss at each of {@link #getTimesteps()}} */
  public double[] getLosses() {
    return losses.clone();
  }

  /**
   * {@return the loss as a smooth, positive function of the {@link PaperTime}} It is monotone
   * between adjacent timesteps, and proportional to the theoretical {@code 1 / s^2} outside their
   * range.
   *
   * @param scale the model's noise scale
   */
  public DoubleUnaryOperator createInterpolant(NoiseScale scale) {
    // A clean or zero-SNR level has no finite log time, and the bound never evaluates its loss.
    int[] rowIndices =
        IntStream.range(0, losses.length)
            .filter(i -> Double.isFinite(getLevel(scale, i).computeLambda()))
            .toArray();
    if (rowIndices.length == 0) {
      throw new BadInputException("the loss profile has no timestep with alpha > 0 and sigma > 0");
    }
    double[] times =
        Arrays.stream(rowIndices).mapToDouble(i -> PaperTime.of(getLevel(scale, i))).toArray();
    // Losses span many orders of magnitude, and are nearly linear in log-log space.
    MonotoneSpline spline =
        new MonotoneSpline(
            Arrays.stream(times).map(Math::log).toArray(),
            Arrays.stream(rowIndices)
                .mapToDouble(i -> Math.log(losses[i] + Float.MIN_NORMAL))
                .toArray());
    return time -> {
      double clampedTime = Math.clamp(time, times[0], times[times.length - 1]);
      double extrapolationFactor =
          PaperTime.computeNoiseVariance(clampedTime) / PaperTime.computeNoiseVariance(time);
      return Math.exp(spline.evaluateAt(Math.log(clampedTime))) * extrapolationFactor;
    };
  }

  /**
   * Checks that the profile has at least 3 timesteps, and that they span at least half of the range
   * from {@code minTimestep} to {@code maxTimestep}. Otherwise the loss would be mostly
   * extrapolated.
   *
   * @param minTimestep the lower end of the range to tune on
   * @param maxTimestep the upper end of the range to tune on
   * @throws BadInputException if the profile is too sparse
   */
  public void requireCoverage(double minTimestep, double maxTimestep) {
    double firstTimestep = timesteps[0];
    double lastTimestep = timesteps[timesteps.length - 1];
    if (timesteps.length < MIN_TUNING_ROWS
        || Math.min(lastTimestep, maxTimestep) - firstTimestep < (maxTimestep - minTimestep) / 2) {
      throw new BadInputException(
          "the loss profile is too sparse to tune on: it needs at least %s timesteps that span half of %s to %s; got %s from %s to %s. Run `adastep profile` without --timesteps"
              .formatted(
                  MIN_TUNING_ROWS,
                  NoiseScale.formatNumber(minTimestep),
                  NoiseScale.formatNumber(maxTimestep),
                  timesteps.length,
                  NoiseScale.formatNumber(firstTimestep),
                  NoiseScale.formatNumber(lastTimestep)));
    }
  }

  private Level getLevel(NoiseScale scale, int rowIndex) {
    try {
      return scale.getLevel(timesteps[rowIndex]);
    } catch (BadInputException e) {
      throw new BadInputException(
          "the loss profile does not match the model: " + e.getMessage(), e);
    }
  }

  private void checkRow(int rowIndex) {
    String timestep = NoiseScale.formatNumber(timesteps[rowIndex]);
    if (!(timesteps[rowIndex] >= 0 && Double.isFinite(timesteps[rowIndex]))) {
      throw new BadInputException("each timestep must be finite and non-negative; got " + timestep);
    }
    if (rowIndex > 0 && timesteps[rowIndex] == timesteps[rowIndex - 1]) {
      throw new BadInputException("timestep " + timestep + " is repeated in the loss profile");
    }
    if (!(losses[rowIndex] >= 0 && Double.isFinite(losses[rowIndex]))) {
      throw new BadInputException(
          "the loss at timestep %s is %s, but must be finite and non-negative"
              .formatted(timestep, NoiseScale.formatNumber(losses[rowIndex])));
    }
  }
}
