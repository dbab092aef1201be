package adastep.backend;

import adastep.BadInputException;
import adastep.Lifetime;
import java.util.Optional;

/** One open device. Any thread may use it, and closing it frees all of its buffers and networks. */
public interface Backend extends AutoCloseable {
  /** {@return the name that opens the device, such as {@code cpu} or {@code cuda:0}} */
  String getName();

  /** {@return a human-readable description of the hardware and its kernels} */
  String getDescription();

  /** {@return the lifetime that owns the device's resources} */
  Lifetime getLifetime();

  /**
   * Allocates device memory.
   *
   * @param size the number of floats
   * @return a buffer of undefined content
   */
  Buffer allocate(long size);

  /**
   * Wraps device memory that the caller owns.
   *
   * @param address the address of the first float
   * @param size the number of floats
   * @return a buffer whose {@code close} does not free the memory
   */
  Buffer wrap(long address, long size);

  /** {@return the sampling kernels} */
  Kernels kernels();

  /**
   * Looks up an optional capability, such as running networks.
   *
   * @param <T> the capability
   * @param type its interface
   * @return the device's implementation, or empty if {@code type} is unsupported
   */
  default <T> Optional<T> findExtension(Class<T> type) {
    return Optional.of(this).filter(type::isInstance).map(type::cast);
  }

  /** {@return the precision of networks for which none is specified} */
  Precision getDefaultPrecision();

  /**
   * Throws a {@link BadInputException} with installation instructions if the device cannot run
   * networks.
   */
  void requireNetworkSupport();

  /** Waits for all launched work. {@link Buffer#read} also synchronizes. */
  void synchronize();

  /**
   * Runs {@code task} and waits for its launches. A GPU measures with the device clock from the end
   * of earlier work, so the result includes idle time between launches.
   *
   * @param task launches on this device
   * @return the elapsed time in seconds
   */
  default double time(Runnable task) {
    long startNanos = System.nanoTime();
    task.run();
    return (System.nanoTime() - startNanos) * 1e-9;
  }

  /** {@return the meter of the device memory that Adastep has allocated} */
  MemoryMeter memory();

  @Override
  default void close() {
    getLifetime().close();
  }
}
