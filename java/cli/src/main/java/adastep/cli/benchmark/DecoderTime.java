package adastep.cli.benchmark;

import adastep.api.Model;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Purpose;
import adastep.model.Autoencoder;
import java.nio.FloatBuffer;

/** The time to decode one batch of latents to images, from and to host memory. */
public record DecoderTime(int batch, double seconds) {
  /** Measures the decoder of {@code model}, which must have one. */
  public static DecoderTime measureDecoder(MedianTimer timer, Model model, int batchSize) {
    Autoencoder autoencoder = model.getAutoencoder().orElseThrow();
    Backend backend = model.backend();
    Batch batch = model.spec().newBatch().moveTo(0, 0, batchSize);
    FloatBuffer latents;
    try (Buffer noise = backend.allocate(batch.size())) {
      backend.kernels().normal(batch, Purpose.START, 0, noise);
      latents = FloatBuffer.wrap(noise.toArray());
    }
    FloatBuffer images =
        FloatBuffer.allocate(Math.multiplyExact(batchSize, model.getImageShape().elements()));
    return new DecoderTime(
        batchSize, timer.measureSeconds(() -> autoencoder.decode(latents.clear(), images.clear())));
  }
}
