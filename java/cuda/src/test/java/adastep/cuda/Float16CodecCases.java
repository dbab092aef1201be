package adastep.cuda;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.checkpoint.format.SeededTensors;
import adastep.model.Shape;
import adastep.pipeline.CodecCases;
import adastep.pipeline.CodecFixture;
import adastep.pipeline.latent.LatentCodec;
import java.util.Arrays;
import java.util.function.Function;
import org.junit.jupiter.api.Test;

/** Runs the autoencoders and text encoders in float16. */
abstract class Float16CodecCases extends CodecCases {
  @Override
  protected Precision getPrecision() {
    return Precision.FLOAT16;
  }

  @Override
  protected double getTolerance() {
    return 2e-2;
  }

  @Test
  void decodesOnlyOverflowedSampleInBfloat16() {
    CodecFixture.Autoencoder fixture = CodecFixture.loadResource("kl-shifted").autoencoder();
    fixture.config().addProperty("scaling_factor", 1e-6);
    Shape shape = fixture.getLatentShape();
    float[] latents = CodecFixture.generateInput(0, "latents", shape.elements());
    int inputSize = latents.length;
    // The first sample is zero, which does not overflow.
    float[] batch = new float[2 * inputSize];
    System.arraycopy(latents, 0, batch, inputSize, inputSize);
    try (Backend backend = openBackend()) {
      Function<Precision, LatentCodec> codecFactory =
          precision ->
              new LatentCodec(
                  fixture.parseConfig(), () -> new SeededTensors(0), backend, precision);
      LatentCodec codec = codecFactory.apply(Precision.FLOAT16);
      float[] expectedImage = codec.decodeLatents(shape, new float[inputSize]);
      float[] images = codec.decodeLatents(shape, batch);
      assertThat(Arrays.copyOf(images, expectedImage.length)).isEqualTo(expectedImage);
      assertClose(
          Arrays.copyOfRange(images, expectedImage.length, images.length),
          codecFactory.apply(Precision.BFLOAT16).decodeLatents(shape, latents),
          1e-4);
      assertThat(codec.decodeLatents(shape, new float[inputSize])).isEqualTo(expectedImage);
    }
  }
}
