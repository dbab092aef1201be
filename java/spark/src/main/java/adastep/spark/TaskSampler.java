package adastep.spark;

import adastep.api.Model;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import java.util.Arrays;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;

/**
 * Samples images for one task, with the batch boundaries of a single process that runs the whole
 * job. GPU results depend on batch composition, so a batch that spans two shards is sampled in full
 * by both tasks.
 */
final class TaskSampler implements AutoCloseable {
  private final Sampler sampler;
  private final long seed;
  private final long firstIndex;
  private final long imageCount;
  private final int batchSize;
  private final int elementsPerImage;
  private long cachedBatchStart = -1;
  private float[] cachedBatch = {};

  /** {@code firstIndex} and {@code imageCount} describe the whole job, not the task. */
  TaskSampler(
      Model model, Schedule schedule, long seed, long firstIndex, long imageCount, int batchSize) {
    this.seed = seed;
    this.firstIndex = firstIndex;
    this.imageCount = imageCount;
    this.batchSize = batchSize;
    this.elementsPerImage = model.spec().shape().elements();
    this.sampler = model.sampler(schedule, batchSize);
    TaskContext.get().addTaskCompletionListener((TaskCompletionListener) _ -> close());
  }

  /** Returns a probe that allocates a task's sampler for {@code scheduleJson}. */
  static BatchSizeProbe createProbe(String scheduleJson) {
    return (model, batchSize) ->
        model.sampler(ScheduleFile.fromJson(scheduleJson), batchSize)::close;
  }

  /**
   * Returns image {@code imageIndex}. Only one batch is cached, so call it with ascending indices.
   */
  float[] getImage(long imageIndex) {
    int indexInBatch = (int) ((imageIndex - firstIndex) % batchSize);
    if (cachedBatchStart != imageIndex - indexInBatch) {
      TaskContext.get().killTaskIfInterrupted();
      cachedBatchStart = imageIndex - indexInBatch;
      cachedBatch =
          sampler.sample(
              seed,
              cachedBatchStart,
              (int) Math.min(batchSize, firstIndex + imageCount - cachedBatchStart));
    }
    return Arrays.copyOfRange(
        cachedBatch, indexInBatch * elementsPerImage, (indexInBatch + 1) * elementsPerImage);
  }

  /** Frees the sampler. Also called on task completion. */
  @Override
  public void close() {
    sampler.close();
    cachedBatch = new float[0];
  }
}
