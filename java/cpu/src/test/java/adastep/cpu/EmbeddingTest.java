package adastep.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.api.Device;
import adastep.api.Model;
import adastep.backend.Buffer;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.lang.foreign.Arena;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.bytedeco.javacpp.PointerScope;
import org.junit.jupiter.api.Test;

/** Tests the public API under concurrent use and concurrent closing. */
class EmbeddingTest {
  private static Sampler createSampler(Model model) {
    return model.sampler(Schedule.of(model, Solver.DPMPP_2M_SDE, 700, 300, 50), 2);
  }

  @Test
  @SuppressWarnings("MustBeClosedChecker") // The listener closes the arena.
  void throwsWhenTargetArenaIsClosed() {
    try (Device device = Device.open("cpu", 1)) {
      Sampler sampler = createSampler(device.load("mnist"));
      float[] expected = sampler.sample(5, 0, 1);
      Arena arena = Arena.ofShared();
      FloatBuffer target =
          arena
              .allocate(ValueLayout.JAVA_FLOAT, expected.length)
              .asByteBuffer()
              .order(ByteOrder.nativeOrder())
              .asFloatBuffer();
      sampler.sampleInto(5, 0, target);
      assertThat(target).isEqualTo(FloatBuffer.wrap(expected));

      sampler.setListener((stepIndex, _) -> {
        if (stepIndex == 0) {
          arena.close();
        }
      });
      assertThatThrownBy(() -> sampler.sampleInto(5, 0, target))
          .hasMessageContaining("Arena is closed");
      assertThatThrownBy(() -> sampler.sampleInto(5, 0, target))
          .hasMessageContaining("Arena is closed");
    }
  }

  @Test
  void roundTripsDirectBufferLargerThanStagingBuffer() {
    int floatCount = 20_001;
    FloatBuffer source =
        ByteBuffer.allocateDirect(4 * floatCount).order(ByteOrder.nativeOrder()).asFloatBuffer();
    FloatBuffer target =
        ByteBuffer.allocateDirect(4 * floatCount).order(ByteOrder.nativeOrder()).asFloatBuffer();
    for (int i = 0; i < floatCount; i++) {
      source.put(i, (float) i);
    }
    try (Device device = Device.open("cpu", 1);
        Buffer buffer = device.allocate(floatCount + 1)) {
      buffer.write(2, source.position(1));
      buffer.read(2, target.position(1));
    }
    assertThat(target.rewind()).isEqualTo(source.rewind());
  }

  @Test
  void keepsModelValidAfterPointerScopeCloseAndGarbageCollection() {
    try (Device device = Device.open("cpu", 2)) {
      Model model;
      try (PointerScope _ = new PointerScope()) {
        model = device.load("mnist");
      }
      float[] expected = createSampler(model).sample(5, 0, 3);
      System.gc();
      List<CompletableFuture<float[]>> results =
          Stream.generate(
                  () -> CompletableFuture.supplyAsync(() -> createSampler(model).sample(5, 0, 3)))
              .limit(3)
              .toList();
      System.gc();
      results.forEach(result -> assertThat(result.join()).isEqualTo(expected));
    }
  }

  @Test
  void throwsWhenOwnerIsClosedDuringCall() throws Exception {
    Random random = new Random(5);
    for (int iteration = 0; iteration < 30; iteration++) {
      try (Device device = Device.open("cpu", 2)) {
        Model model = device.load("mnist");
        Sampler sampler = createSampler(model);
        CountDownLatch startLatch = new CountDownLatch(1);
        sampler.setListener((_, _) -> startLatch.countDown());
        var runningCall =
            CompletableFuture.runAsync(() -> sampler.sample(1, 0, 1L << 40, (_, _, _) -> {}));
        startLatch.await();
        LockSupport.parkNanos(random.nextInt(5_000_000));
        List.<AutoCloseable>of(sampler, model, device).get(iteration % 3).close();
        assertThatThrownBy(runningCall::join)
            .cause()
            .isInstanceOf(IllegalStateException.class)
            .hasMessageContaining("closed");
        assertThatThrownBy(sampler::warmUp).hasMessage("the sampler is closed");
      }
    }
  }

  @Test
  void stopsWorkerThreadsOnDeviceClose() {
    Set<Thread> initialThreads = Thread.getAllStackTraces().keySet();
    try (Device device = Device.open("cpu", 3)) {
      createSampler(device.load("mnist")).warmUp();
      assertThat(Thread.getAllStackTraces().keySet())
          .anyMatch(thread -> !initialThreads.contains(thread));
    }
    assertThat(Thread.getAllStackTraces().keySet()).isSubsetOf(initialThreads);
  }
}
