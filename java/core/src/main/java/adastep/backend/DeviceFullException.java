package adastep.backend;

import adastep.BadInputException;

/** Thrown when an allocation exceeds a device's free memory. The device remains usable. */
public class DeviceFullException extends BadInputException {
  /** A smaller batch size that is expected to fit, or 0. */
  private final int suggestedBatchSize;

  /**
   * Creates an exception.
   *
   * @param message the detail message
   * @param suggestedBatchSize a smaller batch size that is expected to fit, or 0 if none is known
   */
  public DeviceFullException(String message, int suggestedBatchSize) {
    super(message);
    this.suggestedBatchSize = suggestedBatchSize;
  }

  /** {@return a smaller batch size that is expected to fit, or 0 if none is known} */
  public int getSuggestedBatchSize() {
    return suggestedBatchSize;
  }
}
