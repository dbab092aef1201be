package adastep.backend;

import adastep.BadInputException;

/**
 * The seed and the index range of the samples that a kernel processes. It is mutable, so that a
 * sampling loop allocates nothing, and is not thread-safe.
 */
public final class Batch {
  /**
   * The maximum number of floats per sample: one 32-bit Philox counter word indexes groups of 4.
   */
  private static final long MAX_ELEMENTS_PER_SAMPLE = 1L << 34;

  private final long elementsPerSample;
  private final long outputElementsPerSample;
  private long seed;
  private long firstIndex;
  private int sampleCount = 1;

  /**
   * Creates a batch of one sample, with seed 0 and index 0.
   *
   * @param elementsPerSample the number of floats per sample
   */
  public Batch(long elementsPerSample) {
    this(elementsPerSample, false);
  }

  /**
   * Creates a batch of one sample, with seed 0 and index 0.
   *
   * @param elementsPerSample the number of floats per sample
   * @param hasLearnedVariance whether each sample's model output is followed by {@code
   *     elementsPerSample} variance values
   */
  public Batch(long elementsPerSample, boolean hasLearnedVariance) {
    if (elementsPerSample < 1 || elementsPerSample > MAX_ELEMENTS_PER_SAMPLE) {
      throw new BadInputException(
          "elementsPerSample must be in [1, 2^34]; got " + elementsPerSample);
    }
    this.elementsPerSample = elementsPerSample;
    this.outputElementsPerSample = hasLearnedVariance ? 2 * elementsPerSample : elementsPerSample;
  }

  /**
   * Sets the seed and the index range.
   *
   * @param seed the seed of the noise
   * @param firstIndex the index of the first sample, at least 0
   * @param sampleCount the number of samples, at least 1
   * @return this batch
   */
  public Batch moveTo(long seed, long firstIndex, int sampleCount) {
    long maxSampleCount = Long.MAX_VALUE / Float.BYTES / outputElementsPerSample;
    if (sampleCount < 1 || sampleCount > maxSampleCount) {
      throw new BadInputException(
          "sampleCount must be in [1, %s]; got %s"
              .formatted(Math.min(maxSampleCount, Integer.MAX_VALUE), sampleCount));
    }
    if (firstIndex < 0 || firstIndex > Long.MAX_VALUE - sampleCount) {
      throw new BadInputException(
          "firstIndex must be in [0, Long.MAX_VALUE - sampleCount]; got firstIndex=%s, sampleCount=%s"
              .formatted(firstIndex, sampleCount));
    }
    this.seed = seed;
    this.firstIndex = firstIndex;
    this.sampleCount = sampleCount;
    return this;
  }

  /** {@return the seed of the noise} */
  public long getSeed() {
    return seed;
  }

  /** {@return the index of the first sample} */
  public long getFirstIndex() {
    return firstIndex;
  }

  /** {@return the number of samples} */
  public int getSampleCount() {
    return sampleCount;
  }

  /** {@return the number of floats per sample} */
  public long getElementsPerSample() {
    return elementsPerSample;
  }

  /** {@return the number of floats of model output per sample} */
  public long getOutputElementsPerSample() {
    return outputElementsPerSample;
  }

  /** {@return the number of floats in all samples} */
  public long size() {
    return sampleCount * elementsPerSample;
  }

  /** {@return the number of floats of model output for all samples} */
  public long getOutputSize() {
    return sampleCount * outputElementsPerSample;
  }
}
