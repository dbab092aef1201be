package adastep.spi;

import adastep.backend.Backend;

/** The {@link Backend#findExtension extension} of a back end that does not use host memory. */
@FunctionalInterface
public interface DeviceMemory {
  long getFreeBytes();
}
