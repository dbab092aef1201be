package adastep.cli.benchmark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;
import static org.assertj.core.api.Assertions.within;

import adastep.Progress;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Kernels;
import adastep.backend.Purpose;
import adastep.backend.ReferenceBackend;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class KernelSweepTest {
  private static final double NO_LIMIT = Double.POSITIVE_INFINITY;

  private final FakeClockBackend backend = new FakeClockBackend();
  private final List<SkippedBenchmark> skippedBenchmarks = new ArrayList<>();

  @Test
  void computesRatesFromBackendClock() {
    List<KernelSweep.Timing> kernelTimes = runSweep(List.of(10_000L), NO_LIMIT, Long.MAX_VALUE);

    assertThat(kernelTimes)
        .extracting("kernel", "elements", "samples", "bytes")
        .containsExactly(
            tuple("copy", 8192L, 2, 8 * 8192L),
            tuple("normal", 8192L, 2, 4 * 8192L),
            tuple("step", 8192L, 2, 12 * 8192L),
            tuple("loss", 8192L, 2, 4 * 8192L),
            tuple("path", 8192L, 2, 4 * 8192L));
    KernelSweep.Timing stepTime = kernelTimes.get(2);
    assertThat(stepTime.seconds()).isCloseTo(3e-9 * 8192, within(1e-15));
    assertThat(stepTime.bytesPerSecond()).isCloseTo(4e9, within(1.0));
    assertThat(kernelTimes.stream().mapToDouble(KernelSweep.Timing::shareOfCopy).toArray())
        .containsExactly(new double[] {1, 0.25, 0.5, 0.125, 0.005}, within(1e-9));
    assertThat(backend.memory().getAllocatedBytes()).isZero();
  }

  @Test
  void skipsSizeAboveMemoryLimit() {
    assertThat(runSweep(List.of(1L << 20, 1000L), NO_LIMIT, 8 << 20))
        .extracting("elements")
        .containsOnly(1000L);
    assertThat(skippedBenchmarks)
        .containsExactly(
            new SkippedBenchmark(
                "1,048,576 elements", "the arrays require 12 MiB of memory; the limit is 8 MiB"));
  }

  @Test
  void skipsOnlyKernelAboveTimeLimit() {
    assertThat(runSweep(List.of(1000L, 16_384L), 1e-3, Long.MAX_VALUE))
        .filteredOn(time -> time.elements() == 16_384)
        .extracting("kernel")
        .containsExactly("copy", "normal", "step", "loss");
    assertThat(skippedBenchmarks).extracting("name").containsExactly("path on 16,384 elements");
  }

  @Test
  void coldCallsRotateBuffersAndWarmCallsReuseOne() {
    for (CacheState cacheState : CacheState.values()) {
      try (KernelInputs inputs = new KernelInputs(backend, 4096, 1, 16 * 4096, Long.MAX_VALUE)) {
        Runnable kernelCall = inputs.createCall(BenchmarkKernel.NORMAL, cacheState);
        backend.writtenBuffers.clear();
        for (int i = 0; i < 16; i++) {
          kernelCall.run();
        }
        backend.writtenBuffers.forEach(buffer -> buffer.write(new float[] {0}));
        backend.writtenBuffers.get(0).write(new float[] {1});
        assertThat(backend.writtenBuffers)
            .filteredOn(buffer -> buffer.toArray()[0] == 1)
            .hasSize(cacheState == CacheState.COLD ? 1 : 16);
      }
    }
  }

  private List<KernelSweep.Timing> runSweep(
      List<Long> sizes, double maxCallSeconds, long maxBytes) {
    return new KernelSweep(
            List.of(BenchmarkKernel.values()), List.of(CacheState.WARM), sizes, maxCallSeconds)
        .measureKernels(
            new MedianTimer(backend, 1e-3), maxBytes, skippedBenchmarks::add, Progress.NONE);
  }

  /** A fake backend whose clock advances by a fixed time per element for each kernel. */
  private static final class FakeClockBackend extends ReferenceBackend {
    final List<Buffer> writtenBuffers = new ArrayList<>();
    private long elapsedNanos;

    @Override
    public double time(Runnable task) {
      elapsedNanos = 0;
      task.run();
      return elapsedNanos * 1e-9;
    }

    @Override
    public Kernels kernels() {
      Backend owningBackend = super.allocate(0).getBackend();
      return new Kernels(owningBackend) {
        @Override
        protected void launchCopy(Buffer source, Buffer destination) {
          elapsedNanos += source.size();
        }

        @Override
        protected void launchNormal(Batch batch, Purpose purpose, int step, Buffer result) {
          elapsedNanos += 2 * batch.size();
          writtenBuffers.add(result);
        }

        @Override
        protected void launchStep(Batch batch, StepRow row, StepBuffers buffers) {
          elapsedNanos += 3 * batch.size();
        }

        @Override
        protected void launchDaeLoss(
            Batch batch, float p, Buffer noisy, float q, Buffer output, Buffer losses) {
          elapsedNanos += 4 * batch.size();
        }

        @Override
        protected void launchPath(
            Batch batch, Buffer center, Buffer rows, int drawCount, Buffer result) {
          elapsedNanos += 100 * batch.size();
        }
      };
    }
  }
}
