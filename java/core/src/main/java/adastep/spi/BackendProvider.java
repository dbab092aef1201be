package adastep.spi;

import adastep.BadInputException;
import adastep.backend.Backend;
import java.util.List;

/**
 * A provider of one device type, discovered by {@link java.util.ServiceLoader}. Instantiation loads
 * no native code.
 */
public interface BackendProvider {
  /** Returns the device type's identifier: {@code cpu} or {@code cuda}. */
  String getKind();

  /**
   * Opens the device with index {@code deviceOrdinal}.
   *
   * @param threadCount the maximum number of host threads per call
   * @throws BadInputException if the device is unavailable, with the cause and the remedy
   */
  Backend openBackend(int deviceOrdinal, int threadCount);

  /**
   * Returns diagnostic lines that list the detected devices and libraries, with installation
   * instructions for missing dependencies.
   */
  List<String> describeDevices();
}
