package adastep.cli.benchmark;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.OpTime;
import adastep.backend.Program;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;

/** Returns the median of at least three timings, after a warm-up of half their duration. */
public final class MedianTimer {
  private static final double MAX_SECONDS = 3600;
  private static final int MIN_TIMING_COUNT = 3;
  private static final int TARGET_TIMING_COUNT = 20;
  private static final int MAX_REPEAT_COUNT = 1 << 16;

  private final Backend backend;
  private final double measurementSeconds;

  /** Creates a timer whose measurements each last about {@code measurementSeconds}. */
  public MedianTimer(Backend backend, double measurementSeconds) {
    if (!(measurementSeconds > 0 && measurementSeconds <= MAX_SECONDS)) {
      throw new BadInputException("--seconds must be in (0, 3600]; got " + measurementSeconds);
    }
    this.backend = backend;
    this.measurementSeconds = measurementSeconds;
  }

  Backend getBackend() {
    return backend;
  }

  /**
   * Returns seconds per call. Each timing repeats {@code call} to amortize clock and launch
   * latency.
   */
  double measureSeconds(Runnable call) {
    List<Double> warmUpTimes = collectTimings(() -> backend.time(call), measurementSeconds / 2, 1);
    double callsPerTiming =
        measurementSeconds
            / TARGET_TIMING_COUNT
            / computeMedian(warmUpTimes.stream().mapToDouble(time -> time));
    int repeatCount = (int) Math.clamp(callsPerTiming, 1, MAX_REPEAT_COUNT);
    Runnable repeatedCall =
        () -> {
          for (int i = 0; i < repeatCount; i++) {
            call.run();
          }
        };
    List<Double> times =
        collectTimings(() -> backend.time(repeatedCall), measurementSeconds, MIN_TIMING_COUNT);
    return computeMedian(times.stream().mapToDouble(time -> time / repeatCount));
  }

  List<OpTime> measureOperations(Program program) {
    collectTimings(program::timeOperations, measurementSeconds / 2, 1);
    List<List<OpTime>> runs =
        collectTimings(program::timeOperations, measurementSeconds, MIN_TIMING_COUNT);
    return IntStream.range(0, runs.getFirst().size())
        .mapToObj(i -> {
          OpTime op = runs.getFirst().get(i);
          double seconds = computeMedian(runs.stream().mapToDouble(run -> run.get(i).seconds()));
          return new OpTime(op.kind(), op.name(), op.flops(), op.bytes(), seconds);
        })
        .toList();
  }

  private static <T> List<T> collectTimings(
      Supplier<T> timingSupplier, double durationSeconds, int minCount) {
    List<T> timings = new ArrayList<>();
    long startNanos = System.nanoTime();
    while (timings.size() < minCount
        || (timings.size() < MAX_REPEAT_COUNT
            && System.nanoTime() - startNanos < durationSeconds * 1e9)) {
      timings.add(timingSupplier.get());
    }
    return timings;
  }

  private static double computeMedian(DoubleStream values) {
    double[] sortedValues = values.sorted().toArray();
    return (sortedValues[(sortedValues.length - 1) / 2] + sortedValues[sortedValues.length / 2])
        / 2;
  }
}
