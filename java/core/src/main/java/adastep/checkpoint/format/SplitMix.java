package adastep.checkpoint.format;

import java.util.stream.LongStream;

/** SplitMix64 (Steele, Lea and Flood), with random access to its output sequence. */
final class SplitMix {
  /** The maximum count of {@link #computeTopBits}. */
  static final int BLOCK_SIZE = 1024;

  private static final long INCREMENT = 0x9e3779b97f4a7c15L;
  private static final long[] STATE_OFFSETS =
      LongStream.rangeClosed(1, BLOCK_SIZE).map(i -> i * INCREMENT).toArray();

  private SplitMix() {}

  /**
   * Returns the output at the zero-based {@code index} of the generator initialized with {@code
   * seed}.
   */
  static long computeOutput(long seed, long index) {
    return mixState(seed + (index + 1) * INCREMENT);
  }

  /**
   * Stores the top 24 bits, as a signed value, of {@code count} outputs from {@code firstIndex}.
   */
  static void computeTopBits(long seed, long firstIndex, int[] target, int count) {
    long state = seed + firstIndex * INCREMENT;
    for (int i = 0; i < count; i++) {
      target[i] = (int) (mixState(state + STATE_OFFSETS[i]) >> 40);
    }
  }

  private static long mixState(long z) {
    z = (z ^ (z >>> 30)) * 0xbf58476d1ce4e5b9L;
    z = (z ^ (z >>> 27)) * 0x94d049bb133111ebL;
    return z ^ (z >>> 31);
  }
}
