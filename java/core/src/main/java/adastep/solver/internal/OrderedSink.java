package adastep.solver.internal;

import adastep.Progress;
import adastep.data.ImageSink;
import adastep.io.OrderedExecutor;
import java.lang.reflect.UndeclaredThrowableException;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import org.jspecify.annotations.Nullable;

/**
 * Runs the device threads of one call, passes their batches to {@code sink} in index order, and
 * cancels all threads when one fails.
 */
public final class OrderedSink implements ImageSink {
  private final ImageSink sink;
  private final Progress progress;
  private final long totalCallCount;

  /**
   * Guards {@code callCount}. It is separate from this object's monitor, so that a slow sink does
   * not block other devices' launches.
   */
  private final Object progressLock = new Object();

  private long nextIndex;
  private long callCount;
  private volatile @Nullable Throwable failure;

  public OrderedSink(ImageSink sink, long firstIndex, Progress progress, long totalCallCount) {
    this.sink = sink;
    this.nextIndex = firstIndex;
    this.progress = progress;
    this.totalCallCount = totalCallCount;
  }

  /**
   * Runs the first task on the calling thread and each other task on a new thread. Rethrows the
   * first failure.
   */
  public void runTasks(List<Runnable> tasks) {
    List<Thread> threads = new ArrayList<>();
    runTask(() -> {
      for (Runnable task : tasks.subList(1, tasks.size())) {
        Thread thread = new Thread(() -> runTask(task), "adastep-device");
        thread.start();
        threads.add(thread);
      }
      tasks.getFirst().run();
    });
    OrderedExecutor.joinThreads(threads, () -> recordFailure(createCancellation()));
    Throwable firstFailure = failure;
    if (firstFailure instanceof Error error) {
      throw error;
    } else if (firstFailure instanceof RuntimeException exception) {
      throw exception;
    } else if (firstFailure != null) {
      throw new UndeclaredThrowableException(firstFailure, firstFailure.toString());
    }
  }

  @Override
  public synchronized void accept(long firstIndex, int sampleCount, FloatBuffer samples) {
    try {
      while (nextIndex != firstIndex && failure == null) {
        wait();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw createCancellation();
    }
    throwIfCancelled();
    sink.accept(firstIndex, sampleCount, samples);
    nextIndex += sampleCount;
    notifyAll();
  }

  public void addCalls(long addedCallCount) {
    throwIfCancelled();
    synchronized (progressLock) {
      callCount += addedCallCount;
      progress.reportProgress("Sampling", callCount, totalCallCount);
    }
  }

  private void runTask(Runnable task) {
    try {
      task.run();
    } catch (Throwable e) {
      // A sink in Kotlin or Scala may throw a checked exception.
      recordFailure(e);
    }
  }

  private synchronized void recordFailure(Throwable cause) {
    if (failure == null) {
      failure = cause;
    }
    notifyAll();
  }

  private void throwIfCancelled() {
    if (failure != null) {
      throw createCancellation();
    }
  }

  private static CancellationException createCancellation() {
    return new CancellationException("sampling was cancelled");
  }
}
