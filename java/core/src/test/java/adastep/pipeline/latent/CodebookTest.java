package adastep.pipeline.latent;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.FloatBuffer;
import java.util.Random;
import org.junit.jupiter.api.Test;

class CodebookTest {
  /** Integer coordinates produce ties. */
  @Test
  void matchesExhaustiveSearch() {
    Random random = new Random(0);
    for (int trial = 0; trial < 300; trial++) {
      int channelCount = random.nextInt(1, 5);
      float[] codes = generateValues(random, channelCount * random.nextInt(1, 60));
      float[] pixel = generateValues(random, channelCount);
      int expectedIndex = -1;
      double minDistance = Double.POSITIVE_INFINITY;
      for (int index = 0; index < codes.length / channelCount; index++) {
        double distance = 0;
        for (int channel = 0; channel < channelCount; channel++) {
          distance += Math.pow(pixel[channel] - codes[index * channelCount + channel], 2);
        }
        if (distance < minDistance) {
          minDistance = distance;
          expectedIndex = index;
        }
      }
      assertThat(new Codebook(codes, channelCount).findNearestCode(pixel)).isEqualTo(expectedIndex);
    }
  }

  @Test
  void preservesNonFiniteLatents() {
    float[] latents = {Float.NaN, 0.9f, Float.NEGATIVE_INFINITY};
    new Codebook(new float[] {0, 1}, 1).quantizeLatents(FloatBuffer.wrap(latents), 3);
    assertThat(latents).containsExactly(Float.NaN, 1, Float.NEGATIVE_INFINITY);
  }

  private static float[] generateValues(Random random, int count) {
    float[] values = new float[count];
    for (int i = 0; i < count; i++) {
      values[i] = random.nextInt(-5, 6);
    }
    return values;
  }
}
