package adastep.pipeline.latent;

import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Comparator;
import java.util.stream.IntStream;

/**
 * An exact nearest-neighbor search over a {@code VQModel}'s codes. They are sorted by their first
 * channel, so a search ends when that channel alone exceeds the best distance. One thread uses it
 * at a time.
 */
final class Codebook {
  private final int channelCount;
  private final float[] codes;

  /** The index of each code, in ascending order of {@code sortedKeys}. */
  private final int[] sortedIndices;

  private final float[] sortedKeys;
  private final float[] currentPixel;

  /** Takes {@code codes} as {@code [codes, channelCount]}. */
  Codebook(float[] codes, int channelCount) {
    this.codes = codes;
    this.channelCount = channelCount;
    sortedIndices =
        IntStream.range(0, codes.length / channelCount)
            .boxed()
            .sorted(Comparator.comparingDouble(index -> codes[index * channelCount]))
            .mapToInt(Integer::intValue)
            .toArray();
    currentPixel = new float[channelCount];
    sortedKeys = new float[sortedIndices.length];
    for (int i = 0; i < sortedKeys.length; i++) {
      sortedKeys[i] = codes[sortedIndices[i] * channelCount];
    }
  }

  /**
   * Replaces each pixel of {@code latents} by its nearest code, and leaves non-finite pixels.
   *
   * @param latents whole samples from index 0 to the limit, each {@code [channels, pixelCount]}
   */
  void quantizeLatents(FloatBuffer latents, int pixelCount) {
    for (int start = 0; start < latents.limit(); start += channelCount * pixelCount) {
      for (int offset = start; offset < start + pixelCount; offset++) {
        for (int channel = 0; channel < channelCount; channel++) {
          currentPixel[channel] = latents.get(offset + channel * pixelCount);
        }
        int codeIndex = findNearestCode(currentPixel);
        for (int channel = 0; codeIndex >= 0 && channel < channelCount; channel++) {
          latents.put(offset + channel * pixelCount, codes[codeIndex * channelCount + channel]);
        }
      }
    }
  }

  /** Returns the index of the nearest code, the lowest on a tie, or -1 if no distance is finite. */
  int findNearestCode(float[] pixel) {
    int searchResult = Arrays.binarySearch(sortedKeys, pixel[0]);
    int upper = searchResult < 0 ? -searchResult - 1 : searchResult;
    int lower = upper - 1;
    int bestIndex = -1;
    double bestDistance = Double.POSITIVE_INFINITY;
    while (lower >= 0 || upper < sortedKeys.length) {
      boolean takesLower =
          upper == sortedKeys.length
              || (lower >= 0
                  && (double) pixel[0] - sortedKeys[lower] < (double) sortedKeys[upper] - pixel[0]);
      int rank = takesLower ? lower-- : upper++;
      double keyDifference = (double) pixel[0] - sortedKeys[rank];
      if (!(keyDifference * keyDifference <= bestDistance)) {
        break;
      }
      int index = sortedIndices[rank];
      double distance = 0;
      for (int channel = 0; channel < channelCount; channel++) {
        double difference = (double) pixel[channel] - codes[index * channelCount + channel];
        distance += difference * difference;
      }
      if (distance < bestDistance || (distance == bestDistance && index < bestIndex)) {
        bestDistance = distance;
        bestIndex = index;
      }
    }
    return bestIndex;
  }
}
