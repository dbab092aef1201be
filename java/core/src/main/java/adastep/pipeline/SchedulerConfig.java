package adastep.pipeline;

import adastep.BadInputException;
import adastep.checkpoint.format.Config;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.SamplingConfig;
import adastep.model.SamplingConfig.Variance;
import adastep.model.SchedulerSpec;
import adastep.model.SchedulerSpec.Family;
import adastep.model.SchedulerSpec.FinalLevel;
import adastep.model.SchedulerSpec.Rounding;
import adastep.model.SchedulerSpec.SigmaSpacing;
import adastep.model.SchedulerSpec.Sigmas;
import adastep.nn.DenoiserConfig;
import java.util.OptionalDouble;

/**
 * Converts a diffusers scheduler config to a {@link ModelSpec}, with the semantics of its scheduler
 * class.
 */
final class SchedulerConfig {
  private static final double KARRAS_RHO = 7;

  private SchedulerConfig() {}

  static ModelSpec readModelSpec(Config unfilteredConfig, DenoiserConfig networkConfig) {
    SchedulerClass schedulerClass = SchedulerClass.of(unfilteredConfig);
    Config config = schedulerClass.removeUnsupportedKeys(unfilteredConfig);
    if (schedulerClass == SchedulerClass.CONSISTENCY) {
      return ConsistencyConfig.fromConfig(config).createSpec(networkConfig);
    }
    if (config.getBoolean("use_flow_sigmas", false)) {
      throw config.createException("use_flow_sigmas", "that is not implemented");
    }
    Prediction prediction = readPrediction(config);
    if (prediction == Prediction.V) {
      config.getChoice("timestep_type", "discrete");
    }
    NoiseScale scale = readScale(schedulerClass, config);
    if (networkConfig.getLearnedTimestepCount() > 0
        && scale.getMaxTimestep() >= networkConfig.getLearnedTimestepCount()) {
      throw networkConfig
          .getJson()
          .createException(
              "num_train_timesteps",
              "it must be at least the scheduler's timestep count, "
                  + NoiseScale.formatNumber(scale.getMaxTimestep() + 1));
    }
    boolean hasVarianceOutput =
        networkConfig.getOutputChannelCount() != networkConfig.getShape().channels();
    SchedulerSpec scheduler = readScheduler(schedulerClass, config);
    boolean thresholding = config.getBoolean("thresholding", false);
    double clipRange =
        config.getPositiveDouble(thresholding ? "sample_max_value" : "clip_sample_range", 1);
    boolean clipsByDefault =
        schedulerClass == SchedulerClass.DDPM || schedulerClass == SchedulerClass.DDIM;
    SamplingConfig sampling =
        new SamplingConfig(
            thresholding || config.getBoolean("clip_sample", clipsByDefault),
            clipRange,
            readVariance(config, hasVarianceOutput),
            switch (scheduler.sigmas().spacing()) {
              case KARRAS -> "karras";
              case EXPONENTIAL -> "logsnr";
              case TIMESTEPS, BETA -> scheduler.spacing();
            },
            config.getInt("steps_offset", 0, (int) scale.getMaxTimestep(), 0),
            thresholding ? readThresholdQuantile(config, clipRange) : OptionalDouble.empty());
    return new ModelSpec(
        networkConfig.getShape(), scale, prediction, hasVarianceOutput, sampling, scheduler);
  }

  private static NoiseScale readScale(SchedulerClass schedulerClass, Config config) {
    double[] alphaBars =
        schedulerClass == SchedulerClass.HEUN
            ? BetaSchedules.computeAlphaBars(config, 0.00085, 0.012)
            : BetaSchedules.computeAlphaBars(config, 1e-4, 0.02);
    try {
      return NoiseScale.ofAlphaBars(alphaBars);
    } catch (BadInputException e) {
      throw config.createException("the betas are invalid: " + e.getMessage());
    }
  }

  private static Prediction readPrediction(Config config) {
    // Current diffusers ignores this legacy key, and would treat the output as predicted noise.
    if (!config.hasValue("prediction_type") && !config.getBoolean("predict_epsilon", true)) {
      throw config.createException(
          "predict_epsilon", "replace it with \"prediction_type\": \"sample\"");
    }
    return switch (config.getChoice("prediction_type", "epsilon", "sample", "v_prediction")) {
      case "sample" -> Prediction.SAMPLE;
      case "v_prediction" -> Prediction.V;
      default -> Prediction.NOISE;
    };
  }

