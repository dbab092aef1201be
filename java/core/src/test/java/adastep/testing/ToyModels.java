package adastep.testing;

import adastep.backend.JavaBackend;
import adastep.model.HostModel;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.SamplingConfig;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import java.util.Arrays;
import java.util.stream.IntStream;

/** Small element-wise models that require no native code. */
public final class ToyModels {
  /** Predicts the denoised value of one element. */
  @FunctionalInterface
  public interface Denoiser {
    double denoise(double x, Level level);
  }

  /** Denoises towards -1.2 or 1.2, like the model in {@code solver_fixtures.py}. */
  public static final Denoiser BIMODAL_DENOISER =
      (x, level) ->
          1.2
              * Math.tanh(
                  level.alpha()
                      * x
                      / (level.sigma() * level.sigma() + 0.5 * level.alpha() * level.alpha()));

  private ToyModels() {}

  /** Returns DDPM's 1,000 linear betas. */
  public static NoiseScale createLinearBetaScale() {
    double[] alphaBars =
        IntStream.range(0, 1000).mapToDouble(i -> 1 - (1e-4 + i * 0.0199 / 999)).toArray();
    Arrays.parallelPrefix(alphaBars, (product, factor) -> product * factor);
    return NoiseScale.ofAlphaBars(alphaBars);
  }

  /**
   * Returns a noise-prediction model for 8x8 greyscale images, with linear betas and sample
   * clipping.
   */
  public static ScoreModel createImageModel(Denoiser denoiser) {
    var clippingConfig =
        new SamplingConfig(true, 1, SamplingConfig.Variance.FIXED_SMALL, "leading", 0);
    return of(
        new ModelSpec(
            Shape.of(1, 8, 8), createLinearBetaScale(), Prediction.NOISE, false, clippingConfig),
        denoiser);
  }

  public static ScoreModel of(ModelSpec spec, Denoiser denoiser) {
    return new HostModel(
        spec,
        new JavaBackend(),
        "toy",
        (x, level, firstIndex, sampleCount, output) -> {
          for (int i = 0; i < sampleCount * spec.shape().elements(); i++) {
            double x0 = denoiser.denoise(x[i], level);
            double z = (x[i] - level.alpha() * x0) / level.sigma();
            output[i] =
                (float)
                    switch (spec.prediction()) {
                      case NOISE -> z;
                      case SAMPLE -> x0;
                      case V -> level.alpha() * z - level.sigma() * x0;
                      case VELOCITY -> z - x0;
                      case SCORE -> -z / level.sigma();
                    };
          }
        });
  }
}
