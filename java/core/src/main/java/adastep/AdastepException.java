package adastep;

/**
 * Thrown for a failure that invalid input did not cause, such as a device error or a non-finite
 * result.
 */
public class AdastepException extends RuntimeException {
  /**
   * Creates an exception without a cause.
   *
   * @param message the detail message
   */
  public AdastepException(String message) {
    super(message);
  }

  /**
   * Creates an exception with a cause.
   *
   * @param message the detail message
   * @param cause the underlying failure
   */
  public AdastepException(String message, Throwable cause) {
    super(message, cause);
  }
}
