package adastep.cli;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import adastep.cli.benchmark.DecoderTime;
import adastep.cli.benchmark.KernelSweep;
import adastep.cli.benchmark.NetworkTime;
import adastep.cli.benchmark.NetworkTime.Operation;
import adastep.cli.benchmark.PeakRates;
import adastep.cli.benchmark.SamplingTime;
import adastep.cli.benchmark.SkippedBenchmark;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** Formats the text output of {@code bench}. A table without rows is an empty string. */
final class BenchTables {
  private BenchTables() {}

  /** Groups rows by kernel, with one group of columns per cache state. */
  static String formatKernels(List<KernelSweep.Timing> timings) {
    String headerColumns =
        timings.stream()
            .map(KernelSweep.Timing::cache)
            .distinct()
            .map(cacheState -> formatText("%15s%9s%9s", cacheState + ", us", "GB/s", "of copy"))
            .collect(joining());
    List<String> kernelOrder = timings.stream().map(KernelSweep.Timing::kernel).distinct().toList();
    Stream<String> rows =
        timings.stream()
            .sorted(Comparator.comparingInt(timing -> kernelOrder.indexOf(timing.kernel())))
            .collect(
                groupingBy(
                    timing -> formatText("%-7s%,14d", timing.kernel(), timing.elements()),
                    LinkedHashMap::new,
                    toList()))
            .entrySet()
            .stream()
            .map(row ->
                row.getKey()
                    + row.getValue().stream().map(BenchTables::formatCells).collect(joining()));
    return formatTable(formatText("%-7s%14s", "kernel", "elements") + headerColumns, rows);
  }

  static String formatNetworks(List<NetworkTime> timings) {
    return timings.stream().map(BenchTables::formatNetwork).collect(joining("\n\n"));
  }

  static String formatDecoder(List<DecoderTime> timings) {
    return timings.stream()
        .map(timing ->
            formatText(
                "Decoding at batch %,d takes %,.3f ms.", timing.batch(), timing.seconds() * 1e3))
        .collect(joining("\n"));
  }

  static String formatSampling(List<SamplingTime> timings) {
    return formatTable(
        formatText("%-24s%7s%12s%12s%10s", "sampling", "batch", "ms", "images/s", "peak MiB"),
        timings.stream()
            .map(timing ->
                formatText(
                    "%-24s%,7d%,12.2f%,12.1f%,10.1f",
                    SampleCommand.formatCount(timing.steps(), "step") + " of " + timing.solver(),
                    timing.batch(),
                    timing.seconds() * 1e3,
                    timing.imagesPerSecond(),
                    (double) timing.peakBytes() / (1 << 20))));
  }

  static String formatPeakRates(PeakRates peakRates) {
    return formatText(
        "Ceilings: %,.1f GB/s for a large copy, and %,.0f GFLOP/s for a large matrix product.",
        peakRates.bytesPerSecond() / 1e9, peakRates.flopsPerSecond() / 1e9);
  }

  static String formatSkipped(List<SkippedBenchmark> skippedBenchmarks) {
    return skippedBenchmarks.stream()
        .map(benchmark -> "Skipped " + benchmark.name() + ": " + benchmark.reason())
        .collect(joining("\n"));
  }

  private static String formatCells(KernelSweep.Timing timing) {
    return formatText(
        "%,15.2f%,9.1f%8.1f%%",
        timing.seconds() * 1e6, timing.bytesPerSecond() / 1e9, timing.shareOfCopy() * 100);
  }

  /** Groups operations by name and shape, and sorts the groups by descending time. */
  private static String formatNetwork(NetworkTime timing) {
    String callSummary =
        formatText(
            "One %scall at batch %,d takes %,.3f ms",
            timing.evaluations() > timing.batch() ? "guided " : "",
            timing.batch(),
            timing.seconds() * 1e3);
    if (timing.operations().isEmpty()) {
      return callSummary + ".";
    }
    Stream<String> rows =
        timing.operations().stream().collect(groupingBy(Operation::name)).values().stream()
            .sorted(Comparator.comparingDouble(group -> -sumSeconds(group)))
            .map(BenchTables::formatOperationGroup);
    return formatText(
        "%s, which is %,.0f GFLOP/s. Its operations, timed separately, total %,.3f ms.\n%s",
        callSummary,
        (double) timing.flops() / timing.seconds() / 1e9,
        sumSeconds(timing.operations()) * 1e3,
        formatTable(
            formatText(
                "%6s%6s%12s%10s%9s  %s", "share", "count", "us/op", "GFLOP/s", "GB/s", "operation"),
            rows));
  }

  private static String formatOperationGroup(List<Operation> group) {
    double seconds = sumSeconds(group);
    return formatText(
        "%5.1f%%%6d%,12.1f%,10.0f%,9.1f  %s",
        group.stream().mapToDouble(Operation::share).sum() * 100,
        group.size(),
        seconds / group.size() * 1e6,
        group.stream().mapToDouble(op -> (double) op.flops()).sum() / seconds / 1e9,
        group.stream().mapToDouble(op -> (double) op.bytes()).sum() / seconds / 1e9,
        group.getFirst().name());
  }

  private static double sumSeconds(List<Operation> operations) {
    return operations.stream().mapToDouble(Operation::seconds).sum();
  }

  private static String formatTable(String header, Stream<String> rows) {
    String body = rows.collect(joining("\n"));
    return body.isEmpty() ? "" : header + "\n" + body;
  }

  private static String formatText(String format, Object... arguments) {
    return String.format(Locale.ROOT, format, arguments);
  }
}
