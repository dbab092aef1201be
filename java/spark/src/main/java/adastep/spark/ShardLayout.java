package adastep.spark;

import adastep.BadInputException;
import adastep.job.PngDirectoryJob;
import java.io.Serializable;

/**
 * Splits {@code imageCount} images from {@code firstIndex} into shards of {@code shardSize} images,
 * one per task.
 */
record ShardLayout(long firstIndex, long imageCount, long shardSize) implements Serializable {
  /** Bounds the driver's memory, which grows with the task count. */
  static final int MAX_SHARD_COUNT = 1 << 20;

  /** Several tasks per core reduce the idle time at the end of a job. */
  static final int TASKS_PER_CORE = 8;

  /**
   * Bounds the work lost to a task failure. It also bounds file size, because GPU batch sizes
   * decrease with image size.
   */
  private static final int MAX_DEFAULT_BATCHES_PER_SHARD = 128;

  /**
   * Returns a layout whose shard size is a multiple of {@code batchSize}, targeting {@link
   * #TASKS_PER_CORE} shards for each of {@code coreCount} cores.
   */
  static ShardLayout createDefault(long firstIndex, long imageCount, int batchSize, int coreCount) {
    long batchCount = Math.ceilDiv(imageCount, batchSize);
    long batchesPerShard =
        Math.min(
            MAX_DEFAULT_BATCHES_PER_SHARD,
            Math.ceilDiv(batchCount, (long) TASKS_PER_CORE * coreCount));
    return new ShardLayout(
        firstIndex,
        imageCount,
        batchSize * Math.max(batchesPerShard, Math.ceilDiv(batchCount, MAX_SHARD_COUNT)));
  }

  static void checkRange(long firstIndex, long imageCount) {
    if (imageCount < 1 || firstIndex < 0 || firstIndex > PngDirectoryJob.MAX_IMAGES - imageCount) {
      throw new BadInputException(
          "count must be at least 1 and first must be in [0, 10^18 - count]; got count=%s, first=%s"
              .formatted(imageCount, firstIndex));
    }
  }

  static void checkShardCount(long imageCount, long shardSize) {
    if (Math.ceilDiv(imageCount, shardSize) > MAX_SHARD_COUNT) {
      throw new BadInputException(
          "count=%s with shard size %s exceeds the limit of %s shards: increase the shard size"
              .formatted(imageCount, shardSize, MAX_SHARD_COUNT));
    }
  }

  int countShards() {
    return (int) Math.ceilDiv(imageCount, shardSize);
  }

  long getStartIndex(int shardIndex) {
    return firstIndex + shardIndex * shardSize;
  }

  long getEndIndex(int shardIndex) {
    return getStartIndex(shardIndex) + Math.min(shardSize, imageCount - shardIndex * shardSize);
  }
}