  /** Only {@code ddpm} reads the variance type, so an unsupported one is not rejected here. */
  private static Variance readVariance(Config config, boolean hasVarianceOutput) {
    return switch (config.hasValue("variance_type")
        ? config.getString("variance_type")
        : "fixed_small") {
      case "fixed_small", "fixed_small_log" -> Variance.FIXED_SMALL;
      case "fixed_large" -> Variance.FIXED_LARGE;
      case "learned_range" -> hasVarianceOutput ? Variance.LEARNED_RANGE : Variance.UNSUPPORTED;
      default -> Variance.UNSUPPORTED;
    };
  }

  /** Returns empty if {@code maxValue} is 1, where thresholding is equivalent to clipping. */
  private static OptionalDouble readThresholdQuantile(Config config, double maxValue) {
    double quantile = config.getDouble("dynamic_thresholding_ratio", 0.995);
    if (quantile < 0 || quantile > 1) {
      throw config.createException("dynamic_thresholding_ratio", "it must be in [0, 1]");
    }
    if (maxValue < 1) {
      throw config.createException("sample_max_value", "it must be at least 1");
    }
    return maxValue == 1 ? OptionalDouble.empty() : OptionalDouble.of(quantile);
  }

  private static SchedulerSpec readScheduler(SchedulerClass schedulerClass, Config config) {
    boolean defaultsToLeading =
        schedulerClass.family == Family.DDPM || schedulerClass.family == Family.DDIM;
    String spacing =
        config.hasValue("timestep_spacing")
            ? config.getChoice("timestep_spacing", "leading", "trailing", "linspace")
            : defaultsToLeading ? "leading" : "linspace";
    Sigmas sigmas = readSigmas(schedulerClass, config);
    FinalLevel finalLevel = readFinalLevel(schedulerClass, config, sigmas.spacing());
    SchedulerSolver solver = new SchedulerSolver(schedulerClass, config, finalLevel);
    return new SchedulerSpec(
        schedulerClass.family,
        solver.name,
        solver.eta,
        spacing,
        config.getLowerBound("lambda_min_clipped"),
        sigmas,
        finalLevel,
        solver.ignoredOptions);
  }

  private static Sigmas readSigmas(SchedulerClass schedulerClass, Config config) {
    boolean usesKarras = config.getBoolean("use_karras_sigmas", false);
    boolean usesLuLambdas = !usesKarras && config.getBoolean("use_lu_lambdas", false);
    SigmaSpacing spacing = SigmaSpacing.TIMESTEPS;
    if (usesKarras) {
      spacing = SigmaSpacing.KARRAS;
    } else if (usesLuLambdas || config.getBoolean("use_exponential_sigmas", false)) {
      spacing = SigmaSpacing.EXPONENTIAL;
    } else if (config.getBoolean("use_beta_sigmas", false)) {
      spacing = SigmaSpacing.BETA;
    }
    boolean isCosineDpm =
        schedulerClass == SchedulerClass.DPM_MULTISTEP && BetaSchedules.isCosine(config);
    Rounding integerRounding =
        (usesKarras || usesLuLambdas) && !isCosineDpm ? Rounding.NEAREST : Rounding.DOWN;
    // Diffusers' sigma conversions read sigma_min and sigma_max even if the class does not declare
    // them.
    boolean readsSigmaBounds =
        spacing != SigmaSpacing.TIMESTEPS
            && !usesLuLambdas
            && !(usesKarras && schedulerClass == SchedulerClass.LMS);
    return new Sigmas(
        spacing,
        schedulerClass.family == Family.EULER ? Rounding.NONE : integerRounding,
        readsSigmaBounds ? readSigmaBound(config, "sigma_min") : OptionalDouble.empty(),
        readsSigmaBounds ? readSigmaBound(config, "sigma_max") : OptionalDouble.empty(),
        KARRAS_RHO,
        0);
  }

  private static OptionalDouble readSigmaBound(Config config, String key) {
    return config.hasValue(key)
        ? OptionalDouble.of(config.getPositiveDouble(key, 1))
        : OptionalDouble.empty();
  }

  private static FinalLevel readFinalLevel(
      SchedulerClass schedulerClass, Config config, SigmaSpacing spacing) {
    boolean endsAtZeroSigma =
        schedulerClass != SchedulerClass.DEIS
            && config.getBoolean("set_alpha_to_one", schedulerClass != SchedulerClass.PNDM)
            && config.getChoice("final_sigmas_type", "zero", "sigma_min").equals("zero");
    if (endsAtZeroSigma) {
      return FinalLevel.CLEAN;
    }
    boolean repeatsLastSigma =
        schedulerClass == SchedulerClass.UNIPC || schedulerClass == SchedulerClass.DEIS;
    return repeatsLastSigma && spacing != SigmaSpacing.TIMESTEPS
        ? FinalLevel.LAST_CALL
        : FinalLevel.TIMESTEP_ZERO;
  }
}
