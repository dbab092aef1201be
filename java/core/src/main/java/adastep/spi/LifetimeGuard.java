package adastep.spi;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/**
 * Prevents the resources of a launch from being freed until the guard is closed. Each thread reuses
 * one instance, so that a launch does not allocate.
 */
public final class LifetimeGuard implements AutoCloseable {
  private static final ThreadLocal<LifetimeGuard> THREAD_GUARD =
      ThreadLocal.withInitial(LifetimeGuard::new);

  private final ArrayDeque<Lifetime> enteredLifetimes = new ArrayDeque<>();

  private LifetimeGuard() {}

  /** Returns the current thread's guard. Guards must not be nested. */
  public static LifetimeGuard beginScope() {
    return THREAD_GUARD.get();
  }

  /** Enters {@code lifetime} until this guard is closed. */
  public void enterLifetime(Lifetime lifetime) {
    lifetime.beginUse();
    enteredLifetimes.push(lifetime);
  }

  /** Validates {@code buffer} with {@link #checkBuffer} and adds its lifetime. Ignores null. */
  public void acquireBuffer(
      Backend backend, String bufferName, @Nullable Buffer buffer, long minSize) {
    if (buffer != null) {
      checkBuffer(backend, bufferName, buffer, minSize);
      enterLifetime(buffer.getLifetime());
    }
  }

  /**
   * Throws unless {@code buffer} belongs to {@code backend} and has {@code minSize} floats or more.
   */
  public static void checkBuffer(Backend backend, String bufferName, Buffer buffer, long minSize) {
    if (!buffer.getBackend().equals(backend)) {
      throw new BadInputException(
          "the %s buffer must belong to this device (%s); got a buffer of another device (%s)"
              .formatted(bufferName, backend.getName(), buffer.getBackend().getName()));
    }
    if (buffer.size() < minSize) {
      throw new BadInputException(
          "the %s buffer must have at least %s floats; got %s"
              .formatted(bufferName, minSize, buffer.size()));
    }
  }

  @Override
  public void close() {
    while (!enteredLifetimes.isEmpty()) {
      enteredLifetimes.pop().endUse();
    }
  }
}
