package adastep;

import java.util.LinkedHashSet;
import java.util.List;
import java.util.SequencedSet;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * A reference count that makes it safe to close a resource while other threads use it. Each use is
 * enclosed by {@link #beginUse} and {@link #endUse}, and also counts as a use of every ancestor.
 * Closing immediately rejects new uses of this lifetime and its descendants. Their cleanup is
 * deferred until the last use ends, so a use may access every resource that its ancestors own.
 * Beginning and ending a use neither block nor allocate.
 */
public final class Lifetime implements AutoCloseable {
  private static final int CLOSED_BIT = Integer.MIN_VALUE;

  private final String resourceName;
  private final @Nullable Lifetime parent;
  private final Runnable cleanupAction;
  private final SequencedSet<Lifetime> children = new LinkedHashSet<>();

  /** The number of active uses. {@link #close} sets the sign bit. */
  private final AtomicInteger useCountAndClosedBit = new AtomicInteger();

  private Lifetime(String resourceName, @Nullable Lifetime parent, Runnable cleanupAction) {
    this.resourceName = resourceName;
    this.parent = parent;
    this.cleanupAction = cleanupAction;
  }

  /**
   * {@return a lifetime without a parent}
   *
   * @param resourceName the resource's name in error messages
   * @param cleanupAction frees the resource
   */
  public static Lifetime createRoot(String resourceName, Runnable cleanupAction) {
    return new Lifetime(resourceName, null, cleanupAction);
  }

  /**
   * {@return a lifetime that is closed no later than this one}
   *
   * @param childName the resource's name in error messages
   * @param childCleanupAction frees the resource
   * @throws IllegalStateException if this lifetime is closed, after running {@code
   *     childCleanupAction}
   */
  public Lifetime createChild(String childName, Runnable childCleanupAction) {
    if (!tryBeginUse()) {
      childCleanupAction.run();
      throw createClosedException();
    }
    Lifetime child = new Lifetime(childName, this, childCleanupAction);
    synchronized (children) {
      children.add(child);
    }
    endUse();
    return child;
  }

  /**
   * Starts a use.
   *
   * @throws IllegalStateException if this lifetime is closed
   */
  public void beginUse() {
    if (!tryBeginUse()) {
      throw createClosedException();
    }
  }

  /** Ends a use, and runs the cleanup if it was the last use of a closed lifetime. */
  public void endUse() {
    try {
      if (useCountAndClosedBit.decrementAndGet() == CLOSED_BIT) {
        runCleanup();
      }
    } finally {
      if (parent != null) {
        parent.endUse();
      }
    }
  }

  /** {@return whether this lifetime or an ancestor is closed} */
  public boolean isClosed() {
    return useCountAndClosedBit.get() < 0 || (parent != null && parent.isClosed());
  }

  @Override
  public void close() {
    if (tryBeginUse()) {
      useCountAndClosedBit.getAndUpdate(currentValue -> currentValue | CLOSED_BIT);
      endUse();
    }
  }

  private boolean tryBeginUse() {
    if (parent != null && !parent.tryBeginUse()) {
      return false;
    }
    boolean hasBegun =
        useCountAndClosedBit.getAndUpdate(
                currentValue -> currentValue < 0 ? currentValue : currentValue + 1)
            >= 0;
    if (!hasBegun && parent != null) {
      parent.endUse();
    }
    return hasBegun;
  }

  /**
   * Runs the cleanup of the children in reverse order of creation, then of this lifetime. All use
   * counts are 0.
   */
  private void runCleanup() {
    List<Lifetime> childrenNewestFirst;
    synchronized (children) {
      childrenNewestFirst = List.copyOf(children.reversed());
    }
    childrenNewestFirst.forEach(Lifetime::runCleanup);
    if (parent != null) {
      synchronized (parent.children) {
        parent.children.remove(this);
      }
    }
    cleanupAction.run();
  }

  private IllegalStateException createClosedException() {
    return new IllegalStateException("the " + resourceName + " is closed");
  }
}
