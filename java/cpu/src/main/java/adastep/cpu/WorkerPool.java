package adastep.cpu;

import adastep.AdastepException;
import adastep.BadInputException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Runs the parts of a task on the calling thread and on worker threads. A network evaluation is
 * hundreds of tasks of a few microseconds each, so the pool does not allocate, and workers spin
 * before they park. It serves one caller at a time; concurrent callers run their tasks serially,
 * which avoids oversubscription.
 */
final class WorkerPool implements AutoCloseable {
  static final int MAX_THREAD_COUNT = 4096;

  /** The spin duration before parking. It exceeds the interval between two layers. */
  private static final long SPIN_NANOS = 100_000;

  interface ParallelTask {
    /**
     * Runs the part at {@code partIndex}. {@code workerIndex} is unique per thread and less than
     * the thread count.
     */
    void runPart(int partIndex, int workerIndex);
  }

  private final int threadCount;
  private final List<Thread> workers = new ArrayList<>();
  private final AtomicReference<@Nullable Thread> callerThread = new AtomicReference<>();
  private final AtomicInteger unclaimedPartCount = new AtomicInteger();
  private final AtomicInteger unfinishedPartCount = new AtomicInteger();
  private final AtomicInteger parkedWorkerCount = new AtomicInteger();
  private volatile @Nullable Throwable failure;
  private volatile boolean closed;

  // Published by the write to unclaimedPartCount, and constant until every part has finished.
  private ParallelTask task = (_, _) -> {};
  private int partCount;

  WorkerPool(int threadCount) {
    if (threadCount < 1 || threadCount > MAX_THREAD_COUNT) {
      throw new BadInputException(
          "threads must be in [1, " + MAX_THREAD_COUNT + "]; got " + threadCount);
    }
    this.threadCount = threadCount;
  }

  /** Returns the number of threads that run a task, including the caller. */
  int getThreadCount() {
    return threadCount;
  }

  /** Runs parts 0 to {@code partCount - 1} of {@code task}, and returns when all have finished. */
  void runTask(ParallelTask task, int partCount) {
    if (threadCount == 1
        || partCount <= 1
        || !callerThread.compareAndSet(null, Thread.currentThread())) {
      runTaskSerially(task, partCount);
      return;
    }
    try {
      startWorkers(Math.min(threadCount, partCount) - 1);
      this.task = task;
      this.partCount = partCount;
      failure = null;
      unfinishedPartCount.set(partCount);
      unclaimedPartCount.set(partCount);
      for (int i = 0;
          i < Math.min(workers.size(), partCount - 1) && parkedWorkerCount.get() > 0;
          i++) {
        LockSupport.unpark(workers.get(i));
      }
      runUnclaimedParts(0);
      awaitWorkers();
      rethrowFailure(failure);
    } finally {
      callerThread.set(null);
    }
  }

  static void runTaskSerially(ParallelTask task, int partCount) {
    for (int partIndex = 0; partIndex < partCount; partIndex++) {
      task.runPart(partIndex, 0);
    }
  }

  /** Stops and joins the workers. No task may be running. */
  @Override
  public synchronized void close() {
    closed = true;
    boolean interrupted = false;
    for (Thread worker : workers) {
      LockSupport.unpark(worker);
      while (worker.isAlive()) {
        try {
          worker.join();
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /**
   * Starts threads until {@code workerCount} exist. Startup is lazy, because short commands often
   * need no workers.
   */
  private synchronized void startWorkers(int workerCount) {
    while (workers.size() < workerCount && !closed) {
      int workerIndex = workers.size() + 1;
      workers.add(
          Thread.ofPlatform()
              .name("adastep-cpu-" + workerIndex)
              .daemon()
              .start(() -> runWorkerLoop(workerIndex)));
    }
  }

  private void runWorkerLoop(int workerIndex) {
    long idleStartNanos = System.nanoTime();
    while (!closed) {
      if (unclaimedPartCount.get() > 0) {
        runUnclaimedParts(workerIndex);
        idleStartNanos = System.nanoTime();
      } else if (System.nanoTime() - idleStartNanos < SPIN_NANOS) {
        Thread.onSpinWait();
      } else {
        parkedWorkerCount.incrementAndGet();
        if (unclaimedPartCount.get() <= 0 && !Thread.interrupted()) {
          LockSupport.park(this);
        }
        parkedWorkerCount.decrementAndGet();
        idleStartNanos = System.nanoTime();
      }
    }
  }

  private void runUnclaimedParts(int workerIndex) {
    for (int remainingCount = unclaimedPartCount.get();
        remainingCount > 0;
        remainingCount = unclaimedPartCount.get()) {
      if (!unclaimedPartCount.compareAndSet(remainingCount, remainingCount - 1)) {
        continue;
      }
      try {
        if (failure == null) {
          task.runPart(partCount - remainingCount, workerIndex);
        }
      } catch (RuntimeException | Error e) {
        failure = e;
      }
      if (unfinishedPartCount.decrementAndGet() == 0 && workerIndex != 0) {
        LockSupport.unpark(callerThread.get());
      }
    }
  }

  /** Ignores interrupts, because the workers are still writing to the caller's memory. */
  private void awaitWorkers() {
    long startNanos = System.nanoTime();
    while (unfinishedPartCount.get() > 0) {
      if (System.nanoTime() - startNanos < SPIN_NANOS) {
        Thread.onSpinWait();
      } else {
        LockSupport.park(this);
      }
    }
  }

  private static void rethrowFailure(@Nullable Throwable throwable) {
    if (throwable instanceof RuntimeException exception) {
      throw exception;
    }
    if (throwable != null) {
      throw new AdastepException("CPU worker thread failed: " + throwable, throwable);
    }
  }
}
