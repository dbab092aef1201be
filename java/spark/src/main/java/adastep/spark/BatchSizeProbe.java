package adastep.spark;

import adastep.api.Model;
import adastep.backend.BatchSize;
import adastep.backend.DeviceFullException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;

/**
 * Finds a batch size that fits in device memory before a job starts. Tasks must not reduce it
 * later, because GPU results depend on the batch size.
 */
@FunctionalInterface
interface BatchSizeProbe extends Serializable {
  /** Allocates one task's memory for {@code batchSize}, and returns an action that frees it. */
  Runnable allocateTaskMemory(Model model, int batchSize);

  /**
   * Returns a batch size of at most {@code maxBatchSize} that fits {@code taskCount} concurrent
   * tasks.
   */
  default int findBatchSize(Model model, int maxBatchSize, int taskCount) {
    if (taskCount == 1) {
      return BatchSize.atMost(maxBatchSize, batchSize -> allocateForAllTasks(model, batchSize, 1));
    }
    // Each probe allocates for all tasks on the device, so probes must not run concurrently.
    synchronized (BatchSizeProbe.class) {
      return BatchSize.atMost(
          maxBatchSize, batchSize -> allocateForAllTasks(model, batchSize, taskCount));
    }
  }

  private int allocateForAllTasks(Model model, int batchSize, int taskCount) {
    List<Runnable> releaseActions = new ArrayList<>();
    try {
      while (releaseActions.size() < taskCount) {
        releaseActions.add(allocateTaskMemory(model, batchSize));
      }
      return batchSize;
    } catch (DeviceFullException e) {
      // e.suggestedBatchSize() is valid only for the first allocation, because each allocation
      // reduces the free memory.
      throw releaseActions.isEmpty()
          ? e
          : new DeviceFullException(
              "%s tasks share a GPU that has insufficient memory for them: increase spark.task.resource.gpu.amount or spark.task.cpus"
                  .formatted(taskCount),
              0);
    } finally {
      releaseActions.forEach(Runnable::run);
    }
  }
}
