package adastep.backend;

import adastep.Lifetime;

/** A graph's weights on a device. It is immutable, so programs on several threads can share it. */
public interface Network extends AutoCloseable {
  /** {@return the lifetime that owns the network's programs} */
  Lifetime getLifetime();

  /** {@return a batch size that saturates the device and fits its memory} */
  int suggestBatchSize();

  /**
   * Allocates the memory to run the network.
   *
   * @param batchSize the maximum number of samples in one call
   * @return a program that closes with this network
   */
  Program program(int batchSize);

  @Override
  default void close() {
    getLifetime().close();
  }
}
