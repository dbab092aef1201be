package adastep.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.model.ScoreModel;
import adastep.solver.Sampler;
import adastep.solver.SamplerGroup;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Each optimised sampling path is bitwise identical to step-by-step sampling on one device. */
abstract class SamplingCases {
  private static final int BATCH_SIZE = 2;
  private static final int SAMPLE_COUNT = 7;

  @TempDir Path directory;

  abstract CudaBackend openBackend();

  abstract CudaBackend openIdenticalDevice();

  /** Both solvers are stochastic, and DPMPP_2M_SDE also uses a history buffer. */
  @ParameterizedTest
  @CsvSource({"0, DDPM", "0, DPMPP_2M_SDE", "3, DPMPP_2M_SDE"})
  void capturedScheduleSupportsAnySeedIndexAndLabel(int classCount, Solver solver) {
    try (CudaBackend backend = openBackend()) {
      ScoreModel model = TinyModels.loadModel(backend, classCount, directory);
      Sampler sampler = Sampler.of(model, Schedule.of(model, solver, 700, 400, 50), BATCH_SIZE);
      sampler.warmUp();
      for (long[] seedAndIndex : new long[][] {{1, 0}, {-5, (1L << 40) + 1}}) {
        float[] expected = sampleStepByStep(sampler, seedAndIndex[0], seedAndIndex[1]);
        assertThat(sampler.sample(seedAndIndex[0], seedAndIndex[1], SAMPLE_COUNT))
            .isEqualTo(expected);
        FloatBuffer streamedImages = FloatBuffer.allocate(expected.length);
        sampler.sample(
            seedAndIndex[0],
            seedAndIndex[1],
            SAMPLE_COUNT,
            (firstIndex, imageCount, images) -> streamedImages.put(images));
        assertThat(streamedImages.array()).isEqualTo(expected);
      }
    }
  }

  /** The first batch uses the captured schedule, and the second is partial. */
  @ParameterizedTest
  @ValueSource(ints = {0, 3})
  void sampleIntoAllocatesNothing(int classCount) {
    try (CudaBackend backend = openBackend()) {
      Sampler sampler = createWarmSampler(TinyModels.loadModel(backend, classCount, directory));
      FloatBuffer images = FloatBuffer.allocate((BATCH_SIZE + 1) * TinyModels.ELEMENT_COUNT);
      ThreadMXBean threadBean = (ThreadMXBean) ManagementFactory.getThreadMXBean();
      long minAllocatedBytes = Long.MAX_VALUE;
      for (int i = 0; i < 8; i++) {
        long initialBytes = threadBean.getCurrentThreadAllocatedBytes();
        sampler.sampleInto(1, 0, images);
        minAllocatedBytes =
            Math.min(minAllocatedBytes, threadBean.getCurrentThreadAllocatedBytes() - initialBytes);
      }
      assertThat(minAllocatedBytes).isZero();
    }
  }

  /** A replay requests its labels after the last cancellation check that precedes the launch. */
  @Test
  void cancelOrCloseAbortsCapturedCall() {
    try (CudaBackend backend = openBackend()) {
      AtomicReference<Runnable> replayHook = new AtomicReference<>(() -> {});
      Sampler sampler =
          createWarmSampler(
              TinyModels.loadModel(backend, 3, directory)
                  .withLabels(imageIndex -> {
                    replayHook.get().run();
                    return 0;
                  }));
      replayHook.set(sampler::cancel);
      assertThatThrownBy(() -> sampler.sample(1, 0, BATCH_SIZE))
          .isInstanceOf(CancellationException.class);
      replayHook.set(sampler::close);
      assertThatThrownBy(() -> sampler.sample(1, 0, BATCH_SIZE))
          .hasMessage("the sampler is closed");
    }
  }

  @Test
  void discardsInFlightBatchAfterCancel() {
    try (CudaBackend backend = openBackend()) {
      Sampler sampler = createWarmSampler(TinyModels.loadModel(backend, 0, directory));
      List<Long> deliveredIndices = new ArrayList<>();
      assertThatThrownBy(() ->
              sampler.sample(
                  1,
                  0,
                  2 * BATCH_SIZE,
                  (firstIndex, imageCount, images) -> {
                    deliveredIndices.add(firstIndex);
                    sampler.cancel();
                  }))
          .isInstanceOf(CancellationException.class);
      assertThat(deliveredIndices).containsExactly(0L);

      FloatBuffer nextImages = FloatBuffer.allocate(BATCH_SIZE * TinyModels.ELEMENT_COUNT);
      sampler.sample(2, 0, BATCH_SIZE, (firstIndex, imageCount, images) -> nextImages.put(images));
      assertThat(nextImages.array()).isEqualTo(sampler.sample(2, 0, BATCH_SIZE));
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void samplerGroupMatchesSingleDeviceInOrder(boolean useTwoDevices) {
    try (CudaBackend firstBackend = openBackend();
        CudaBackend secondBackend = useTwoDevices ? openIdenticalDevice() : openBackend()) {
      List<ScoreModel> models =
          List.of(
              TinyModels.loadModel(firstBackend, 3, directory),
              TinyModels.loadModel(secondBackend, 3, directory));
      Schedule schedule = Schedule.of(models.getFirst(), Solver.DDPM, 700, 50);
      FloatBuffer groupImages = FloatBuffer.allocate(SAMPLE_COUNT * TinyModels.ELEMENT_COUNT);
      SamplerGroup.of(models, schedule, BATCH_SIZE)
          .sample(4, 3, SAMPLE_COUNT, (firstIndex, imageCount, images) -> groupImages.put(images));
      assertThat(groupImages.array())
          .isEqualTo(sampleStepByStep(Sampler.of(models.getFirst(), schedule, BATCH_SIZE), 4, 3));
    }
  }

  private static Sampler createWarmSampler(ScoreModel model) {
    Sampler sampler = Sampler.of(model, Schedule.of(model, Solver.DDPM, 700, 50), BATCH_SIZE);
    sampler.warmUp();
    return sampler;
  }

  /** Sets a listener, which forces one launch per step even if the schedule has been captured. */
  private static float[] sampleStepByStep(Sampler sampler, long seed, long firstIndex) {
    List<Long> startIndices = new ArrayList<>();
    sampler.setListener(
        (stepIndex, batch) -> startIndices.add(stepIndex == 0 ? batch.getFirstIndex() : -1));
    float[] images = sampler.sample(seed, firstIndex, SAMPLE_COUNT);
    sampler.setListener(null);
    assertThat(startIndices)
        .containsSubsequence(firstIndex, -1L, firstIndex + 2, firstIndex + 4, firstIndex + 6, -1L);
    return images;
  }
}
