package adastep.model;

import java.nio.FloatBuffer;

/**
 * Converts between a latent model's samples and images. Latents are on the sampler's scale, and
 * images are NCHW values of about -1 to 1, which are not clamped. It is thread-safe.
 */
public interface Autoencoder {
  /** {@return the shape of one decoded image} */
  Shape getImageShape();

  /**
   * Decodes all remaining samples of {@code latents}, and advances both buffers.
   *
   * @param latents contiguous samples of the model's shape
   * @param images receives one image per sample
   */
  default void decode(FloatBuffer latents, FloatBuffer images) {
    float[] values = new float[latents.remaining()];
    latents.get(values);
    images.put(decode(values));
  }

  /**
   * {@return the decoded images}
   *
   * @param latents one or more contiguous samples of the model's shape
   */
  float[] decode(float[] latents);

  /**
   * {@return the mean of each image's latent distribution}
   *
   * @param images one or more contiguous images of {@link #getImageShape}
   */
  float[] encode(float[] images);
}
