package adastep.spark;

import adastep.AdastepException;
import adastep.BadInputException;
import adastep.api.Model;
import adastep.backend.DeviceFullException;
import adastep.checkpoint.Checkpoint;
import java.lang.System.Logger.Level;
import java.util.Collections;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/**
 * The driver's view of the executors that have loaded a model.
 *
 * @param requestedBatchSize the batch size that the user set, or null
 * @param suggestedBatchSize the minimum of the executors' suggested batch sizes
 * @param deviceDescriptions a description of each distinct device type and precision
 */
record ExecutorSummary(
    JavaSparkContext context,
    BroadcastModel model,
    @Nullable Integer requestedBatchSize,
    int suggestedBatchSize,
    List<String> deviceDescriptions) {

  /**
   * Broadcasts {@code checkpoint}, and runs one task per core that loads it and reports its device.
   */
  static ExecutorSummary probeExecutors(
      SparkSession session,
      Checkpoint checkpoint,
      String fingerprint,
      BroadcastModel.Settings settings,
      @Nullable Integer requestedBatchSize) {
    JavaSparkContext context = JavaSparkContext.fromSparkContext(session.sparkContext());
    BroadcastModel model = BroadcastModel.of(context, checkpoint, fingerprint, settings);
    List<String[]> reports =
        runJob(() ->
            createTasks(context, context.defaultParallelism())
                .map(_ -> describeExecutor(model))
                .collect());
    int suggestedBatchSize =
        reports.stream().mapToInt(report -> Integer.parseInt(report[0])).min().orElseThrow();
    List<String> deviceDescriptions =
        reports.stream().map(report -> report[1]).distinct().sorted().toList();
    if (deviceDescriptions.size() > 1) {
      System.getLogger(ExecutorSummary.class.getName())
          .log(
              Level.WARNING,
              "executors have different devices, so their images may differ by rounding: {0}",
              deviceDescriptions);
    }
    return new ExecutorSummary(
        context, model, requestedBatchSize, suggestedBatchSize, deviceDescriptions);
  }

  /**
   * Returns the batch size for all tasks of a job. Throws if {@code requestedBatchSize} does not
   * fit.
   */
  int selectBatchSize(long imageCount, BatchSizeProbe probe) {
    if (requestedBatchSize == null) {
      return findAutomaticBatchSize(imageCount, probe);
    }
    int batchSize = (int) Math.min(requestedBatchSize, imageCount);
    int maxBatchSize = findMaxBatchSize(batchSize, probe);
    if (maxBatchSize < batchSize) {
      throw new DeviceFullException(
          "a batch of %s exceeds an executor's free device memory: a batch of %s would fit"
              .formatted(batchSize, maxBatchSize),
          maxBatchSize);
    }
    return batchSize;
  }

  int findAutomaticBatchSize(long imageCount, BatchSizeProbe probe) {
    return findMaxBatchSize((int) Math.min(suggestedBatchSize, imageCount), probe);
  }

  /** Returns an RDD of the indices in [0, {@code taskCount}), one per partition. */
  JavaRDD<Integer> createTasks(int taskCount) {
    return createTasks(context, taskCount);
  }

  int getCoreCount() {
    return context.defaultParallelism();
  }

  /** Runs {@code job}, and unwraps a task's failure from Spark's nested exceptions. */
  static <T> T runJob(Supplier<T> job) {
    try {
      return job.get();
    } catch (Exception e) {
      // Scala throws checked exceptions without declaring them.
      BadInputException badInputException =
          ExceptionUtils.throwableOfType(e, BadInputException.class);
      if (badInputException != null) {
        throw new BadInputException(String.valueOf(badInputException.getMessage()), e);
      }
      throw new AdastepException(
          "the Spark job failed: " + ExceptionUtils.getRootCauseMessage(e), e);
    }
  }

  private int findMaxBatchSize(int upperBound, BatchSizeProbe probe) {
    BroadcastModel broadcastModel = model;
    String requestedDevice = model.settings().device();
    JavaRDD<Integer> batchSizes =
        createTasks(getCoreCount())
            .map(_ ->
                probe.findBatchSize(
                    broadcastModel.acquireForCurrentTask(),
                    upperBound,
                    TaskResources.countTasksOnGpu(TaskContext.get(), requestedDevice)));
    return Collections.min(runJob(batchSizes::collect));
  }

  private static JavaRDD<Integer> createTasks(JavaSparkContext context, int taskCount) {
    return context.parallelize(IntStream.range(0, taskCount).boxed().toList(), taskCount);
  }

  // Returns an array, because task results use the configured serializer and Kryo rejects records.
  private static String[] describeExecutor(BroadcastModel broadcastModel) {
    Model model = broadcastModel.acquireForCurrentTask();
    return new String[] {
      Integer.toString(model.suggestBatchSize()),
      model.backend().getDescription() + ", in " + model.getPrecision()
    };
  }
}
