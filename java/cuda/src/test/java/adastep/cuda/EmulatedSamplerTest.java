package adastep.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import adastep.AdastepException;
import adastep.backend.DeviceFullException;
import adastep.model.ScoreModel;
import adastep.solver.Sampler;
import adastep.solver.SamplerGroup;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Sampling properties that only emulation can observe: call counts, memory exhaustion and failures.
 */
class EmulatedSamplerTest {
  @TempDir Path directory;

  @AfterEach
  void clearInjectedFailure() {
    Emulation.injectFailure(-1, Emulation.SUCCESS);
  }

  @Test
  void warmBatchMakesFiveCallsForAnyStepCount() {
    try (CudaBackend backend = openBackend()) {
      ScoreModel model = TinyModels.loadModel(backend, 0, directory);
      Sampler sampler = Sampler.of(model, Schedule.of(model, Solver.DDPM, 900, 600, 300, 5), 1);
      sampler.warmUp();
      long initialCallCount = Emulation.getCallCount();
      sampler.sample(8, 9, 1);
      assertThat(Emulation.getCallCount() - initialCallCount)
          .as("noise, scale, origin, graph, copy")
          .isEqualTo(5);
    }
  }

  @Test
  void overlapsNextBatchWithSink() {
    try (CudaBackend backend = openBackend()) {
      ScoreModel model = TinyModels.loadModel(backend, 0, directory);
      List<Boolean> hasPendingWork = new ArrayList<>();
      Sampler.of(model, createSchedule(model), 1)
          .sample(
              1,
              0,
              3,
              (firstIndex, imageCount, images) ->
                  hasPendingWork.add(Emulation.getPendingWorkCount(backend.getStreamHandle()) > 0));
      assertThat(hasPendingWork).containsExactly(true, true, false);
    }
  }

  @Test
  void reducesAutomaticBatchAndReportsFittingSizeForExplicitBatch() {
    try (CudaBackend backend = openBackend()) {
      ScoreModel model = TinyModels.loadModel(backend, 0, directory);
      Schedule schedule = createSchedule(model);
      long freeBytes = backend.getStream().getAllocator().getFreeBytes();
      long batch16Bytes;
      try (Sampler sampler = Sampler.of(model, schedule, 16)) {
        batch16Bytes = freeBytes - backend.getStream().getAllocator().getFreeBytes();
      }
      backend.allocate((freeBytes - batch16Bytes) / Float.BYTES);
      long remainingBytes = backend.getStream().getAllocator().getFreeBytes();

      DeviceFullException exception =
          catchThrowableOfType(DeviceFullException.class, () -> Sampler.of(model, schedule, 40));
      assertThat(exception).hasMessageEndingWith("a batch of 10 would fit");
      assertThat(backend.getStream().getAllocator().getFreeBytes()).isEqualTo(remainingBytes);
      Sampler.of(model, schedule, exception.getSuggestedBatchSize()).close();

      assertThat(SamplerGroup.atMost(List.of(model), schedule, 64).getBatchSize()).isEqualTo(16);
      assertThatThrownBy(() -> SamplerGroup.atMost(List.of(model), schedule, 64))
          .hasMessageEndingWith("a batch of 1 would not fit");
    }
  }

  /**
   * Injects {@code status} into model loading, autotuning, graph capture and copies. {@code
   * -Dadastep.failEvery=1} tests every call.
   */
  @ParameterizedTest
  @ValueSource(ints = {Emulation.INVALID_VALUE, Emulation.OUT_OF_MEMORY, Emulation.FAULT})
  void injectedFailureThrowsOrProducesExpectedImages(int status) {
    FloatBuffer expected = FloatBuffer.allocate(3 * TinyModels.ELEMENT_COUNT);
    try (CudaBackend observerBackend = openBackend()) {
      long freeBytes = observerBackend.getStream().getAllocator().getFreeBytes();
      sampleImages(expected);
      long initialCallCount = Emulation.getCallCount();
      sampleImages(expected.clear());
      long callCount = Emulation.getCallCount() - initialCallCount;
      int exceptionCount = 0;
      for (long callIndex = status % 3;
          callIndex < callCount;
          callIndex += Long.getLong("adastep.failEvery", 13)) {
        Emulation.injectFailure(Emulation.getCallCount() + callIndex, status);
        FloatBuffer images = FloatBuffer.allocate(expected.capacity());
        try {
          sampleImages(images);
          assertThat(images.remaining()).as("call %s", callIndex).isZero();
          assertThat(status).as("call %s", callIndex).isNotEqualTo(Emulation.FAULT);
        } catch (AdastepException | DeviceFullException e) {
          exceptionCount++;
        }
        assertThat(Arrays.copyOf(images.array(), images.position()))
            .as("call %s", callIndex)
            .isEqualTo(Arrays.copyOf(expected.array(), images.position()));
        assertThat(observerBackend.getStream().getAllocator().getFreeBytes())
            .as("call %s", callIndex)
            .isEqualTo(freeBytes);
      }
      assertThat(exceptionCount).isPositive();
    }
  }

  @Test
  void rejectsInvalidCaptureDependencies() {
    try (CudaBackend backend = openBackend();
        ResourceStack cleanup = new ResourceStack()) {
      CudaStream mainStream = backend.getStream();
      CudaStream branchStream = mainStream.openSibling(cleanup);
      assertThatThrownBy(() ->
              GraphCapture.captureLaunches(
                  mainStream, () -> branchStream.waitForStream(mainStream), cleanup))
          .as("a fork that is not joined")
          .hasMessageContaining("error 904");
      assertThatThrownBy(() ->
              GraphCapture.captureLaunches(
                  mainStream, () -> mainStream.waitForStream(branchStream), cleanup))
          .as("a wait for work outside the capture")
          .hasMessageContaining("error 905");
    }
  }

  private void sampleImages(FloatBuffer images) {
    try (CudaBackend backend = openBackend()) {
      ScoreModel model = TinyModels.loadModel(backend, 0, directory);
      Sampler.of(model, createSchedule(model), 1)
          .sample(1, 0, 3, (firstIndex, imageCount, image) -> images.put(image));
    }
  }

  private static Schedule createSchedule(ScoreModel model) {
    return Schedule.of(model, Solver.DDPM, 700, 50);
  }

  /**
   * Opens a back end with one engine per convolution, so that the output is independent of timing.
   */
  private CudaBackend openBackend() {
    EngineCache cache = new EngineCache(directory.resolve("engines"));
    return CudaBackend.open(
        1, OptionalLong.empty(), new ReferenceLibraries(false), cache, "mma-2x1-2x2x1");
  }
}
