package adastep.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class WorkerPoolTest {
  @Test
  void runsEachPartOnce() {
    try (WorkerPool workerPool = new WorkerPool(4)) {
      for (int iteration = 0; iteration < 5000; iteration++) {
        int[] runCounts = new int[1 + iteration % 9];
        workerPool.runTask((partIndex, _) -> runCounts[partIndex]++, runCounts.length);
        assertThat(runCounts).containsOnly(1);
      }
    }
  }

  @Test
  void unparksWorkersAndStopsThemOnClose() {
    Set<Thread> threads = ConcurrentHashMap.newKeySet();
    try (WorkerPool workerPool = new WorkerPool(3)) {
      Phaser barrier = new Phaser(3);
      for (int iteration = 0; iteration < 20; iteration++) {
        workerPool.runTask(
            (_, _) -> {
              threads.add(Thread.currentThread());
              barrier.arriveAndAwaitAdvance();
            },
            3);
        LockSupport.parkNanos(iteration * 50_000L);
      }
    }
    threads.remove(Thread.currentThread());
    assertThat(threads).hasSize(2).noneMatch(Thread::isAlive);
  }

  @Test
  void propagatesFailureAndRemainsUsable() {
    try (WorkerPool workerPool = new WorkerPool(2)) {
      RuntimeException failure = new IllegalStateException();
      WorkerPool.ParallelTask failingTask =
          (_, _) -> {
            throw failure;
          };
      assertThatThrownBy(() -> workerPool.runTask(failingTask, 4)).isSameAs(failure);
      int[] runCounts = new int[4];
      workerPool.runTask((partIndex, _) -> runCounts[partIndex]++, runCounts.length);
      assertThat(runCounts).containsOnly(1);
    }
  }
}
