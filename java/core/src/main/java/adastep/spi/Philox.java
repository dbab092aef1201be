package adastep.spi;

import adastep.backend.Purpose;

/**
 * A counter-based generator of normal noise: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011)
 * followed by Box-Muller. {@code adastep.h} specifies the counter layout. It is not thread-safe.
 */
public final class Philox {
  private static final long MULTIPLIER_0 = 0xD2511F53L;
  private static final long MULTIPLIER_1 = 0xCD9E8D57L;
  private static final int WEYL_0 = 0x9E3779B9;
  private static final int WEYL_1 = 0xBB67AE85;

  private final int[] words = new int[4];
  private final double[] normals = new double[4];

  /** Overwrites the four words of {@code counter} with their random output. */
  public static void encryptCounter(long key, int[] counter) {
    int key0 = (int) key;
    int key1 = (int) (key >>> 32);
    for (int round = 0; round < 10; round++) {
      long product0 = MULTIPLIER_0 * Integer.toUnsignedLong(counter[0]);
      long product1 = MULTIPLIER_1 * Integer.toUnsignedLong(counter[2]);
      counter[0] = (int) (product1 >>> 32) ^ counter[1] ^ key0;
      counter[1] = (int) product1;
      counter[2] = (int) (product0 >>> 32) ^ counter[3] ^ key1;
      counter[3] = (int) product0;
      key0 += WEYL_0;
      key1 += WEYL_1;
    }
  }

  /**
   * Returns the four elements from {@code 4 * groupIndex}, in an array that the next call
   * overwrites.
   */
  public double[] generateNormals(
      long seed, Purpose purpose, long sampleIndex, int step, long groupIndex) {
    words[0] = (int) groupIndex;
    words[1] = purpose.ordinal() << 24 | step;
    words[2] = (int) sampleIndex;
    words[3] = (int) (sampleIndex >>> 32);
    encryptCounter(seed, words);
    for (int i = 0; i < 4; i += 2) {
      // Rounded to float as in the native kernels, because the radius is sensitive to it near 1.
      float uniform = (float) (words[i] >>> 1) * 0x1p-31f + 0x1p-32f;
      double radius = Math.sqrt(-2 * Math.log(uniform));
      double angle = Math.PI * 0x1p-31 * words[i + 1];
      normals[i] = radius * Math.cos(angle);
      normals[i + 1] = radius * Math.sin(angle);
    }
    return normals;
  }
}
