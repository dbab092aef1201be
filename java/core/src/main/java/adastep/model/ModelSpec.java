package adastep.model;

import adastep.backend.Batch;
import org.jspecify.annotations.Nullable;

/**
 * The properties of a model that samplers and tuners need.
 *
 * @param shape the shape of one sample
 * @param scale maps timesteps to noise levels
 * @param prediction the quantity that the model outputs
 * @param varianceOutput whether each sample's output is followed by one variance value per element
 * @param sampling the model's default sampling options
 * @param scheduler the checkpoint's diffusers scheduler, or null if there is none
 */
public record ModelSpec(
    Shape shape,
    NoiseScale scale,
    Prediction prediction,
    boolean varianceOutput,
    SamplingConfig sampling,
    @Nullable SchedulerSpec scheduler) {

  /**
   * Describes a model without a diffusers scheduler.
   *
   * @param shape the shape of one sample
   * @param scale maps timesteps to noise levels
   * @param prediction the quantity that the model outputs
   * @param varianceOutput whether each sample's output is followed by one variance value per
   *     element
   * @param sampling the model's default sampling options
   */
  public ModelSpec(
      Shape shape,
      NoiseScale scale,
      Prediction prediction,
      boolean varianceOutput,
      SamplingConfig sampling) {
    this(shape, scale, prediction, varianceOutput, sampling, null);
  }

  /**
   * Describes a model without clipping, learned variance or a diffusers scheduler.
   *
   * @param shape the shape of one sample
   * @param scale maps timesteps to noise levels
   * @param prediction the quantity that the model outputs
   */
  public ModelSpec(Shape shape, NoiseScale scale, Prediction prediction) {
    this(shape, scale, prediction, false, SamplingConfig.DEFAULT);
  }

  /** {@return whether the model predicts the end of the ODE trajectory, not the posterior mean} */
  public boolean isConsistencyModel() {
    return scheduler != null && scheduler.family() == SchedulerSpec.Family.CONSISTENCY;
  }

  /** {@return a batch of one sample, with this model's sample and output sizes} */
  public Batch newBatch() {
    return new Batch(shape.elements(), varianceOutput);
  }
}
