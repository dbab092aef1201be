package adastep.spark;

import adastep.Progress;
import adastep.data.SampleSource;
import adastep.model.ModelSpec;
import adastep.schedule.LossProfile;
import adastep.tune.internal.LossEvaluator;
import adastep.tune.internal.Teacher;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.broadcast.Broadcast;
import org.jspecify.annotations.Nullable;

/**
 * Measures one loss profile. Tasks return per-image errors, and the driver sums them in
 * single-process order, so the result is bit-identical. Tasks are submitted in bounded groups to
 * limit the driver's memory.
 */
final class SparkProfiler {
  /** The maximum float count of a task's input or result, unless a single batch exceeds it. */
  private static final int MAX_TASK_FLOAT_COUNT = 1 << 21;

  private final ExecutorSummary executors;
  private final ModelSpec spec;
  private final long imageCount;
  private final double[] timesteps;
  private final long seed;
  private final Progress progress;
  private final int batchSize;
  private final int imagesPerTask;
  private final double[] errorSums;
  private final List<ProfileTask> pendingTasks = new ArrayList<>();
  private int samplingBatchSize;
  private long submittedImageCount;
  private @Nullable FloatBuffer pendingImages;

  SparkProfiler(
      ExecutorSummary executors,
      ModelSpec spec,
      long imageCount,
      double[] timesteps,
      long seed,
      Progress progress) {
    this.executors = executors;
    this.spec = spec;
    this.imageCount = imageCount;
    this.timesteps = timesteps;
    this.seed = seed;
    this.progress = progress;
    this.errorSums = new double[timesteps.length];
    this.batchSize =
        executors.selectBatchSize(
            imageCount,
            (model, candidateSize) ->
                new LossEvaluator(model, timesteps, seed, candidateSize)::close);
    int maxBatchesPerTask =
        MAX_TASK_FLOAT_COUNT / Math.max(spec.shape().elements(), timesteps.length) / batchSize;
    long defaultShardSize =
        ShardLayout.createDefault(0, imageCount, batchSize, executors.getCoreCount()).shardSize();
    this.imagesPerTask =
        (int) Math.min(defaultShardSize, (long) batchSize * Math.max(1, maxBatchesPerTask));
  }

  /**
   * Measures the loss on {@code data}. {@code labels} has the class of each selected image, or is
   * empty.
   */
  LossProfile profileData(SampleSource data, int[] labels) {
    data.readRandomSubset(imageCount, seed, (_, sample) -> addSample(sample, labels));
    return createProfile();
  }

  LossProfile profileModelSamples() {
    samplingBatchSize =
        executors.findAutomaticBatchSize(
            imageCount,
            (model, candidateSize) ->
                model.sampler(Teacher.createSamplingSchedule(model), candidateSize)::close);
    while (submittedImageCount < imageCount) {
      submitTask(null, new int[0]);
    }
    return createProfile();
  }

  private void addSample(float[] sample, int[] labels) {
    int taskSize = getNextTaskSize();
    FloatBuffer buffer =
        pendingImages == null ? FloatBuffer.allocate(taskSize * sample.length) : pendingImages;
    pendingImages = buffer.put(sample).hasRemaining() ? buffer : null;
    if (pendingImages == null) {
      submitTask(
          executors.context().broadcast(buffer.array()),
          labels.length == 0
              ? labels
              : Arrays.copyOfRange(
                  labels, (int) submittedImageCount, (int) submittedImageCount + taskSize));
    }
  }

  private int getNextTaskSize() {
    return (int) Math.min(imagesPerTask, imageCount - submittedImageCount);
  }

  private void submitTask(@Nullable Broadcast<float[]> imageBroadcast, int[] labels) {
    int taskSize = getNextTaskSize();
    pendingTasks.add(new ProfileTask(submittedImageCount, taskSize, imageBroadcast, labels));
    submittedImageCount += taskSize;
    if (submittedImageCount == imageCount
        || pendingTasks.size() >= ShardLayout.TASKS_PER_CORE * executors.getCoreCount()) {
      runPendingTasks();
    }
  }

  private void runPendingTasks() {
    List<ProfileTask> tasks = List.copyOf(pendingTasks);
    pendingTasks.clear();
    var job =
        new ProfileTask.Job(
            executors.model(), imageCount, timesteps, seed, batchSize, samplingBatchSize);
    List<float[][]> results =
        ExecutorSummary.runJob(() ->
            executors
                .createTasks(tasks.size())
                .map(i -> tasks.get(i).computeErrors(job))
                .collect());
    for (float[][] errors : results) {
      for (int i = 0; i < errorSums.length; i++) {
        for (float error : errors[i]) {
          errorSums[i] += error;
        }
      }
    }
    tasks.forEach(ProfileTask::destroyBroadcast);
    progress.reportProgress(
        "Measuring the loss",
        submittedImageCount * errorSums.length,
        imageCount * errorSums.length);
  }

  private LossProfile createProfile() {
    return LossEvaluator.createProfile(spec.scale(), timesteps, errorSums, imageCount);
  }
}
