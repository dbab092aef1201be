package adastep.cli;

import adastep.cli.chart.Chart;
import adastep.cli.chart.Page;
import adastep.schedule.LossProfile;
import adastep.solver.Schedule;
import adastep.tune.Candidate;
import adastep.tune.Evidence;
import adastep.tune.Evidence.HeldOutResult;
import adastep.tune.Tuning;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.function.ToIntFunction;
import java.util.stream.Stream;

/** Renders the HTML report of a tuning run. */
record TuneReport(TuneSummary summary, TunePreviews previews) {
  String toHtml(String modelName) {
    return Page.renderPage("tune", "A schedule for " + modelName, createTemplateValues());
  }

  Map<String, Object> createTemplateValues() {
    Tuning tuning = summary.tuning();
    Evidence evidence = summary.getEvidence();
    Map<String, Object> templateValues = new HashMap<>();
    templateValues.put("headline", summary.formatHeadline());
    templateValues.put("selected", summary.createRow(evidence.selected().candidate()));
    templateValues.put("stockComparison", summary.formatStockComparison());
    templateValues.put("guidance", summary.describeGuidance().stream().toList());
    templateValues.put("heldOutConditions", summary.describeHeldOutConditions());
    templateValues.put("hasLoss", evidence.selected().loss().isPresent());
    templateValues.put(
        "equivalentSteps", TuneSummary.formatEquivalentSteps(evidence.convergence()));
    templateValues.put("bounds", summary.formatBounds());
    templateValues.put("calls", String.format(Locale.ROOT, "%,d", tuning.callCount()));
    templateValues.put("teacherSteps", evidence.teacher().steps());
    templateValues.put("teacherSolver", evidence.teacher().solver());
    templateValues.put("heldOutResults", summary.createHeldOutRows(evidence));
    templateValues.put("hasFeatures", summary.describeFeatures().isPresent());
    templateValues.put("features", summary.describeFeatures().orElse(""));
    templateValues.put("hasScreened", !evidence.screenedCandidates().isEmpty());
    templateValues.put(
        "screened",
        evidence.screenedCandidates().stream()
            .sorted(
                Comparator.comparingInt((Candidate candidate) -> -candidate.error().seedCount())
                    .thenComparingDouble(candidate -> candidate.error().mean()))
            .map(summary::createRow)
            .toList());
    templateValues.put(
        "images", previews.hasImages() ? List.of(createImageTable(evidence)) : List.of());
    List<Chart> charts =
        new ArrayList<>(
            List.of(
                createErrorChart(evidence),
                createConvergenceChart(evidence),
                createScheduleChart(evidence)));
    tuning.loss().ifPresent(lossProfile -> charts.add(createLossChart(lossProfile)));
    templateValues.put("charts", charts.stream().map(Chart::toSvg).toList());
    return templateValues;
  }

  static Map.Entry<String, List<float[]>> createReferenceRow(Evidence evidence) {
    return Map.entry(
        "Reference: %d steps of %s"
            .formatted(evidence.teacher().steps(), evidence.teacher().solver()),
        evidence.references());
  }

  /** Adds the errors of {@code candidates} as a line with error bars. */
  static void addErrorSeries(
      Chart chart, String name, List<Candidate> candidates, ToIntFunction<Schedule> xFunction) {
    double[] x =
        candidates.stream()
            .mapToDouble(candidate -> xFunction.applyAsInt(candidate.schedule()))
            .toArray();
    double[] errors =
        candidates.stream().mapToDouble(candidate -> candidate.error().mean()).toArray();
    chart.addLine(name, x, errors);
    chart.addErrorBars(
        name,
        x,
        errors,
        candidates.stream().mapToDouble(candidate -> candidate.error().standardError()).toArray());
  }

  private TunePreviews.ImageTable createImageTable(Evidence evidence) {
    List<Map.Entry<String, List<float[]>>> imageRows = new ArrayList<>();
    for (HeldOutResult result : listDisplayedResults(evidence)) {
      String errorText = TuneSummary.formatError(result.candidate().error());
      imageRows.add(
          Map.entry(formatCaption(result, evidence) + ": distance " + errorText, result.samples()));
    }
    imageRows.add(createReferenceRow(evidence));
    return previews.createTable(imageRows);
  }

  private static Chart createErrorChart(Evidence evidence) {
    Chart chart = new Chart("Error on held-out seeds").xLabel("distance from the teacher");
    for (HeldOutResult heldOutResult : evidence.heldOutResults()) {
      Candidate candidate = heldOutResult.candidate();
      chart.addRow(
          formatName(candidate), candidate.error().mean(), candidate.error().standardError());
    }
    return chart;
  }

  private static Chart createConvergenceChart(Evidence evidence) {
    Chart chart =
        new Chart("Error against steps")
            .xLabel("steps")
            .yLabel("distance from the teacher")
            .logX()
            .xTicks(
                evidence.convergence().baselineCurve().stream()
                    .map(candidate -> candidate.schedule().steps())
                    .toList())
            .logY();
    for (List<Candidate> series :
        List.of(
            evidence.convergence().baselineCurve(), List.of(evidence.convergence().selected()))) {
      addErrorSeries(chart, formatName(series.getFirst()), series, Schedule::steps);
    }
    return chart;
  }

  private static Chart createScheduleChart(Evidence evidence) {
    Chart chart = new Chart("The schedule before and after").xLabel("timestep");
    listDisplayedResults(evidence)
        .forEach(heldOutResult ->
            chart.addRow(
                formatCaption(heldOutResult, evidence),
                heldOutResult.candidate().schedule().timesteps()));
    return chart;
  }

  private static Chart createLossChart(LossProfile lossProfile) {
    return new Chart("DAE loss")
        .xLabel("timestep")
        .yLabel("loss")
        .logY()
        .addLine("loss", lossProfile.getTimesteps(), lossProfile.getLosses());
  }

  private static List<HeldOutResult> listDisplayedResults(Evidence evidence) {
    Set<Candidate> candidates = new HashSet<>();
    return Stream.of(
            evidence.getSchedulerResult(),
            evidence.getBestStockResult(),
            evidence.getGcResult(),
            evidence.selected())
        .filter(result -> candidates.add(result.candidate()))
        .toList();
  }

  private static String formatCaption(HeldOutResult heldOutResult, Evidence evidence) {
    Candidate candidate = heldOutResult.candidate();
    String label =
        candidate.equals(evidence.selected().candidate())
            ? "After"
            : candidate.equals(evidence.getSchedulerResult().candidate())
                ? "Before"
                : candidate.equals(evidence.getGcResult().candidate()) ? "The paper" : "Best stock";
    return label + " (" + formatName(candidate) + ")";
  }

  private static String formatName(Candidate candidate) {
    return candidate.origin() + ", " + candidate.schedule().solver();
  }
}
