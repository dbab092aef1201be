package adastep.solver;

import java.time.Duration;
import java.util.concurrent.CancellationException;

/**
 * Thrown when a call exceeds {@link Sampler#setTimeout}. {@link Sampler#cancel} never causes it.
 */
public final class SamplingTimeoutException extends CancellationException {
  /**
   * Creates the exception.
   *
   * @param timeout the limit that was exceeded
   */
  public SamplingTimeoutException(Duration timeout) {
    super("sampling exceeded its timeout of " + timeout.toMillis() + " ms");
  }
}
