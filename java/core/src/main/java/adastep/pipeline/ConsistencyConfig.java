package adastep.pipeline;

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
import java.util.List;
import java.util.OptionalDouble;

/** The config of a {@code CMStochasticIterativeScheduler} (Song et al., 2023). */
record ConsistencyConfig(
    double sigmaMin, double sigmaMax, double sigmaData, double rho, int gridSize, boolean clip) {

  static ConsistencyConfig fromConfig(Config config) {
    double sigmaMin = config.getPositiveDouble("sigma_min", 0.002);
    double sigmaMax = config.getPositiveDouble("sigma_max", 80);
    if (sigmaMax <= sigmaMin) {
      throw config.createException("sigma_max", "it must exceed sigma_min=" + sigmaMin);
    }
    if (config.getDouble("s_noise", 1) != 1) {
      throw config.createException("s_noise", "that is not implemented, only 1");
    }
    return new ConsistencyConfig(
        sigmaMin,
        sigmaMax,
        config.getPositiveDouble("sigma_data", 0.5),
        config.getPositiveDouble("rho", 7),
        config.getInt("num_train_timesteps", 2, NoiseScale.MAX_TIMESTEPS, 40),
        config.getBoolean("clip_denoised", true));
  }

  ModelSpec createSpec(DenoiserConfig networkConfig) {
    if (networkConfig.getOutputChannelCount() != networkConfig.getShape().channels()) {
      throw networkConfig
          .getJson()
          .createException("out_channels", "it must equal in_channels in a consistency model");
    }
    var sigmas =
        new Sigmas(
            SigmaSpacing.KARRAS,
            Rounding.NONE,
            OptionalDouble.empty(),
            OptionalDouble.empty(),
            rho,
            gridSize);
    return new ModelSpec(
        networkConfig.getShape(),
        NoiseScale.continuousSigmas(sigmaMin, sigmaMax),
        Prediction.SAMPLE,
        false,
        new SamplingConfig(clip, 1, Variance.FIXED_SMALL, "karras", 0),
        new SchedulerSpec(
            Family.CONSISTENCY,
            "consistency",
            0,
            "leading",
            Double.NEGATIVE_INFINITY,
            sigmas,
            FinalLevel.CLEAN,
            List.of()));
  }
}
