package adastep.pipeline;

import adastep.checkpoint.format.Config;
import adastep.model.NoiseScale;
import java.util.function.DoubleUnaryOperator;

/**
 * Diffusers' beta schedules. They are rounded to float32 wherever diffusers rounds, because models
 * were trained on the rounded levels. Exact values would change sigma at timestep 0 by 1e-4.
 */
final class BetaSchedules {
  private static final double COSINE_OFFSET = 0.008;
  private static final double MAX_BETA = 0.999;

  private BetaSchedules() {}

  static boolean isCosine(Config config) {
    return config.hasValue("beta_schedule")
        && config.getString("beta_schedule").equals("squaredcos_cap_v2");
  }

  /** The defaults of {@code beta_start} and {@code beta_end} depend on the scheduler class. */
  static double[] computeAlphaBars(Config config, double defaultStart, double defaultEnd) {
    double[] alphaBars =
        computeCumulativeProduct(
            config.hasValue("trained_betas")
                ? readTrainedBetas(config)
                : computeNamedBetas(config, defaultStart, defaultEnd));
    return config.getBoolean("rescale_betas_zero_snr", false)
        ? computeCumulativeProduct(rescaleToZeroTerminalSnr(alphaBars))
        : alphaBars;
  }

  private static double[] readTrainedBetas(Config config) {
    double[] betas = config.getDoubles("trained_betas");
    if (betas.length != readTimestepCount(config)) {
      throw config.createException(
          "trained_betas lists %d betas, but num_train_timesteps is %d"
              .formatted(betas.length, readTimestepCount(config)));
    }
    return betas;
  }

  private static double[] computeNamedBetas(Config config, double defaultStart, double defaultEnd) {
    int timestepCount = readTimestepCount(config);
    double betaStart = config.getDouble("beta_start", defaultStart);
    double betaEnd = config.getDouble("beta_end", defaultEnd);
    String scheduleName =
        config.getChoice(
            "beta_schedule",
            "linear",
            "scaled_linear",
            "squaredcos_cap_v2",
            "sigmoid",
            "laplace",
            "exp");
    double[] betas = new double[timestepCount];
    for (int i = 0; i < timestepCount; i++) {
      betas[i] =
          switch (scheduleName) {
            case "linear" -> computeLinspace(betaStart, betaEnd, timestepCount, i);
            case "scaled_linear" ->
                computeSquare(
                    computeLinspace(Math.sqrt(betaStart), Math.sqrt(betaEnd), timestepCount, i));
            case "sigmoid" ->
                betaStart
                    + (betaEnd - betaStart)
                        / (1 + StrictMath.exp(-computeLinspace(-6, 6, timestepCount, i)));
            case "laplace" -> computeBeta(BetaSchedules::computeLaplaceAlphaBar, i, timestepCount);
            case "exp" -> computeBeta(time -> StrictMath.exp(-12 * time), i, timestepCount);
            default -> computeBeta(BetaSchedules::computeCosineAlphaBar, i, timestepCount);
          };
    }
    return betas;
  }

  /**
   * Returns the betas for {@code alphaBars} rescaled so that the first alpha is unchanged and the
   * last is 0 (Lin et al. 2024, Algorithm 1).
   */
  private static double[] rescaleToZeroTerminalSnr(double[] alphaBars) {
    float firstAlpha = (float) Math.sqrt(alphaBars[0]);
    float lastAlpha = (float) Math.sqrt(alphaBars[alphaBars.length - 1]);
    double[] betas = new double[alphaBars.length];
    float previousAlphaBar = 1;
    for (int i = 0; i < betas.length; i++) {
      float alpha =
          ((float) Math.sqrt(alphaBars[i]) - lastAlpha) * (firstAlpha / (firstAlpha - lastAlpha));
      betas[i] = 1 - alpha * alpha / previousAlphaBar;
      previousAlphaBar = alpha * alpha;
    }
    return betas;
  }

  /**
   * Returns the cumulative product of {@code 1 - betas[i]}. As in PyTorch, the accumulator is
   * float64, and each factor and result is rounded to float32.
   */
  private static double[] computeCumulativeProduct(double[] betas) {
    double[] alphaBars = new double[betas.length];
    double product = 1;
    for (int i = 0; i < betas.length; i++) {
      product *= 1 - (float) betas[i];
      alphaBars[i] = (float) product;
    }
    return alphaBars;
  }

  private static int readTimestepCount(Config config) {
    return config.getInt("num_train_timesteps", 1, NoiseScale.MAX_TIMESTEPS, 1000);
  }

  /** Discretizes {@code alphaBar}, a function of time in [0, 1]. */
  private static double computeBeta(DoubleUnaryOperator alphaBar, int index, int timestepCount) {
    double ratio =
        alphaBar.applyAsDouble((index + 1.0) / timestepCount)
            / alphaBar.applyAsDouble((double) index / timestepCount);
    return Math.min(1 - ratio, MAX_BETA);
  }

  private static double computeLaplaceAlphaBar(double time) {
    double logSnr =
        -Math.copySign(0.5, 0.5 - time) * StrictMath.log(1 - 2 * Math.abs(0.5 - time) + 1e-6);
    return Math.sqrt(1 / (1 + StrictMath.exp(-logSnr)));
  }

  private static double computeCosineAlphaBar(double time) {
    double shiftedTime = (time + COSINE_OFFSET) / (1 + COSINE_OFFSET);
    return computeSquare(StrictMath.cos(shiftedTime * Math.PI / 2));
  }

  /** Like {@code torch.linspace}, computes element {@code i} from the nearer endpoint. */
  private static float computeLinspace(double start, double end, int timestepCount, int i) {
    float step = ((float) end - (float) start) / Math.max(1, timestepCount - 1);
    return i < Math.max(1, timestepCount / 2)
        ? Math.fma(step, i, (float) start)
        : Math.fma(-step, timestepCount - 1 - i, (float) end);
  }

  private static double computeSquare(double value) {
    return value * value;
  }
}
