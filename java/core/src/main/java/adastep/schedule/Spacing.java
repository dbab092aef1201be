package adastep.schedule;

import adastep.internal.ChoiceParser;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.schedule.internal.Timesteps;
import java.util.Locale;
import java.util.function.DoubleUnaryOperator;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;

/**
 * Fixed rules that select N timesteps. The first three match diffusers' DDIMScheduler. The others
 * start at {@link #findMaxUsableTimestep}, as does a single {@code leading} or {@code linspace}
 * step.
 */
public enum Spacing {
  /** Uniform, starting from the lowest timestep: 800, 600, 400, 200, 0. */
  LEADING,
  /** Uniform, starting from the highest timestep: 999, 799, 599, 399, 199. */
  TRAILING,
  /** Uniform, including both endpoints: 999, 749, 500, 250, 0. */
  LINSPACE,
  /** Uniform in the square root of the timestep. */
  QUADRATIC,
  /** Uniform in the logarithm of the signal-to-noise ratio. */
  LOGSNR,
  /** Uniform in the seventh root of sigma over alpha (Karras et al., 2022). */
  KARRAS,
  /** Uniform in the paper's time. */
  UNIFORM,
  /** The levels of linear betas (Ho et al., 2020), scaled to the model's last time. */
  LINEAR,
  /** The levels of cosine betas (Nichol and Dhariwal, 2021), up to the model's last time. */
  COSINE;

  /**
   * Slightly below 0.00635, the last alpha of linear betas, at which models are numerically stable.
   */
  private static final double MIN_ALPHA = 0.006;

  private static final double KARRAS_RHO = 7;
  private static final double COSINE_START_ANGLE = 0.008 / 1.008 * Math.PI / 2;

  /**
   * {@return the spacing named {@code name}, ignoring case}
   *
   * @param name a name such as {@code trailing}
   */
  public static Spacing parse(String name) {
    return ChoiceParser.parse("spacing", values(), name);
  }

  /**
   * {@return the timesteps of the spacing in the model's config, limited to {@link
   * #findMaxUsableTimestep}}
   *
   * @param spec the model
   * @param steps the number of timesteps
   */
  public static double[] computeDefaultTimesteps(ModelSpec spec, int steps) {
    double[] timesteps = parse(spec.sampling().spacing()).timesteps(spec, steps);
    return Timesteps.roundToDistinct(
        spec.scale(), Timesteps.clampToMax(timesteps, findMaxUsableTimestep(spec)));
  }

  /**
   * {@return the highest timestep at which sampling can start} Converting a noise or score
   * prediction to the clean sample divides by alpha, which approaches zero with cosine betas or
   * zero terminal SNR.
   *
   * @param spec the model
   */
  public static double findMaxUsableTimestep(ModelSpec spec) {
    boolean dividesByAlpha =
        spec.prediction() == Prediction.NOISE || spec.prediction() == Prediction.SCORE;
    return dividesByAlpha ? findMaxTimestepWithSignal(spec.scale()) : spec.scale().getMaxTimestep();
  }

  /**
   * {@return exactly {@code steps} strictly decreasing timesteps of the model's scale}
   *
   * @param spec the model
   * @param steps the number of timesteps
   */
  public double[] timesteps(ModelSpec spec, int steps) {
    NoiseScale scale = spec.scale();
    Timesteps.checkStepCount(scale, steps);
    double[] descendingTimesteps =
        IntStream.range(0, steps).mapToDouble(createTimestepFunction(spec, steps)).toArray();
    // A single step from the lowest timestep would return the initial noise.
    boolean keepsFirstTimestep =
        this == TRAILING || (steps > 1 && (this == LEADING || this == LINSPACE));
    if (!keepsFirstTimestep) {
      descendingTimesteps[0] = findMaxUsableTimestep(spec);
    }
    return Timesteps.roundToDistinct(scale, descendingTimesteps);
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }

