package adastep.pipeline;

import adastep.model.Autoencoder;
import adastep.model.Shape;
import adastep.pipeline.latent.LatentCodec;
import java.nio.FloatBuffer;

/** A {@link LatentCodec} at the size of one pipeline. */
record PipelineAutoencoder(LatentCodec codec, Shape latentShape, Shape imageShape)
    implements Autoencoder {
  @Override
  public Shape getImageShape() {
    return imageShape;
  }

  @Override
  public void decode(FloatBuffer latents, FloatBuffer images) {
    codec.decodeLatents(latentShape, latents, images);
  }

  @Override
  public float[] decode(float[] latents) {
    return codec.decodeLatents(latentShape, latents);
  }

  @Override
  public float[] encode(float[] images) {
    return codec.encodeImages(imageShape, images);
  }
}
