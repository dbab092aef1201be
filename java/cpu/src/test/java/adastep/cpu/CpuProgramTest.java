package adastep.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.Progress;
import adastep.backend.Backend;
import adastep.backend.OpCase;
import adastep.backend.Precision;
import adastep.checkpoint.Checkpoint;
import adastep.cpu.jni.CpuLibrary;
import adastep.graph.Window;
import adastep.pipeline.Denoiser;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CpuProgramTest {
  private static final int IMAGE_COUNT = 13;
  private static final float[] EXPECTED_SAMPLES = generateSamples(1, 1);

  @ParameterizedTest
  @CsvSource({"1,13", "2,1", "2,13", "3,2", "3,8", "16,5"})
  void producesIdenticalBitsForAnyThreadCountAndBatchSize(int threadCount, int batchSize) {
    assertThat(generateSamples(threadCount, batchSize)).isEqualTo(EXPECTED_SAMPLES);
  }

  @Test
  void sharesNetworkBetweenConcurrentSamplers() {
    try (Backend backend = openBackend(2)) {
      Denoiser model = loadMnist(backend);
      List<CompletableFuture<float[]>> tasks =
          IntStream.of(1, 2, 5)
              .mapToObj(batchSize -> createSampler(model, batchSize))
              .map(sampler ->
                  CompletableFuture.supplyAsync(
                      () -> sampler.sample(1, 0, IMAGE_COUNT), task -> new Thread(task).start()))
              .toList();
      assertThat(tasks).allSatisfy(task -> assertThat(task.join()).isEqualTo(EXPECTED_SAMPLES));
    }
  }

  @Test
  void doesNotAllocateAfterWarmUp() {
    ThreadMXBean threadBean = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    try (Backend backend = openBackend(2)) {
      Sampler sampler = createSampler(loadMnist(backend), 3);
      FloatBuffer target = FloatBuffer.allocate(3 * 28 * 28);
      long minAllocatedBytes = Long.MAX_VALUE;
      // The JIT compiler may allocate on this thread occasionally.
      for (int iteration = 0; iteration < 8; iteration++) {
        long initialBytes = threadBean.getCurrentThreadAllocatedBytes();
        sampler.sampleInto(iteration, 0, target);
        minAllocatedBytes =
            Math.min(minAllocatedBytes, threadBean.getCurrentThreadAllocatedBytes() - initialBytes);
      }
      assertThat(minAllocatedBytes).isZero();
    }
  }

  @Test
  @Timeout(60)
  void defersFreeingMemoryUntilRunningCallEnds() throws InterruptedException {
    CpuBackend backend = openBackend(2);
    Sampler sampler = createSampler(loadMnist(backend), IMAGE_COUNT);
    assertThat(sampler.sample(1, 0, IMAGE_COUNT)).isEqualTo(EXPECTED_SAMPLES);
    long allocatedBytes = backend.memory().getAllocatedBytes();
    FutureTask<float[]> samplingTask = new FutureTask<>(() -> sampler.sample(1, 0, IMAGE_COUNT));
    WorkerPool workerPool = backend.getWorkerPool();
    // WorkerPool.runTask locks the pool, so samplingTask blocks at its first parallel task.
    synchronized (workerPool) {
      Thread callerThread = Thread.ofPlatform().start(samplingTask);
      while (callerThread.isAlive() && !isBlockedInWorkerPool(callerThread)) {
        Thread.sleep(1);
      }
      assertThat(callerThread.getStackTrace())
          .extracting(StackTraceElement::getClassName)
          .contains(CpuProgram.class.getName());
      backend.close();
      assertThat(backend.memory().getAllocatedBytes()).isPositive().isEqualTo(allocatedBytes);
    }
    assertThatThrownBy(samplingTask::get).hasCauseInstanceOf(IllegalStateException.class);
    assertThat(backend.memory().getAllocatedBytes()).isZero();
  }

  @Test
  void rejectsFloat16AndOversizedBuffer() {
    OpCase convolution =
        new OpCase(
            "convolution",
            2,
            2,
            3,
            builder -> builder.addConvolution(builder.input, Window.POINTWISE, 4));
    try (Backend backend = openBackend(2)) {
      assertThatThrownBy(() -> convolution.loadNetwork(backend, Precision.FLOAT16))
          .isInstanceOf(BadInputException.class)
          .hasMessageContaining("float16");
      assertThatThrownBy(() -> backend.allocate(1L << 60))
          .isInstanceOf(BadInputException.class)
          .hasMessageContaining("not enough memory");
    }
  }

  @Test
  void rejectsAllocationWhoseByteCountOverflows() {
    assertThat(CpuLibrary.adastep_cpu_allocate(1L << 62)).isZero();
  }

  private static float[] generateSamples(int threadCount, int batchSize) {
    try (Backend backend = openBackend(threadCount)) {
      return createSampler(loadMnist(backend), batchSize).sample(1, 0, IMAGE_COUNT);
    }
  }

  private static boolean isBlockedInWorkerPool(Thread thread) {
    return thread.getState() == Thread.State.BLOCKED
        && Stream.of(thread.getStackTrace())
            .anyMatch(frame -> frame.getClassName().equals(WorkerPool.class.getName()));
  }

  private static CpuBackend openBackend(int threadCount) {
    return new CpuBackend(InstructionSet.detectFastest(), threadCount);
  }

  private static Denoiser loadMnist(Backend backend) {
    return Denoiser.load(Checkpoint.open("mnist", Progress.NONE), backend, Precision.FLOAT32);
  }

  private static Sampler createSampler(Denoiser model, int batchSize) {
    return Sampler.of(model, Schedule.of(model, Solver.DDPM, 700, 200), batchSize);
  }
}
