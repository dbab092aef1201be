package adastep.cuda;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.Function;

/** Native resources that are released together, in reverse order of acquisition. */
final class ResourceStack implements AutoCloseable {
  private final Deque<Runnable> releaseActions = new ArrayDeque<>();

  /**
   * Returns the result of {@code factory}, which owns the new stack. Closes the stack if {@code
   * factory} throws.
   */
  static <T> T buildOrRelease(Function<ResourceStack, T> factory) {
    ResourceStack cleanup = new ResourceStack();
    try {
      return factory.apply(cleanup);
    } catch (RuntimeException | Error e) {
      cleanup.close();
      throw e;
    }
  }

  void addReleaseAction(Runnable releaseAction) {
    releaseActions.push(releaseAction);
  }

  @Override
  public void close() {
    while (!releaseActions.isEmpty()) {
      releaseActions.pop().run();
    }
  }
}
