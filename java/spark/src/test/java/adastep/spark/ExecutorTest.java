package adastep.spark;

import static adastep.spark.LocalSpark.SESSION;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.api.Model;
import adastep.backend.Backend;
import adastep.backend.JavaBackend;
import adastep.io.AtomicFile;
import adastep.job.JobManifest;
import adastep.model.HostModel;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.Shape;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.Solver;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the executor side: model caching, device selection and output checks. */
class ExecutorTest {
  private static final Set<Backend> OBSERVED_BACKENDS = ConcurrentHashMap.newKeySet();

  @Test
  void sharesCachedModelUntilEvicted() {
    try (SparkModel model = SparkModel.of("mnist").session(SESSION).open()) {
      ExecutorSummary executors = model.getOrProbeExecutors();
      BroadcastModel broadcastModel = executors.model();
      executors
          .createTasks(6)
          .foreach(_ -> OBSERVED_BACKENDS.add(broadcastModel.acquireForCurrentTask().backend()));
      assertThat(OBSERVED_BACKENDS).hasSize(1);
      Backend backend = OBSERVED_BACKENDS.iterator().next();
      assertThat(backend.getDescription()).endsWith("on 1 thread");
      assertThat(backend.getLifetime().isClosed()).isFalse();

      BroadcastModel corruptModel =
          new BroadcastModel(
              "m",
              broadcastModel.chunks(),
              "0",
              broadcastModel.fingerprint(),
              broadcastModel.settings());
      assertThatThrownBy(() -> loadOnExecutor(executors, corruptModel))
          .hasMessageContaining("m was corrupted");
      assertThat(backend.getLifetime().isClosed()).isTrue();

      BroadcastModel changedModel =
          new BroadcastModel(
              "m",
              broadcastModel.chunks(),
              broadcastModel.sha256(),
              "0",
              broadcastModel.settings());
      assertThatThrownBy(() -> loadOnExecutor(executors, changedModel))
          .hasMessageContaining("but the driver validated 0");
    }
  }

  /** CPU results do not depend on batch boundaries, so the model records them. */
  @Test
  void usesSingleProcessBatchBoundaries() {
    assertThat(recordBatches(9, 13)).containsExactly("9+4");
    assertThat(recordBatches(12, 15)).containsExactly("9+4", "13+2");
  }

  @Test
  void rejectsDirectoryInaccessibleToExecutor(@TempDir Path directory) throws Exception {
    var outputDirectory =
        new OutputDirectory(
            directory.toString(), SESSION.sparkContext().hadoopConfiguration(), false);
    assertThatThrownBy(() -> outputDirectory.createAccessCheck().call(7))
        .hasMessageContaining("all hosts share");
    outputDirectory.writeShards(new JobManifest(), 0, _ -> {});
    assertThat(outputDirectory.createAccessCheck().call(7)).isEqualTo(7);
  }

  @Test
  void deletesSuccessMarkerWhenShardIsMissing(@TempDir Path directory) {
    var outputDirectory =
        new OutputDirectory(
            directory.toString(), SESSION.sparkContext().hadoopConfiguration(), false);
    Consumer<String> shardWriter =
        _ ->
            Stream.of("part-r-00001.tar", "_SUCCESS")
                .forEach(name -> AtomicFile.write(directory.resolve(name), ""));
    assertThatThrownBy(() -> outputDirectory.writeShards(new JobManifest(), 2, shardWriter))
        .hasMessageContaining("1 shards, expected 2");
    assertThat(directory.resolve("_SUCCESS")).doesNotExist();
  }

