package adastep.cli;

import adastep.cli.chart.Chart;
import adastep.cli.chart.Page;
import adastep.tune.Evidence;
import adastep.tune.Evidence.HeldOutResult;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.IntFunction;

/**
 * Reports quality against model calls, for a tuning run with several step counts.
 *
 * @param summaries one per step count, in increasing order
 * @param outputFiles maps a step count to its schedule file
 */
record StepCountReport(List<TuneSummary> summaries, IntFunction<Path> outputFiles) {
  private static final String ROW_FORMAT = "%5s  %11s  %-18s  %-6s  %-18s  %s";

  /** One step count. The measurements are empty if evaluation was skipped. */
  record Row(
      int steps, int evaluations, String error, String loss, String stockError, String file) {}

  String toText(Optional<Path> reportFile) {
    List<String> lines = new ArrayList<>();
    lines.add(
        ROW_FORMAT.formatted("steps", "evaluations", "error", "loss", "best stock error", "file"));
    for (Row row : createRows()) {
      lines.add(
          ROW_FORMAT.formatted(
              row.steps, row.evaluations, row.error, row.loss, row.stockError, row.file));
    }
    reportFile.ifPresent(file -> lines.add("Wrote " + file));
    return String.join(System.lineSeparator(), lines);
  }

  Map<String, Object> toJsonFields(Optional<Path> reportFile) {
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put(
        "schedules",
        summaries.stream()
            .map(summary ->
                summary.toJsonFields(outputFiles.apply(summary.getSteps()), Optional.empty()))
            .toList());
    fields.put("calls", summaries.getLast().tuning().callCount());
    reportFile.ifPresent(file -> fields.put("report", file.toString()));
    return fields;
  }

  String toHtml(String modelName, TunePreviews previews) {
    Map<String, Object> templateValues = new HashMap<>();
    templateValues.put("stepCounts", createRows());
    templateValues.put("chart", createChart().toSvg());
    if (previews.hasImages()) {
      List<Map.Entry<String, List<float[]>>> imageRows = new ArrayList<>();
      for (TuneSummary summary : summaries) {
        imageRows.add(
            Map.entry(
                summary.getSteps() + " tuned steps", summary.getEvidence().selected().samples()));
      }
      imageRows.add(TuneReport.createReferenceRow(summaries.getLast().getEvidence()));
      templateValues.put("overviewImages", previews.createTable(imageRows));
    }
    templateValues.put(
        "runs",
        summaries.stream()
            .map(summary -> new TuneReport(summary, previews).createTemplateValues())
            .toList());
    return Page.renderPage("tune-steps", "Tuned schedules for " + modelName, templateValues);
  }

  private List<Row> createRows() {
    return summaries.stream()
        .map(summary -> {
          Optional<Evidence> evidence = summary.tuning().evidence();
          Optional<TuneSummary.Row> selected =
              evidence.map(Evidence::selected).map(summary::createRow);
          return new Row(
              summary.getSteps(),
              summary.tuning().schedule().countEvaluations(summary.model()),
              selected.map(TuneSummary.Row::error).orElse(""),
              selected.map(TuneSummary.Row::loss).orElse(""),
              evidence
                  .map(Evidence::getBestStockResult)
                  .map(result -> summary.createRow(result).error())
                  .orElse(""),
              outputFiles.apply(summary.getSteps()).toString());
        })
        .toList();
  }

  private Chart createChart() {
    Chart chart =
        new Chart("Error against calls")
            .xLabel("network evaluations per sample")
            .yLabel("distance from the teacher")
            .logY();
    addSeries(chart, "the model's scheduler", Evidence::getSchedulerResult);
    addSeries(chart, "best stock", Evidence::getBestStockResult);
    addSeries(chart, "tuned", Evidence::selected);
    return chart;
  }

  private void addSeries(Chart chart, String name, Function<Evidence, HeldOutResult> selector) {
    TuneReport.addErrorSeries(
        chart,
        name,
        summaries.stream()
            .map(summary -> selector.apply(summary.getEvidence()).candidate())
            .toList(),
        schedule -> schedule.countEvaluations(summaries.getFirst().model()));
  }
}
