package adastep;

/**
 * Thrown for invalid input. The message is self-contained: it names the value and the violated
 * constraint.
 */
public class BadInputException extends IllegalArgumentException {
  /**
   * Creates an exception without a cause.
   *
   * @param message the detail message
   */
  public BadInputException(String message) {
    super(message);
  }

  /**
   * Creates an exception with a cause.
   *
   * @param message the detail message
   * @param cause the underlying failure
   */
  public BadInputException(String message, Throwable cause) {
    super(message, cause);
  }
}
