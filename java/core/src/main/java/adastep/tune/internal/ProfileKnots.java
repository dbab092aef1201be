package adastep.tune.internal;

import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.schedule.LossProfile;
import adastep.schedule.PaperTime;
import adastep.schedule.Spacing;
import adastep.schedule.internal.Timesteps;
import java.util.Arrays;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Selects the timesteps at which a loss profile is measured, and interpolates the others. The curve
 * is smooth, so many images at few timesteps are more accurate than few images at all timesteps.
 */
public final class ProfileKnots {
  private static final int KNOTS_PER_SPACING = 24;

  private ProfileKnots() {}

  /**
   * Returns every timestep of a discrete scale with {@code sigma > 0}, where the loss is defined.
   */
  public static double[] listNoisyTimesteps(NoiseScale scale) {
    return filterNoisyTimesteps(
        scale, IntStream.rangeClosed(0, (int) scale.getMaxTimestep()).asDoubleStream());
  }

  /** Returns up to 48 timesteps that cover both the timestep range and the log SNR range. */
  public static double[] selectTimesteps(ModelSpec spec) {
    if (spec.scale().isDiscrete() && spec.scale().getMaxTimestep() < 2 * KNOTS_PER_SPACING) {
      return listNoisyTimesteps(spec.scale());
    }
    // The curve is steepest at the maximum timestep, where the spline has only one neighbor.
    double[] nearMaxTimesteps = {
      spec.scale().findNearestTimestep(0.99 * spec.scale().getMaxTimestep())
    };
    DoubleStream spacedTimesteps =
        Stream.of(
                Spacing.LINSPACE.timesteps(spec, KNOTS_PER_SPACING),
                Spacing.LOGSNR.timesteps(spec, KNOTS_PER_SPACING),
                nearMaxTimesteps)
            .flatMapToDouble(Arrays::stream);
    return filterNoisyTimesteps(spec.scale(), spacedTimesteps.distinct().sorted());
  }

  /**
   * Interpolates {@code measuredProfile} to every timestep. Returns it unchanged if {@code scale}
   * is continuous or has a timestep with {@code sigma = 0}.
   */
  public static LossProfile interpolateProfile(LossProfile measuredProfile, NoiseScale scale) {
    if (!scale.isDiscrete() || Timesteps.findMinUsableTimestep(scale) != scale.getMinTimestep()) {
      return measuredProfile;
    }
    DoubleUnaryOperator interpolant = measuredProfile.createInterpolant(scale);
    double[] knots = measuredProfile.getTimesteps();
    double[] measuredLosses = measuredProfile.getLosses();
    double[] timesteps = listNoisyTimesteps(scale);
    double[] losses = new double[timesteps.length];
    for (int i = 0; i < losses.length; i++) {
      int knotIndex = Arrays.binarySearch(knots, timesteps[i]);
      losses[i] =
          knotIndex >= 0
              ? measuredLosses[knotIndex]
              : interpolant.applyAsDouble(PaperTime.of(scale.getLevel(i)));
    }
    return LossProfile.of(timesteps, losses);
  }

  private static double[] filterNoisyTimesteps(NoiseScale scale, DoubleStream timesteps) {
    return timesteps.filter(timestep -> scale.getLevel(timestep).sigma() > 0).toArray();
  }
}
