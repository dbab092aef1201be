package adastep.schedule.internal;

import adastep.model.NoiseScale;
import java.util.Locale;
import java.util.stream.IntStream;

/** The schedules of Align Your Steps (Sabour et al., 2024). */
public enum AlignYourSteps {
  /** Optimized for Stable Diffusion 1.5. */
  AYS(14.615, 6.475, 3.864, 2.695, 1.884, 1.394, 0.964, 0.652, 0.398, 0.152, 0.029),
  /** Optimized for SDXL. */
  AYS_SDXL(14.615, 6.315, 3.771, 2.181, 1.342, 0.862, 0.555, 0.380, 0.234, 0.113, 0.029);

  private static final double LAMBDA_TOLERANCE = 0.01;

  /** The published ten-step levels, as sigma over alpha, followed by the scale's minimum. */
  @SuppressWarnings("ImmutableEnumChecker") // The array is never modified or exposed.
  private final double[] sigmas;

  AlignYourSteps(double... sigmas) {
    this.sigmas = sigmas;
  }

  /** Returns whether the highest level of {@code scale} is that of Stable Diffusion's betas. */
  public boolean matchesScale(NoiseScale scale) {
    double minLambda = scale.getLevel(scale.getMaxTimestep()).computeLambda();
    return Math.abs(minLambda + Math.log(sigmas[0])) < LAMBDA_TOLERANCE;
  }

  /** Resamples {@code sigmas} log-linearly, which is the authors' rule for other step counts. */
  public double[] computeTimesteps(NoiseScale scale, int steps) {
    Timesteps.checkStepCount(scale, steps);
    double[] timesteps =
        IntStream.range(0, steps)
            .mapToDouble(i -> {
              double position = (double) i * (sigmas.length - 1) / steps;
              int index = (int) position;
              double sigma =
                  sigmas[index] * Math.pow(sigmas[index + 1] / sigmas[index], position - index);
              return scale.findTimestepForLambda(-Math.log(sigma));
            })
            .toArray();
    return Timesteps.roundToDistinct(scale, timesteps);
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }
}
