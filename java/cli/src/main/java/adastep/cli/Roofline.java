package adastep.cli;

import adastep.cli.benchmark.KernelSweep;
import adastep.cli.benchmark.NetworkTime;
import adastep.cli.benchmark.PeakRates;
import adastep.cli.chart.Chart;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.DoubleSummaryStatistics;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.DoubleStream;

/** Plots throughput against arithmetic intensity, with a device's bandwidth and compute limits. */
final class Roofline {
  private record Point(double flopsPerByte, double gigaflops) {}

  private final Map<String, List<Point>> pointsBySeries = new LinkedHashMap<>();

  /**
   * Adds each kernel's largest size in {@code timings}. Smaller sizes are limited by the cache or
   * launch latency.
   */
  void addKernels(List<KernelSweep.Timing> timings) {
    Map<String, KernelSweep.Timing> largestByKernel = new LinkedHashMap<>();
    timings.forEach(timing ->
        largestByKernel.merge(
            timing.kernel(), timing, (a, b) -> b.elements() > a.elements() ? b : a));
    largestByKernel.forEach((seriesName, timing) ->
        addPoint(seriesName, timing.flops(), timing.bytes(), timing.seconds()));
  }

  void addLargestBatch(List<NetworkTime> timings) {
    timings.stream().max(Comparator.comparingInt(NetworkTime::batch)).stream()
        .flatMap(timing -> timing.operations().stream())
        .forEach(op -> addPoint(op.kind(), op.flops(), op.bytes(), op.seconds()));
  }

  String toSvg(String title, PeakRates peakRates) {
    double ridgeIntensity = peakRates.flopsPerSecond() / peakRates.bytesPerSecond();
    DoubleSummaryStatistics intensityRange =
        DoubleStream.concat(
                DoubleStream.of(ridgeIntensity),
                pointsBySeries.values().stream()
                    .flatMap(List::stream)
                    .mapToDouble(Point::flopsPerByte))
            .summaryStatistics();
    double[] x = {intensityRange.getMin() / 2, ridgeIntensity, intensityRange.getMax() * 2};
    double peakGigaflops = peakRates.flopsPerSecond() / 1e9;
    Chart chart = new Chart(title).xLabel("FLOP/byte").yLabel("GFLOP/s").logX().logY();
    chart.addLine(
        "ceilings",
        x,
        new double[] {peakGigaflops * x[0] / ridgeIntensity, peakGigaflops, peakGigaflops});
    pointsBySeries.forEach((seriesName, points) ->
        chart.addPoints(
            seriesName,
            points.stream().mapToDouble(Point::flopsPerByte).toArray(),
            points.stream().mapToDouble(Point::gigaflops).toArray()));
    return chart.toSvg();
  }

  private void addPoint(String seriesName, long flopCount, long byteCount, double seconds) {
    if (flopCount > 0) {
      pointsBySeries
          .computeIfAbsent(seriesName, _ -> new ArrayList<>())
          .add(
              new Point(
                  (double) flopCount / (double) byteCount, (double) flopCount / seconds / 1e9));
    }
  }
}
