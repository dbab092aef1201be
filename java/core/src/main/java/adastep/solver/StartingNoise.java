package adastep.solver;

import java.nio.FloatBuffer;

/** Supplies standard normal initial noise that replaces the noise generated from the seed. */
@FunctionalInterface
public interface StartingNoise {
  /**
   * Writes the noise of consecutive samples. A {@link Sampler} calls this in index order, and a
   * {@link SamplerGroup} concurrently from all of its threads.
   *
   * @param firstIndex the index of the first sample
   * @param sampleCount the number of samples
   * @param target the buffer to fill, with space for exactly {@code sampleCount} samples
   */
  void readNoise(long firstIndex, int sampleCount, FloatBuffer target);
}
