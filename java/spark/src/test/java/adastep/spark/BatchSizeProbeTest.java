package adastep.spark;

import static adastep.spark.LocalSpark.SESSION;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.backend.DeviceFullException;
import java.math.BigDecimal;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BatchSizeProbeTest {
  /**
   * Simulates a device with memory for 3 images, because the CPU back end never reports a full
   * device.
   */
  private static final BatchSizeProbe THREE_IMAGE_PROBE =
      (_, batchSize) -> {
        if (batchSize > 3) {
          throw new DeviceFullException("full", 3);
        }
        return () -> {};
      };

  @Test
  void reducesAutomaticBatchSizeToFit() {
    try (SparkModel model = SparkModel.of("mnist").session(SESSION).open()) {
      assertThat(model.getOrProbeExecutors().suggestedBatchSize()).isGreaterThan(3);
      assertThat(model.getOrProbeExecutors().selectBatchSize(100, THREE_IMAGE_PROBE)).isEqualTo(2);
    }
  }

  @Test
  void rejectsRequestedBatchSizeThatDoesNotFit() {
    try (SparkModel model = SparkModel.of("mnist").session(SESSION).batch(8).open()) {
      assertThat(model.getOrProbeExecutors().selectBatchSize(3, THREE_IMAGE_PROBE)).isEqualTo(3);
      assertThatThrownBy(() -> model.getOrProbeExecutors().selectBatchSize(100, THREE_IMAGE_PROBE))
          .isInstanceOf(DeviceFullException.class)
          .hasMessageContainingAll("a batch of 8", "a batch of 2 would fit");
    }
  }

  @Test
  void allocatesForAllTasksThatShareGpu() {
    AtomicInteger freeCapacity = new AtomicInteger(70);
    BatchSizeProbe probe =
        (_, batchSize) -> {
          if (batchSize > freeCapacity.get()) {
            throw new DeviceFullException("full", freeCapacity.get());
          }
          freeCapacity.addAndGet(-batchSize);
          return () -> freeCapacity.addAndGet(batchSize);
        };
    try (SparkModel model = SparkModel.of("mnist").open()) {
      assertThat(probe.findBatchSize(model.local(), 64, 1)).isEqualTo(64);
      assertThat(probe.findBatchSize(model.local(), 64, 2)).isEqualTo(32);
      assertThat(probe.findBatchSize(model.local(), 64, 3)).isEqualTo(16);
      assertThatThrownBy(() -> probe.findBatchSize(model.local(), 64, 71))
          .hasMessageContaining("71 tasks share a GPU");
    }
    assertThat(freeCapacity).hasValue(70);
  }

  @ParameterizedTest
  @CsvSource({
    "1, 1, 8, 1",
    "0.5, 1, 8, 2",
    "0.33, 1, 8, 3",
    "0.1, 2, 8, 4",
    "0, 2, 7, 3",
    "0.1, 0.5, 4, 8",
    "0, 0.1, 3, 30",
    "0, 1.5, 6, 4"
  })
  void limitsTasksPerGpuByFractionAndCoreCount(
      double gpuFraction, BigDecimal taskCoreCount, int executorCoreCount, int expectedTaskCount) {
    assertThat(TaskResources.countTasksOnGpu(gpuFraction, taskCoreCount, executorCoreCount))
        .isEqualTo(expectedTaskCount);
  }
}