  /** Returns a function from the step index to its unrounded timestep. */
  private IntToDoubleFunction createTimestepFunction(ModelSpec spec, int steps) {
    NoiseScale scale = spec.scale();
    double minTimestep = scale.getMinTimestep();
    double lowTimestep = Timesteps.findMinUsableTimestep(scale);
    double highTimestep = findMaxTimestepWithSignal(scale);
    double lowLambda = scale.getLevel(lowTimestep).computeLambda();
    double highLambda = scale.getLevel(highTimestep).computeLambda();
    int intervalCount = Math.max(1, steps - 1);
    return switch (this) {
      case LEADING -> createLeadingRule(scale, steps, spec.sampling().stepsOffset());
      case TRAILING -> createTrailingRule(scale, steps);
      case LINSPACE ->
          i ->
              lowTimestep
                  + (steps - 1 - i) * ((scale.getMaxTimestep() - lowTimestep) / intervalCount);
      case QUADRATIC ->
          i ->
              minTimestep
                  + Math.pow(
                      interpolate(
                          Math.sqrt(highTimestep - minTimestep),
                          Math.sqrt(lowTimestep - minTimestep),
                          i,
                          intervalCount),
                      2);
      case LOGSNR ->
          i -> scale.findTimestepForLambda(interpolate(highLambda, lowLambda, i, intervalCount));
      case KARRAS -> {
        double highRoot = Math.exp(-highLambda / KARRAS_RHO);
        double lowRoot = Math.exp(-lowLambda / KARRAS_RHO);
        yield i ->
            scale.findTimestepForLambda(
                -KARRAS_RHO * Math.log(interpolate(highRoot, lowRoot, i, intervalCount)));
      }
      case UNIFORM, LINEAR, COSINE -> {
        DoubleUnaryOperator timeFunction =
            createTimeFunction(PaperTime.of(scale.getLevel(highTimestep)));
        yield i ->
            PaperTime.toTimestep(scale, timeFunction.applyAsDouble((double) (steps - i) / steps));
      }
    };
  }

  private static IntToDoubleFunction createLeadingRule(
      NoiseScale scale, int steps, int stepsOffset) {
    if (!scale.isDiscrete()) {
      double lowTimestep = Timesteps.findMinUsableTimestep(scale);
      return i -> interpolate(lowTimestep, scale.getMaxTimestep(), steps - 1 - i, steps);
    }
    double stride = Math.floor((scale.getMaxTimestep() + 1) / steps);
    return i -> (steps - 1 - i) * stride + stepsOffset;
  }

  private static IntToDoubleFunction createTrailingRule(NoiseScale scale, int steps) {
    if (!scale.isDiscrete()) {
      return i -> interpolate(scale.getMaxTimestep(), scale.getMinTimestep(), i, steps);
    }
    return Timesteps.createTrailingRule(
        scale.getMaxTimestep() + 1, (scale.getMaxTimestep() + 1) / steps);
  }

  /** Maps k / N to the {@link PaperTime} of point k, on a schedule that ends at {@code endTime}. */
  private DoubleUnaryOperator createTimeFunction(double endTime) {
    if (this == UNIFORM) {
      return fraction -> fraction * endTime;
    }
    if (this == COSINE) {
      double endAngle = Math.acos(Math.cos(COSINE_START_ANGLE) * Math.exp(-endTime));
      return fraction ->
          Math.log(
              Math.cos(COSINE_START_ANGLE)
                  / Math.cos(interpolate(COSINE_START_ANGLE, endAngle, fraction, 1)));
    }
    double[] times = computeLinearBetaTimes();
    int lastIndex = times.length - 1;
    return fraction -> {
      int lowerIndex = Math.min(lastIndex - 1, (int) (fraction * lastIndex));
      return interpolate(
              times[lowerIndex], times[lowerIndex + 1], fraction * lastIndex - lowerIndex, 1)
          * endTime
          / times[lastIndex];
    };
  }

  /** {@return 0, followed by the {@link PaperTime}s of DDPM's 1,000 betas from 0.0001 to 0.02} */
  public static double[] computeLinearBetaTimes() {
    double[] times = new double[1001];
    for (int i = 0; i < 1000; i++) {
      times[i + 1] = times[i] - 0.5 * Math.log1p(-interpolate(1e-4, 0.02, i, 999));
    }
    return times;
  }

  private static double findMaxTimestepWithSignal(NoiseScale scale) {
    double highTimestep = scale.getMaxTimestep();
    if (scale.getLevel(highTimestep).alpha() >= MIN_ALPHA) {
      return highTimestep;
    }
    // At MIN_ALPHA, sigma is about 1 on every scale, so lambda is about log(alpha).
    double nearestTimestep = scale.findTimestepForLambda(Math.log(MIN_ALPHA));
    boolean belowMinAlpha =
        scale.isDiscrete() && scale.getLevel(nearestTimestep).alpha() < MIN_ALPHA;
    return Math.max(
        Timesteps.findMinUsableTimestep(scale),
        belowMinAlpha ? nearestTimestep - 1 : nearestTimestep);
  }

  private static double interpolate(double from, double to, double numerator, double denominator) {
    return from + (to - from) * numerator / denominator;
  }
}
