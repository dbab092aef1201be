package adastep.spark;

import adastep.api.Model;
import adastep.job.LabelSpec;
import adastep.solver.ScheduleFile;
import java.io.Serializable;
import java.nio.FloatBuffer;
import java.util.Iterator;
import java.util.function.LongToIntFunction;
import java.util.stream.LongStream;

/**
 * The parameters from which a task samples its shard. A retried task produces identical images.
 *
 * @param scheduleJson the schedule in the format of {@link ScheduleFile}
 */
record SampleJob(
    BroadcastModel broadcastModel,
    String scheduleJson,
    long seed,
    ShardLayout shardLayout,
    int batchSize)
    implements Serializable {

  /**
   * Returns an iterator that lazily samples the images of {@code shardIndex}, one batch at a time.
   */
  Iterator<SampleRecord> sampleShard(int shardIndex) {
    Model model = broadcastModel.acquireForCurrentTask();
    TaskSampler sampler =
        new TaskSampler(
            model,
            ScheduleFile.fromJson(scheduleJson),
            seed,
            shardLayout.firstIndex(),
            shardLayout.imageCount(),
            batchSize);
    int classCount = model.getClassCount();
    LongToIntFunction labelFunction =
        LabelSpec.parse(broadcastModel.settings().label(), classCount);
    return LongStream.range(
            shardLayout.getStartIndex(shardIndex), shardLayout.getEndIndex(shardIndex))
        .mapToObj(imageIndex -> {
          FloatBuffer values = FloatBuffer.wrap(sampler.getImage(imageIndex));
          // After coalesce, one task processes many shards, so each sampler is closed early.
          if (imageIndex + 1 == shardLayout.getEndIndex(shardIndex)) {
            sampler.close();
          }
          Integer label = classCount == 0 ? null : labelFunction.applyAsInt(imageIndex);
          return new SampleRecord(imageIndex, label, model.spec().shape(), values);
        })
        .iterator();
  }
}
