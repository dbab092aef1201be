package adastep.solver;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.data.ImageSink;
import adastep.model.HostModel;
import adastep.model.ScoreModel;
import adastep.testing.ToyModels;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongConsumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SamplerGroupTest {
  private static final long LARGE_SAMPLE_COUNT = 1L << 40;

  private final ScoreModel model = ToyModels.createImageModel(ToyModels.BIMODAL_DENOISER);
  private final Schedule schedule = Schedule.of(model, Solver.DDPM, 800, 300, 5);

  @ParameterizedTest
  @CsvSource({
    "1, 3, 0, 7",
    "2, 3, 5, 13",
    "3, 2, 4, 12",
    "4, 5, 9, 6",
    "3, 1, 9223372036854775800, 7"
  })
  void matchesSingleSamplerOutputInOrder(
      int deviceCount, int batchSize, long firstIndex, int sampleCount) {
    float[] expected = Sampler.of(model, schedule, batchSize).sample(2, firstIndex, sampleCount);
    FloatBuffer actual = FloatBuffer.allocate(expected.length);
    List<Long> remainingCounts = new ArrayList<>();
    SamplerGroup.of(createModels(deviceCount), schedule, batchSize)
        .sample(
            2,
            firstIndex,
            sampleCount,
            null,
            (batchFirstIndex, batchSampleCount, images) -> actual.put(images),
            (task, completedCount, totalCount) -> remainingCounts.add(totalCount - completedCount));
    assertThat(actual.array()).isEqualTo(expected);
    assertThat(remainingCounts).doesNotHaveDuplicates().endsWith(0L);
  }

  @Test
  void assignsBatchToSameDeviceForAnyFirstIndex() {
    List<Long> secondDeviceIndices = new ArrayList<>();
    SamplerGroup group =
        SamplerGroup.of(List.of(model, createObservedModel(secondDeviceIndices::add)), schedule, 2);
    group.sample(1, 0, 8, (firstIndex, sampleCount, images) -> {});
    group.sample(1, 2, 4, (firstIndex, sampleCount, images) -> {});
    assertThat(secondDeviceIndices).containsExactly(2L, 2L, 2L, 6L, 6L, 6L, 2L, 2L, 2L);
  }

  @Test
  void stopsAllDevicesAndLeavesNoFileOnDeviceFailure(@TempDir Path directory) {
    ScoreModel failingModel =
        createObservedModel(firstIndex -> {
          if (firstIndex > 20) {
            throw new IllegalStateException("device failure");
          }
        });
    SamplerGroup group = SamplerGroup.of(List.of(model, failingModel), schedule, 2);
    assertThatThrownBy(
            () -> group.sample(1, 0, 1000, ImageSink.ofNpyFile(directory.resolve("x.npy"))))
        .hasMessage("device failure");
    assertThat(directory).isEmptyDirectory();
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().equals("adastep-device"));
  }

  /** The sink fails on the calling thread, on a worker thread, and on the last batch. */
  @ParameterizedTest
  @CsvSource({"0, true", "1, true", "3, true", "0, false", "1, false", "3, false"})
  @Timeout(60)
  void abortsFailingSinkWithoutFurtherCalls(int failingIndex, boolean isCheckedException) {
    Exception failure =
        isCheckedException ? new IOException("full") : new IllegalStateException("full");
    List<String> events = new ArrayList<>();
    ImageSink sink =
        new ImageSink() {
          @Override
          public void accept(long firstIndex, int sampleCount, FloatBuffer samples) {
            events.add("image " + firstIndex);
            if (firstIndex == failingIndex) {
              throwUndeclared(failure);
            }
          }

          @Override
          public void abortOutput() {
            events.add("abort");
          }
        };
    SamplerGroup group = SamplerGroup.of(createModels(2), schedule, 1);
    assertThatThrownBy(() -> group.sample(1, 0, 4, sink))
        .satisfies(thrown ->
            assertThat(isCheckedException ? thrown.getCause() : thrown).isSameAs(failure));
    assertThat(events).hasSize(failingIndex + 2).endsWith("image " + failingIndex, "abort");
  }

  @Test
  void cancelsOnlyCurrentCallOnInterrupt() {
    SamplerGroup group = SamplerGroup.of(createModels(3), schedule, 2);
    Thread callerThread = Thread.currentThread();
    assertThatThrownBy(() ->
            group.sample(
                1,
                0,
                LARGE_SAMPLE_COUNT,
                (firstIndex, batchSampleCount, images) -> callerThread.interrupt()))
        .isInstanceOf(CancellationException.class);
    assertThat(Thread.interrupted()).isTrue();
    AtomicLong sampleCount = new AtomicLong();
    group.sample(
        1, 0, 9, (firstIndex, batchSampleCount, images) -> sampleCount.addAndGet(batchSampleCount));
    assertThat(sampleCount).hasValue(9);
  }

  @Test
  void rejectsDifferentModels() {
    ScoreModel otherModel =
        new HostModel(
            model.spec(),
            model.backend(),
            "other",
            (x, level, firstIndex, sampleCount, output) -> {});
    assertThatThrownBy(() -> SamplerGroup.of(List.of(model, otherModel), schedule, 1))
        .hasMessageContaining("must be the same model");
  }

  @SuppressWarnings("unchecked")
  private static <E extends Exception> void throwUndeclared(Exception failure) throws E {
    throw (E) failure;
  }

  private static List<ScoreModel> createModels(int modelCount) {
    return Stream.generate(() -> ToyModels.createImageModel(ToyModels.BIMODAL_DENOISER))
        .limit(modelCount)
        .toList();
  }

  private ScoreModel createObservedModel(LongConsumer onCall) {
    return new HostModel(
        model.spec(),
        model.backend(),
        model.fingerprint(),
        (x, level, firstIndex, sampleCount, output) -> onCall.accept(firstIndex));
  }
}
