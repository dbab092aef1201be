package adastep.solver.internal;

import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.solver.SamplingTimeoutException;
import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/** Allows one sampler call at a time, and implements its cancellation and timeout. */
public final class CallGuard {
  private static final long NO_TIMEOUT = Long.MAX_VALUE;

  private final Lifetime lifetime;
  private final Backend backend;
  private final AtomicBoolean inUse = new AtomicBoolean();

  private volatile boolean cancelled;
  private volatile long timeoutNanos = NO_TIMEOUT;
  private long startTimeNanos;

  public CallGuard(Lifetime lifetime, Backend backend) {
    this.lifetime = lifetime;
    this.backend = backend;
  }

  public void beginCall() {
    lifetime.beginUse();
    if (!inUse.compareAndSet(false, true)) {
      lifetime.endUse();
      throw new IllegalStateException(
          "the sampler is already sampling: use one sampler per thread");
    }
    cancelled = false;
    startTimeNanos = System.nanoTime();
  }

  public void endCall() {
    inUse.set(false);
    lifetime.endUse();
  }

  public void cancelCall() {
    cancelled = true;
  }

  public void setTimeout(@Nullable Duration timeout) {
    timeoutNanos = timeout == null ? NO_TIMEOUT : TimeUnit.NANOSECONDS.convert(timeout);
  }

  public boolean hasTimeout() {
    return timeoutNanos != NO_TIMEOUT;
  }

  /**
   * Must be called before each launch and after each readback: GPU launches are asynchronous, so
   * most of a call's time is spent waiting for the readback.
   */
  public void throwIfCancelled() {
    if (lifetime.isClosed()) {
      throw new IllegalStateException("the sampler is closed");
    }
    if (cancelled || Thread.currentThread().isInterrupted()) {
      throw new CancellationException("sampling was cancelled");
    }
  }

  public void throwIfTimedOut() {
    if (hasTimeout()) {
      // GPU launches are asynchronous, so synchronize before reading the clock.
      backend.synchronize();
      if (System.nanoTime() - startTimeNanos > timeoutNanos) {
        throw new SamplingTimeoutException(Duration.ofNanos(timeoutNanos));
      }
    }
  }
}
