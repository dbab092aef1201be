package adastep.cli.benchmark;

import adastep.BadInputException;
import adastep.Progress;
import adastep.backend.Batch;
import java.util.ArrayList;
import java.util.Collection;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;

/** Times kernels at several sizes, each relative to a copy of equal size and cache state. */
public final class KernelSweep {
  public static final List<Long> DEFAULT_ELEMENT_COUNTS =
      List.of(1000L, 1L << 14, 1L << 18, 1L << 22, 1L << 25, 1L << 28);

  private static final long MAX_ELEMENT_COUNT = 1L << 33;

  /**
   * The timing of one kernel call.
   *
   * @param bytes the minimum number of bytes read and written
   * @param shareOfCopy {@code bytesPerSecond} as a fraction of the copy kernel's
   */
  public record Timing(
      String kernel,
      String cache,
      long elements,
      int samples,
      long bytes,
      long flops,
      double seconds,
      double bytesPerSecond,
      double shareOfCopy) {}

  private final Set<BenchmarkKernel> kernels = EnumSet.of(BenchmarkKernel.COPY);
  private final Set<CacheState> cacheStates = EnumSet.noneOf(CacheState.class);
  private final Set<Long> elementCounts;
  private final double maxCallSeconds;

  /**
   * Creates a sweep that skips calls estimated, from the previous size, to exceed {@code
   * maxCallSeconds}.
   */
  public KernelSweep(
      Collection<BenchmarkKernel> kernels,
      Collection<CacheState> cacheStates,
      Collection<Long> elementCounts,
      double maxCallSeconds) {
    for (long elementCount : elementCounts) {
      if (elementCount < 1 || elementCount > MAX_ELEMENT_COUNT) {
        throw new BadInputException("--sizes must be in [1, 2^33]; got " + elementCount);
      }
    }
    this.kernels.addAll(kernels);
    this.cacheStates.addAll(cacheStates);
    this.elementCounts = new TreeSet<>(elementCounts);
    this.maxCallSeconds = maxCallSeconds;
  }

  /**
   * Returns the timings ordered by size, cache state and kernel. A size is skipped if its arrays
   * exceed {@code maxBytes} or their allocation fails.
   */
  public List<Timing> measureKernels(
      MedianTimer timer, long maxBytes, Consumer<SkippedBenchmark> onSkipped, Progress progress) {
    List<Timing> timings = new ArrayList<>();
    Map<BenchmarkKernel, Double> secondsPerElement = new EnumMap<>(BenchmarkKernel.class);
    int arrayCount = kernels.stream().mapToInt(kernel -> kernel.arrayCount).max().orElseThrow();
    long poolFloatCount = cacheStates.contains(CacheState.COLD) ? KernelInputs.COLD_POOL_FLOATS : 0;
    int completedCount = 0;
    for (long elementCount : elementCounts) {
      progress.reportProgress("Timing kernels", completedCount++, elementCounts.size());
      Batch batch = KernelInputs.createBatch(elementCount);
      try (KernelInputs inputs =
          new KernelInputs(
              timer.getBackend(), elementCount, arrayCount, poolFloatCount, maxBytes)) {
        List<BenchmarkKernel> selectedKernels =
            selectKernelsWithinLimit(secondsPerElement, batch.size(), onSkipped);
        for (CacheState cacheState : cacheStates) {
          double copySeconds =
              timer.measureSeconds(inputs.createCall(BenchmarkKernel.COPY, cacheState));
          for (BenchmarkKernel kernel : selectedKernels) {
            double seconds =
                kernel == BenchmarkKernel.COPY
                    ? copySeconds
                    : timer.measureSeconds(inputs.createCall(kernel, cacheState));
            secondsPerElement.put(kernel, seconds / (double) batch.size());
            timings.add(createTiming(kernel, cacheState, batch, seconds, copySeconds));
          }
        }
      } catch (BadInputException e) {
        onSkipped.accept(
            new SkippedBenchmark(formatElementCount(elementCount), String.valueOf(e.getMessage())));
      }
    }
    return timings;
  }

  private List<BenchmarkKernel> selectKernelsWithinLimit(
      Map<BenchmarkKernel, Double> secondsPerElement,
      long elementCount,
      Consumer<SkippedBenchmark> onSkipped) {
    List<BenchmarkKernel> selectedKernels = new ArrayList<>();
    for (BenchmarkKernel kernel : kernels) {
      double estimatedSeconds = secondsPerElement.getOrDefault(kernel, 0.0) * (double) elementCount;
      if (estimatedSeconds > maxCallSeconds && kernel != BenchmarkKernel.COPY) {
        String reason =
            String.format(
                Locale.ROOT,
                "a call would take about %.1f s; pass the size to --sizes to time it",
                estimatedSeconds);
        onSkipped.accept(
            new SkippedBenchmark(kernel + " on " + formatElementCount(elementCount), reason));
      } else {
        selectedKernels.add(kernel);
      }
    }
    return selectedKernels;
  }

  private static Timing createTiming(
      BenchmarkKernel kernel,
      CacheState cacheState,
      Batch batch,
      double seconds,
      double copySeconds) {
    long byteCount = kernel.arrayCount * batch.size() * Float.BYTES;
    return new Timing(
        kernel.toString(),
        cacheState.toString(),
        batch.size(),
        batch.getSampleCount(),
        byteCount,
        kernel.operationsPerElement * batch.size(),
        seconds,
        (double) byteCount / seconds,
        kernel.arrayCount / seconds / (BenchmarkKernel.COPY.arrayCount / copySeconds));
  }

  private static String formatElementCount(long elementCount) {
    return String.format(Locale.ROOT, "%,d elements", elementCount);
  }
}
