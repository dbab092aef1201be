package adastep.io;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Runs tasks in parallel, and delivers their results and failures to the submitting thread in
 * submission order. Threads start with the first task, and have terminated when {@link #close}
 * returns.
 */
public final class OrderedExecutor<T> implements AutoCloseable {
  private static final int THREAD_COUNT = Math.min(16, Runtime.getRuntime().availableProcessors());

  private final String threadName;
  private final Consumer<T> resultConsumer;
  private final Queue<CompletableFuture<T>> pendingTasks = new ArrayDeque<>();
  private final List<Thread> threads = new ArrayList<>();
  private @Nullable ExecutorService pool;

  public OrderedExecutor(String threadName, Consumer<T> resultConsumer) {
    this.threadName = threadName;
    this.resultConsumer = resultConsumer;
  }

  public void submit(Supplier<T> task) {
    if (pool == null) {
      pool = Executors.newFixedThreadPool(THREAD_COUNT, this::newThread);
    }
    pendingTasks.add(CompletableFuture.supplyAsync(task, pool));
  }

  /**
   * Delivers completed results, and blocks until at most {@code maxPendingCount} tasks are pending.
   */
  public void drainResults(int maxPendingCount) {
    while (pendingTasks.size() > maxPendingCount
        || (!pendingTasks.isEmpty() && pendingTasks.element().isDone())) {
      try {
        resultConsumer.accept(pendingTasks.remove().join());
      } catch (CompletionException e) {
        throw e.getCause() instanceof RuntimeException failure ? failure : e;
      }
    }
  }

  /** Cancels the tasks that have not started, and waits for the running ones. */
  @Override
  public void close() {
    pendingTasks.forEach(task -> task.cancel(false));
    pendingTasks.clear();
    if (pool != null) {
      pool.shutdown();
      pool = null;
    }
    // ExecutorService.close may return before the threads exit, and can interrupt running tasks.
    joinThreads(threads, () -> {});
    threads.clear();
  }

  /**
   * Waits until all {@code threads} have ended. Each interrupt runs {@code onInterrupt}, and the
   * interrupt status is restored on return.
   */
  public static void joinThreads(List<Thread> threads, Runnable onInterrupt) {
    boolean interrupted = false;
    for (Thread thread : threads) {
      while (thread.isAlive()) {
        try {
          thread.join();
        } catch (InterruptedException _) {
          interrupted = true;
          onInterrupt.run();
        }
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private Thread newThread(Runnable task) {
    Thread thread = Thread.ofPlatform().name(threadName).daemon().unstarted(task);
    threads.add(thread);
    return thread;
  }
}
