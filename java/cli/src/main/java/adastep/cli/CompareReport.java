package adastep.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.cli.compare.Comparison.Plan;
import adastep.cli.compare.Comparison.Row;
import adastep.cli.compare.Comparison.Target;
import adastep.cli.compare.PaperTable;
import adastep.cli.compare.SolverName;
import adastep.model.ScoreModel;
import adastep.quality.Measurement;
import adastep.schedule.internal.Timesteps;
import java.io.IOException;
import java.io.OutputStream;
import java.io.OutputStreamWriter;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.csv.CSVPrinter;
import org.jspecify.annotations.Nullable;

/**
 * Formats a comparison as text, JSON and CSV. The last of {@code rows} is the reference.
 *
 * @param showsPaperValues whether the paper's Table 1 is listed beside the results
 */
record CompareReport(
    String modelName,
    Plan plan,
    int pairedCount,
    @Nullable Target target,
    List<Row> rows,
    ScoreModel model,
    boolean showsPaperValues) {
  record Metric(
      String key, String title, int decimalPlaces, Function<Row, @Nullable Measurement> accessor) {}

  record Table(String title, String note, List<String> header, List<List<String>> rows) {
    /** Returns the table as column-aligned Markdown, followed by the note. */
    String toText() {
      List<List<String>> lines = new ArrayList<>(List.of(header));
      lines.addAll(rows);
      int[] columnWidths =
          IntStream.range(0, header.size())
              .map(i -> lines.stream().mapToInt(line -> line.get(i).length()).max().orElse(0))
              .toArray();
      lines.add(1, IntStream.of(columnWidths).mapToObj("-"::repeat).toList());
      StringBuilder text = new StringBuilder();
      for (List<String> line : lines) {
        IntStream.range(0, columnWidths.length)
            .forEach(i -> text.append(String.format("| %-" + columnWidths[i] + "s ", line.get(i))));
        text.append("|\n");
      }
      return text + "\n" + note;
    }
  }

  static final Metric DISTANCE = new Metric("distance", "Distance", 4, Row::distance);
  private static final List<Metric> METRICS =
      List.of(
          DISTANCE, new Metric("fid", "FID", 2, Row::fid), new Metric("kid", "KID", 4, Row::kid));

  static String formatMeasurement(@Nullable Measurement measurement, int decimalPlaces) {
    String numberFormat = "%." + decimalPlaces + "f";
    return measurement == null
        ? ""
        : String.format(
            Locale.ROOT,
            measurement.error() == null ? numberFormat : numberFormat + " +- " + numberFormat,
            measurement.mean(),
            measurement.error());
  }

  String toText() {
    return Stream.concat(listMetrics().stream().map(this::createTable), createPaperTable().stream())
        .map(Table::toText)
        .collect(Collectors.joining("\n\n"));
  }

  /** Returns one metric, with a row per schedule and a column per step count. */
  Table createTable(Metric metric) {
    return new Table(metric.title, formatNote(metric), formatHeader(metric), formatRows(metric));
  }

  /** Returns each run's FID, the paper's FID and the timesteps, if {@code showsPaperValues}. */
  Optional<Table> createPaperTable() {
    if (!showsPaperValues) {
      return Optional.empty();
    }
    List<List<String>> lines =
        getComparedRows().stream()
            .sorted(Comparator.comparingInt(row -> row.schedule().steps()))
            .map(row ->
                List.of(
                    formatLabel(row),
                    String.valueOf(row.schedule().steps()),
                    formatMeasurement(row.fid(), 2),
                    PaperTable.findFid(row)
                        .map(fid -> String.format(Locale.ROOT, "%.2f", fid))
                        .orElse(""),
                    Timesteps.formatList(row.schedule().timesteps())))
            .toList();
    return Optional.of(
        new Table(
            "The paper's Table 1",
            "The paper's FID is that of google/ddpm-cifar10-32, on 50,000 images with torchvision's Inception-v3 at 299 pixels. "
                + (target == null
                    ? "Pass --data to measure the FID of this run."
                    : "This run has %s, %d images and %s; fewer images give a higher FID."
                        .formatted(modelName, plan.imageCount(), target.network().getSpace())),
            List.of("Schedule", "Steps", "FID", "Paper's FID", "Timesteps"),
            lines));
  }

  Map<String, Object> toJsonFields() {
    return Map.of("model", modelName, "rows", rows.stream().map(this::toJsonFields).toList());
  }

  void writeCsv(OutputStream outputStream) throws IOException {
    CSVPrinter printer =
        new CSVPrinter(new OutputStreamWriter(outputStream, UTF_8), CSVFormat.RFC4180);
    printer.printRecord(toJsonFields(getReferenceRow()).keySet());
    for (Row row : rows) {
      Map<String, @Nullable Object> fields = toJsonFields(row);
      // Prevents formula injection through a schedule's file name.
      fields.put("schedule", row.name().replaceFirst("^(?=[=+\\-@\\t\\r])", "'"));
      printer.printRecord(fields.values());
    }
    printer.flush();
  }

  private Map<String, @Nullable Object> toJsonFields(Row row) {
    Map<String, @Nullable Object> fields = new LinkedHashMap<>();
    fields.put("schedule", row.name());
    fields.put("solver", row.schedule().solver().toString());
    fields.put("steps", row.schedule().steps());
    for (Metric metric : listMetrics()) {
      Measurement measurement = Objects.requireNonNull(metric.accessor.apply(row));
      fields.put(metric.key, measurement.mean());
      fields.put(metric.key + "Error", measurement.error());
    }
    if (showsPaperValues) {
      fields.put("paperFid", PaperTable.findFid(row).orElse(null));
    }
    if (model.supportsGuidance()) {
      fields.put("evaluations", row.schedule().countEvaluations(model));
    }
    fields.put("count", target == null ? pairedCount : plan.imageCount());
    fields.put("repeats", plan.repeatCount());
    if (target != null) {
      fields.put("features", target.network().getSpace().toString());
      fields.put("data", DataStatistics.describeStatistics(target.dataStatistics()));
    }
    fields.put("timesteps", Timesteps.formatList(row.schedule().timesteps()));
    return fields;
  }

  List<Metric> listMetrics() {
    return METRICS.stream()
        .filter(metric -> metric.accessor.apply(getReferenceRow()) != null)
        .toList();
  }

  private Row getReferenceRow() {
    return rows.getLast();
  }

  private List<Row> getComparedRows() {
    return rows.subList(0, rows.size() - 1);
  }

  List<Integer> listStepCounts() {
    return getComparedRows().stream()
        .map(row -> row.schedule().steps())
        .distinct()
        .sorted()
        .toList();
  }

  Map<String, List<Row>> groupRowsByLabel() {
    return getComparedRows().stream()
        .collect(Collectors.groupingBy(this::formatLabel, LinkedHashMap::new, Collectors.toList()));
  }

  /** Omits the solver if a tuner selected it per step count, so that its rows form one series. */
  String formatLabel(Row row) {
    List<Row> sameNameRows =
        getComparedRows().stream().filter(otherRow -> otherRow.name().equals(row.name())).toList();
    boolean solverVaries =
        sameNameRows.stream().map(otherRow -> otherRow.schedule().steps()).distinct().count()
                == sameNameRows.size()
            && sameNameRows.stream()
                    .map(otherRow -> otherRow.schedule().solver())
                    .distinct()
                    .count()
                > 1;
    boolean namesSolver =
        SolverName.find(row.name().substring(row.name().lastIndexOf(':') + 1)).isPresent();
    return solverVaries || namesSolver ? row.name() : row.name() + ", " + row.schedule().solver();
  }

  private List<String> formatHeader(Metric metric) {
    List<String> header = new ArrayList<>(List.of(metric.title));
    listStepCounts().forEach(stepCount -> header.add(SampleCommand.formatCount(stepCount, "step")));
    return header;
  }

  private List<List<String>> formatRows(Metric metric) {
    List<List<String>> lines = new ArrayList<>();
    groupRowsByLabel()
        .forEach((label, series) -> {
          List<String> line = new ArrayList<>(List.of(label));
          for (int stepCount : listStepCounts()) {
            line.add(
                series.stream()
                    .filter(row -> row.schedule().steps() == stepCount)
                    .findFirst()
                    .map(row -> formatMeasurement(metric.accessor.apply(row), metric.decimalPlaces))
                    .orElse(""));
          }
          lines.add(line);
        });
    return lines;
  }

  private String formatNote(Metric metric) {
    String referenceDescription =
        "the %s (%s steps of %s)"
            .formatted(
                getReferenceRow().name(),
                getReferenceRow().schedule().steps(),
                getReferenceRow().schedule().solver());
    if (target == null || metric.equals(DISTANCE)) {
      return "The root mean square difference%s from %s, over %s, with its standard error."
          .formatted(
              model.spec().shape().latent() ? " of the latents" : "",
              referenceDescription,
              SampleCommand.formatCount((long) pairedCount * plan.repeatCount(), "image"));
    }
    return "%s images%s with features from %s, against the data: %s. The value for %s is %s."
        .formatted(
            plan.imageCount(),
            plan.repeatCount() == 1
                ? ""
                : " in each of "
                    + plan.repeatCount()
                    + " repeats (their mean and its standard error),",
            target.network().getSpace(),
            target.dataStatistics().getSpace().isPresent()
                ? DataStatistics.formatImageCount(target.dataStatistics())
                : DataStatistics.describeStatistics(target.dataStatistics()),
            referenceDescription,
            formatMeasurement(metric.accessor.apply(getReferenceRow()), metric.decimalPlaces));
  }
}
