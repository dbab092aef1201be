package adastep.cuda;

import adastep.backend.DeviceFullException;

/** Thrown when an allocation exceeds a GPU's free memory. The device remains usable. */
public final class OutOfDeviceMemoryException extends DeviceFullException {
  OutOfDeviceMemoryException(String message, int suggestedBatchSize) {
    super(message, suggestedBatchSize);
  }

  OutOfDeviceMemoryException(String message) {
    this(message, 0);
  }

  /** For a driver or library error that does not report the requested size. */
  OutOfDeviceMemoryException() {
    this("out of GPU memory: check whether another process is using the device");
  }
}
