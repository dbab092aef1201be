package adastep.pipeline.latent;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.model.Shape;
import adastep.pipeline.CodecFixture;
import java.nio.FloatBuffer;
import java.util.Random;
import org.junit.jupiter.api.Test;

class TileGridTest {
  @Test
  void reproducesLocalFunction() {
    Random random = new Random(0);
    for (int trial = 0; trial < 100; trial++) {
      Shape latentShape = Shape.of(2, random.nextInt(1, 20), random.nextInt(1, 20));
      Shape tileShape =
          Shape.of(
              2, 1 + random.nextInt(latentShape.height()), 1 + random.nextInt(latentShape.width()));
      int inputFactor = random.nextInt(1, 4);
      int outputFactor = random.nextInt(1, 4);
      Shape inputShape = scaleShape(latentShape, inputFactor);
      Shape outputShape = scaleShape(latentShape, outputFactor);
      FloatBuffer input =
          FloatBuffer.wrap(CodecFixture.generateInput(trial, "input", inputShape.elements()));
      FloatBuffer expected = FloatBuffer.allocate(outputShape.elements());
      resizeImage(input, expected, latentShape.width(), inputFactor, outputFactor);
      float[] actual = CodecFixture.generateInput(trial, "stale", outputShape.elements());
      new TileGrid(latentShape, tileShape, inputShape, outputShape)
          .applyFunction(
              input,
              FloatBuffer.wrap(actual),
              (source, target) ->
                  resizeImage(source, target, tileShape.width(), inputFactor, outputFactor));
      assertClose(actual, expected.array(), 1e-6);
    }
  }

  /** Two tiles of 64 output elements overlap by 16, and have the values 0 and 1. */
  @Test
  void blendsLinearlyAcrossOverlap() {
    Shape latentShape = Shape.of(1, 1, 14);
    FloatBuffer output = FloatBuffer.allocate(8 * 112);
    int[] tileIndex = {0};
    new TileGrid(latentShape, Shape.of(1, 1, 8), latentShape, scaleShape(latentShape, 8))
        .applyFunction(
            FloatBuffer.allocate(14),
            output,
            (_, target) -> {
              while (target.hasRemaining()) {
                target.put(tileIndex[0]);
              }
              tileIndex[0]++;
            });
    for (int x = 0; x < 112; x++) {
      assertThat(output.get(x)).isEqualTo(Math.clamp((x - 47.5f) / 16, 0, 1));
    }
  }

  private static Shape scaleShape(Shape shape, int factor) {
    return Shape.of(shape.channels(), factor * shape.height(), factor * shape.width());
  }

  /** Fills each block of {@code target} with the first element of that block of {@code source}. */
  private static void resizeImage(
      FloatBuffer source, FloatBuffer target, int blockColumns, int inputFactor, int outputFactor) {
    int targetWidth = blockColumns * outputFactor;
    for (int i = 0; i < target.capacity(); i++) {
      int row = i / targetWidth / outputFactor * inputFactor;
      int column = i % targetWidth / outputFactor * inputFactor;
      target.put(i, source.get(row * blockColumns * inputFactor + column));
    }
  }
}
