package adastep.schedule.internal;

import adastep.BadInputException;
import adastep.internal.Checks;
import adastep.model.NoiseScale;
import java.util.Arrays;
import java.util.function.IntToDoubleFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Operations on timestep lists, which are strictly decreasing, have one entry per model call, and
 * omit the clean level.
 */
public final class Timesteps {
  /** The lambda of EDM's minimum sigma, 0.002. */
  private static final double EDM_MAX_LAMBDA = Math.log(500);

  /** The distance between deduplicated timesteps, relative to the range of a continuous scale. */
  private static final double MIN_RELATIVE_GAP = 1e-6;

  private Timesteps() {}

  /**
   * Checks that {@code timesteps} is strictly monotonic, and returns a copy in decreasing order.
   */
  public static double[] validateAndSort(NoiseScale scale, double[] timesteps) {
    int stepCount = timesteps.length;
    if (stepCount == 0) {
      throw new BadInputException("the list of timesteps is empty");
    }
    for (double timestep : timesteps) {
      if (scale.getLevel(timestep).sigma() == 0) {
        throw new BadInputException(
            "timestep %s is the clean level (sigma=0), at which the model is never called: remove it"
                .formatted(NoiseScale.formatNumber(timestep)));
      }
    }
    // Adding 0.0 normalizes -0.0 to 0.0.
    double[] ascendingTimesteps =
        Arrays.stream(timesteps).map(timestep -> timestep + 0.0).sorted().toArray();
    for (int i = 1; i < stepCount; i++) {
      if (ascendingTimesteps[i] == ascendingTimesteps[i - 1]) {
        throw new BadInputException(
            "timestep " + NoiseScale.formatNumber(ascendingTimesteps[i]) + " is repeated");
      }
    }
    for (int i = 2; i < stepCount; i++) {
      if ((timesteps[i] > timesteps[i - 1]) != (timesteps[1] > timesteps[0])) {
        throw new BadInputException(
            "timestep %s is out of order after %s: timesteps must be strictly decreasing or strictly increasing"
                .formatted(
                    NoiseScale.formatNumber(timesteps[i]),
                    NoiseScale.formatNumber(timesteps[i - 1])));
      }
    }
    return reverseOrder(ascendingTimesteps);
  }

  /**
   * Rounds {@code descendingTimesteps} to the nearest distinct timesteps of {@code scale}.
   * Duplicates are distributed around their mean. The first entry is only rounded, unless {@code
   * scale} has too few lower timesteps for the other entries.
   */
  public static double[] roundToDistinct(NoiseScale scale, double[] descendingTimesteps) {
    int stepCount = descendingTimesteps.length;
    checkStepCount(scale, stepCount);
    double minTimestep = findMinUsableTimestep(scale);
    double[] roundedTimesteps = new double[stepCount];
    for (int i = 0; i < stepCount; i++) {
      if (Double.isNaN(descendingTimesteps[i])) {
        throw new BadInputException("entry " + (i + 1) + " of the timesteps is not a number");
      }
      double timestep = scale.findNearestTimestep(descendingTimesteps[i]) + 0.0;
      roundedTimesteps[i] = scale.getLevel(timestep).sigma() == 0 ? minTimestep : timestep;
    }
    if (IntStream.range(1, stepCount)
        .allMatch(i -> roundedTimesteps[i] < roundedTimesteps[i - 1])) {
      return roundedTimesteps;
    }
    // After adding i * minGap to entry i, "decreasing by at least minGap" becomes "non-increasing".
    double minGap =
        scale.isDiscrete()
            ? 1
            : MIN_RELATIVE_GAP * (scale.getMaxTimestep() - scale.getMinTimestep());
    double[] fittedValues =
        fitNonIncreasing(
            IntStream.range(0, stepCount)
                .mapToDouble(i -> roundedTimesteps[i] + i * minGap)
                .toArray());
    for (int i = 0; i < stepCount; i++) {
      double lowerBound = minTimestep + (stepCount - 1 - i) * minGap;
      fittedValues[i] =
          Math.max(
              lowerBound,
              scale.findNearestTimestep(Math.min(fittedValues[i], roundedTimesteps[0]))
                  - i * minGap);
    }
    return fittedValues;
  }

