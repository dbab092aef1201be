package adastep.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.io.AtomicFile;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Chooses paths for {@code tune}'s other outputs in the directory of {@code scheduleFile}, without
 * overwriting unrelated files.
 */
record ScheduleSiblings(Path scheduleFile) {
  Path resolveSibling(String fileName) {
    return AtomicFile.isStream(scheduleFile)
        ? Path.of(fileName)
        : scheduleFile.resolveSibling(fileName);
  }

  /** Returns {@code NAME-N.json}, the file of one of several step counts. */
  Path resolveStepCountFile(int steps) {
    return resolveSibling(getStem() + "-" + steps + ".json");
  }

  /** Returns the HTML comment that ends a report and identifies its schedule file. */
  String formatReportTag() {
    return "<!-- adastep tune: %s -->\n".formatted(URLEncoder.encode(getFileName(), UTF_8));
  }

  /**
   * Returns {@code report.html}, or {@code NAME.report.html} if the former is an unrelated file.
   */
  Path findReportPath() {
    return Stream.concat(
            Stream.of(resolveSibling("report.html")), listCandidatePaths("report", ".html"))
        .filter(file -> OutputKind.isAbsentOrHasSignatures(file, formatReportTag()))
        .findFirst()
        .orElseThrow();
  }

  /** Returns the path for an interrupted run's schedule, which is never an existing file. */
  Path findPartialPath() {
    return Files.isRegularFile(scheduleFile) && !AtomicFile.isStream(scheduleFile)
        ? listCandidatePaths("partial", ".json")
            .filter(file -> !Files.exists(file))
            .findFirst()
            .orElseThrow()
        : scheduleFile;
  }

  private Stream<Path> listCandidatePaths(String suffix, String extension) {
    String stem = getStem() + "." + suffix;
    return IntStream.iterate(1, sequenceNumber -> sequenceNumber + 1)
        .mapToObj(sequenceNumber ->
            resolveSibling(stem + (sequenceNumber == 1 ? "" : "-" + sequenceNumber) + extension));
  }

  private String getStem() {
    return getFileName().replaceFirst("\\.json$", "");
  }

  private String getFileName() {
    return String.valueOf(scheduleFile.getFileName());
  }
}
