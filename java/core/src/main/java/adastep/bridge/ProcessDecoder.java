package adastep.bridge;

import adastep.BadInputException;
import adastep.model.Autoencoder;
import adastep.model.Shape;
import java.nio.FloatBuffer;
import java.util.Arrays;

/** Decodes latents in a model's process, at most {@code batchSize} per request. */
record ProcessDecoder(ModelProcess process, Shape latentShape, Shape imageShape, int batchSize)
    implements Autoencoder {
  @Override
  public Shape getImageShape() {
    return imageShape;
  }

  @Override
  public float[] decode(float[] latents) {
    int elementCount = latentShape.elements();
    int totalCount = latents.length / elementCount;
    FloatBuffer images =
        FloatBuffer.allocate(Math.multiplyExact(totalCount, imageShape.elements()));
    for (int startIndex = 0; startIndex < totalCount; startIndex += batchSize) {
      int sampleCount = Math.min(batchSize, totalCount - startIndex);
      float[] batch =
          Arrays.copyOfRange(
              latents, startIndex * elementCount, (startIndex + sampleCount) * elementCount);
      images.put(
          process.<float[]>runExchange(
              "while decoding", codec -> codec.decodeLatents(sampleCount, batch, imageShape)));
    }
    return images.array();
  }

  @Override
  public float[] encode(float[] images) {
    throw new BadInputException("an exec: model cannot encode images");
  }
}