  @Test
  void closesSamplerAfterEachCoalescedShard() {
    try (SparkModel model = SparkModel.of("mnist").session(SESSION).open()) {
      BroadcastModel broadcastModel = model.getOrProbeExecutors().model();
      String scheduleJson =
          ScheduleFile.toJson(Schedule.of(model.local(), Solver.DDIM, new double[] {500}));
      SampleJob job = new SampleJob(broadcastModel, scheduleJson, 0, new ShardLayout(0, 3, 1), 1);
      List<Long> allocatedBytes =
          model
              .getOrProbeExecutors()
              .createTasks(3)
              .flatMap(job::sampleShard)
              .coalesce(1)
              .map(_ ->
                  broadcastModel.acquireForCurrentTask().backend().memory().getAllocatedBytes())
              .collect();
      assertThat(allocatedBytes).hasSize(3).containsOnly(allocatedBytes.getFirst());
    }
  }

  @ParameterizedTest
  @CsvSource({
    "auto,,, cpu",
    "cpu, 2,, cpu",
    "auto, 2,, cuda:2",
    "cuda, 0,, cuda:0",
    "cuda, 5, '3, 5', cuda:1",
    "auto, MIG-b, 'MIG-a,MIG-b', cuda:1",
    "cuda:1,,, cuda:1",
  })
  void selectsGpuAssignedBySpark(
      String requestedDevice, String assignedGpus, String visibleDevices, String expectedDevice) {
    assertThat(
            TaskResources.selectDevice(
                requestedDevice, parseAddresses(assignedGpus), visibleDevices))
        .isEqualTo(expectedDevice);
  }

  @ParameterizedTest
  @CsvSource({
    "cuda,,, Spark assigned 0",
    "auto, 0 1,, Spark assigned 2",
    "cuda:0, 1,, got cuda:0",
    "auto, 1, 0, CUDA_VISIBLE_DEVICES is '0'",
    "auto, MIG-a,, not an integer",
  })
  void rejectsInvalidGpuAssignment(
      String requestedDevice, String assignedGpus, String visibleDevices, String expectedMessage) {
    assertThatThrownBy(() ->
            TaskResources.selectDevice(
                requestedDevice, parseAddresses(assignedGpus), visibleDevices))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(expectedMessage);
  }

  /** The worker pool and the other tasks' threads together use exactly the assigned cores. */
  @ParameterizedTest
  @CsvSource({"1, 8, 1", "8, 8, 8", "4, 8, 7", "3, 8, 5", "4, 1, 4", "0.5, 4, 1", "1.5, 6, 3"})
  void matchesThreadCountToAssignedCores(
      BigDecimal taskCoreCount, int executorCoreCount, int expectedThreadCount) {
    assertThat(TaskResources.computeThreadCount(taskCoreCount, executorCoreCount))
        .isEqualTo(expectedThreadCount);
  }

  /**
   * Samples [{@code startIndex}, {@code endIndex}) of a job of images 5 to 14 with batch size 4,
   * and returns the batches.
   */
  private static List<String> recordBatches(long startIndex, long endIndex) {
    return JavaSparkContext.fromSparkContext(SESSION.sparkContext())
        .parallelize(List.of(0), 1)
        .flatMap(_ -> {
          List<String> batches = new ArrayList<>();
          var spec = new ModelSpec(Shape.of(2), NoiseScale.flow(), Prediction.SAMPLE);
          Model model =
              Model.of(
                  new HostModel(
                      spec,
                      new JavaBackend(),
                      "",
                      (_, _, firstIndex, imageCount, _) ->
                          batches.add(firstIndex + "+" + imageCount)));
          Schedule schedule =
              Schedule.of(model, Solver.DDIM, new double[] {spec.scale().getMaxTimestep() / 2});
          LongStream.range(startIndex, endIndex)
              .forEach(new TaskSampler(model, schedule, 0, 5, 10, 4)::getImage);
          return batches.iterator();
        })
        .collect();
  }

  private static List<String> parseAddresses(String addressList) {
    return addressList == null ? List.of() : List.of(addressList.split(" ", -1));
  }

  private static void loadOnExecutor(ExecutorSummary executors, BroadcastModel model) {
    ExecutorSummary.runJob(() ->
        executors.createTasks(1).map(_ -> model.acquireForCurrentTask().fingerprint()).collect());
  }
}