  /**
   * Scales {@code descendingTimesteps} about the minimum timestep, so that it starts at {@code
   * firstTimestep}.
   */
  public static double[] scaleToStart(
      NoiseScale scale, double[] descendingTimesteps, double firstTimestep) {
    validateAndSort(scale, new double[] {firstTimestep});
    double origin = scale.getMinTimestep();
    double factor =
        descendingTimesteps[0] == origin
            ? 0
            : (firstTimestep - origin) / (descendingTimesteps[0] - origin);
    double[] scaledTimesteps =
        Arrays.stream(descendingTimesteps).map(t -> origin + (t - origin) * factor).toArray();
    scaledTimesteps[0] = firstTimestep;
    double[] timesteps = roundToDistinct(scale, scaledTimesteps);
    if (timesteps[0] != firstTimestep) {
      throw new BadInputException(
          "%s steps exceed the number of timesteps at or below timestep %s"
              .formatted(descendingTimesteps.length, NoiseScale.formatNumber(firstTimestep)));
    }
    return timesteps;
  }

  /** Formats {@code timesteps} in the syntax of {@code --timesteps}, such as {@code 800,450,5}. */
  public static String formatList(double[] timesteps) {
    return Arrays.stream(timesteps)
        .mapToObj(NoiseScale::formatNumber)
        .collect(Collectors.joining(","));
  }

  /**
   * Returns the lowest timestep that a spacing uses: the scale's minimum, unless its sigma is 0.
   */
  public static double findMinUsableTimestep(NoiseScale scale) {
    if (scale.getLevel(scale.getMinTimestep()).sigma() > 0) {
      return scale.getMinTimestep();
    }
    double offsetTimestep =
        scale.getMinTimestep() + (scale.getMaxTimestep() - scale.getMinTimestep()) / 1000;
    return scale.isDiscrete()
        ? scale.getMinTimestep() + 1
        : Math.min(offsetTimestep, scale.findTimestepForLambda(EDM_MAX_LAMBDA));
  }

  /** Throws unless {@code steps} is between 1 and the timestep count of {@code scale}. */
  public static void checkStepCount(NoiseScale scale, int steps) {
    Checks.requireAtLeastOne("the number of steps", steps);
    int maxSteps =
        scale.isDiscrete()
            ? (int) (scale.getMaxTimestep() - findMinUsableTimestep(scale)) + 1
            : NoiseScale.MAX_TIMESTEPS;
    if (steps > maxSteps) {
      throw new BadInputException(
          "the number of steps must be at most the model's timestep count, %s; got %s steps"
              .formatted(maxSteps, steps));
    }
  }

  /** Returns a copy of {@code timesteps} with no entry above {@code maxTimestep}. */
  public static double[] clampToMax(double[] timesteps, double maxTimestep) {
    return Arrays.stream(timesteps).map(timestep -> Math.min(timestep, maxTimestep)).toArray();
  }

  /** Returns {@code round(arange(timestepCount, 0, -stride)) - 1}, as NumPy computes it. */
  public static IntToDoubleFunction createTrailingRule(double timestepCount, double stride) {
    // NumPy's arange derives its stride by this expression, which determines how ties are rounded.
    double roundedStride = (timestepCount - stride) - timestepCount;
    return i -> Math.rint(timestepCount + i * roundedStride) - 1;
  }

  public static double[] reverseOrder(double[] values) {
    return IntStream.range(0, values.length)
        .mapToDouble(i -> values[values.length - 1 - i])
        .toArray();
  }

  /**
   * Returns the non-increasing least-squares fit to {@code values}, by the pool adjacent violators
   * algorithm.
   */
  private static double[] fitNonIncreasing(double[] values) {
    double[] poolSums = new double[values.length];
    int[] poolSizes = new int[values.length];
    int poolCount = 0;
    for (double value : values) {
      poolSums[poolCount] = value;
      poolSizes[poolCount++] = 1;
      while (poolCount > 1
          && poolSums[poolCount - 1] / poolSizes[poolCount - 1]
              > poolSums[poolCount - 2] / poolSizes[poolCount - 2]) {
        poolCount--;
        poolSums[poolCount - 1] += poolSums[poolCount];
        poolSizes[poolCount - 1] += poolSizes[poolCount];
      }
    }
    double[] fittedValues = new double[values.length];
    int offset = 0;
    for (int poolIndex = 0; poolIndex < poolCount; poolIndex++) {
      Arrays.fill(
          fittedValues,
          offset,
          offset + poolSizes[poolIndex],
          poolSums[poolIndex] / poolSizes[poolIndex]);
      offset += poolSizes[poolIndex];
    }
    return fittedValues;
  }
}
