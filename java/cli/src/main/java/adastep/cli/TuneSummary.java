package adastep.cli;

import adastep.cli.compare.Comparison.Target;
import adastep.model.NoiseScale;
import adastep.model.ScoreModel;
import adastep.schedule.internal.Timesteps;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.tune.Candidate;
import adastep.tune.Convergence;
import adastep.tune.Estimate;
import adastep.tune.Evidence;
import adastep.tune.Tuning;
import adastep.tune.internal.ConditionSplit;
import com.google.gson.JsonParser;
import java.math.BigDecimal;
import java.math.MathContext;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Formats a tuning result for the terminal, JSON output and the HTML report.
 *
 * @param target the target feature distribution, or null
 */
record TuneSummary(ScoreModel model, Tuning tuning, @Nullable Target target) {
  /** One candidate, as a row of a table. */
  record Row(
      String origin,
      String solver,
      int evaluations,
      String error,
      String loss,
      String featureGap,
      int seedCount,
      String timesteps,
      boolean isSelected) {}

  int getSteps() {
    return tuning.schedule().steps();
  }

  /** Returns the measurements, which exist whenever a report is written. */
  Evidence getEvidence() {
    return tuning.evidence().orElseThrow();
  }

  String toText(Path outputFile, Optional<Path> reportFile) {
    List<String> lines = new ArrayList<>();
    lines.add(formatHeadline() + ": " + formatTimesteps(tuning.schedule()));
    describeGuidance().ifPresent(lines::add);
    tuning
        .evidence()
        .ifPresent(evidence -> {
          lines.add(
              "Distance from the %d-step teacher on %d held-out seeds%s:"
                  .formatted(
                      evidence.teacher().steps(),
                      evidence.selected().candidate().error().seedCount(),
                      describeHeldOutConditions()));
          for (Row row : createHeldOutRows(evidence)) {
            lines.add(
                "%s %-10s  %-14s  %-18s  %s%s"
                    .formatted(
                        row.isSelected ? "*" : " ",
                        row.origin,
                        row.solver,
                        row.error,
                        row.loss.isEmpty() ? "" : "loss %-8s".formatted(row.loss),
                        row.featureGap.isEmpty() ? "" : "feature gap " + row.featureGap)
                    .stripTrailing());
          }
          lines.add(formatStockComparison());
          lines.add(formatEquivalentSteps(evidence.convergence()));
        });
    describeFeatures().ifPresent(lines::add);
    lines.add(formatBounds());
    lines.add("Wrote " + outputFile + reportFile.map(file -> " and " + file).orElse(""));
    return String.join(System.lineSeparator(), lines);
  }

  Map<String, Object> toJsonFields(Path outputFile, Optional<Path> reportFile) {
    Map<String, Object> fields =
        new LinkedHashMap<>(
            JsonParser.parseString(ScheduleFile.toJson(tuning.schedule()))
                .getAsJsonObject()
                .asMap());
    fields.put("origin", tuning.origin());
    fields.put("calls", tuning.callCount());
    fields.put("evaluations", tuning.schedule().countEvaluations(model));
    fields.put("bound_before", toFiniteOrNull(computeBound(tuning.baseline())));
    fields.put("bound", toFiniteOrNull(computeBound(tuning.schedule())));
    tuning
        .evidence()
        .ifPresent(evidence -> {
          fields.put("error", toFiniteOrNull(evidence.selected().candidate().error().mean()));
          evidence.selected().loss().ifPresent(loss -> fields.put("loss", toFiniteOrNull(loss)));
          fields.put(
              "scheduler_error",
              toFiniteOrNull(evidence.getSchedulerResult().candidate().error().mean()));
          fields.put(
              "best_stock_error",
              toFiniteOrNull(evidence.getBestStockResult().candidate().error().mean()));
          fields.put(
              "plain_steps_worth",
              toFiniteOrNull(evidence.convergence().estimateEquivalentSteps()));
          fields.put(
              "candidates", evidence.heldOutResults().stream().map(this::toJsonFields).toList());
        });
    if (target != null) {
      fields.put("features", target.network().getSpace().toString());
      fields.put("data", DataStatistics.describeStatistics(target.dataStatistics()));
    }
    fields.put("out", outputFile.toString());
    reportFile.ifPresent(file -> fields.put("report", file.toString()));
    return fields;
  }

  String formatHeadline() {
    Schedule schedule = tuning.schedule();
    return "%d steps of %s, by %s".formatted(schedule.steps(), schedule.solver(), tuning.origin());
  }

  /** Describes the schedule's guidance scales, if it has them. */
  Optional<String> describeGuidance() {
    Schedule schedule = tuning.schedule();
    return schedule.guidance().isEmpty()
        ? Optional.empty()
        : Optional.of(
            "Guidance scales %s: %d network evaluations, against %d at a fixed scale."
                .formatted(
                    schedule.guidance().stream()
                        .map(scale -> NoiseScale.formatNumber(Math.rint(100 * scale) / 100))
                        .collect(Collectors.joining(",")),
                    schedule.countEvaluations(model),
                    schedule.withGuidance(List.of()).countEvaluations(model)));
  }

  /** Returns a clause on the held-out prompts, or an empty string. */
  String describeHeldOutConditions() {
    int heldOutCount =
        target == null ? ConditionSplit.countHeldOutConditions(model.getConditions()) : 0;
    return heldOutCount == 0
        ? ""
        : ", with %d of the %d prompts"
            .formatted(
                heldOutCount, ConditionSplit.listDistinctConditions(model.getConditions()).size());
  }

  /** States the errors of the untuned schedules with the same step count. */
  String formatStockComparison() {
    Row scheduler = createRow(getEvidence().getSchedulerResult());
    Row bestStock = createRow(getEvidence().getBestStockResult());
    String schedulerText =
        "Untuned, %s (%s) has %s"
            .formatted(
                model.spec().scheduler() == null ? scheduler.origin : "the model's scheduler",
                scheduler.solver,
                scheduler.error);
    return scheduler.equals(bestStock)
        ? schedulerText + "."
        : "%s, and the best stock schedule (%s, %s) has %s."
            .formatted(schedulerText, bestStock.origin, bestStock.solver, bestStock.error);
  }

  /** Describes the network and data that the feature gaps depend on. */
  Optional<String> describeFeatures() {
    return Optional.ofNullable(target)
        .map(featureTarget ->
            "Feature gaps use %s, against the data: %s."
                .formatted(
                    featureTarget.network().getSpace(),
                    DataStatistics.formatImageCount(featureTarget.dataStatistics())));
  }

  String formatBounds() {
    return String.format(
        Locale.ROOT,
        "The paper's bound is %.5g for leading spacing, and %.5g for this schedule.",
        computeBound(tuning.baseline()),
        computeBound(tuning.schedule()));
  }

  List<Row> createHeldOutRows(Evidence evidence) {
    return evidence.heldOutResults().stream().map(this::createRow).toList();
  }

  Row createRow(Evidence.HeldOutResult result) {
    return createRow(result.candidate(), result.loss(), result.featureGap());
  }

  Row createRow(Candidate candidate) {
    return createRow(candidate, OptionalDouble.empty(), OptionalDouble.empty());
  }

  private Row createRow(Candidate candidate, OptionalDouble loss, OptionalDouble featureGap) {
    Schedule schedule = candidate.schedule();
    return new Row(
        candidate.origin(),
        schedule.solver().toString(),
        schedule.countEvaluations(model),
        formatError(candidate.error()),
        formatOptional(loss),
        formatOptional(featureGap),
        candidate.error().seedCount(),
        formatTimesteps(schedule),
        schedule.equals(tuning.schedule()) && candidate.origin().equals(tuning.origin()));
  }

  static String formatEquivalentSteps(Convergence convergence) {
    double equivalentStepCount = convergence.estimateEquivalentSteps();
    String stepCountText =
        Double.isFinite(equivalentStepCount)
            ? "about " + Math.round(equivalentStepCount)
            : "more than " + convergence.getMaxBaselineSteps();
    return "Its error matches that of %s untuned %s steps."
        .formatted(stepCountText, convergence.baselineCurve().getFirst().schedule().solver());
  }

  static String formatError(Estimate error) {
    if (Double.isInfinite(error.mean())) {
      return "not finite";
    }
    String standardErrorText =
        error.seedCount() > 1 ? String.format(Locale.ROOT, " +/- %.2g", error.standardError()) : "";
    return String.format(Locale.ROOT, "%.3g", error.mean()) + standardErrorText;
  }

  private static String formatOptional(OptionalDouble value) {
    return value.isEmpty() ? "" : String.format(Locale.ROOT, "%.3g", value.getAsDouble());
  }

  /** Rounds timesteps to 5 significant digits for display. */
  private static String formatTimesteps(Schedule schedule) {
    return Timesteps.formatList(
        Arrays.stream(schedule.timesteps())
            .map(timestep -> BigDecimal.valueOf(timestep).round(new MathContext(5)).doubleValue())
            .toArray());
  }

  /** Returns the bound, which is infinite for a schedule that starts at zero SNR. */
  private double computeBound(Schedule schedule) {
    return schedule.levels().getFirst().alpha() == 0
        ? Double.POSITIVE_INFINITY
        : tuning.boundTuner().computeBound(schedule.timesteps());
  }

  private Map<String, Object> toJsonFields(Evidence.HeldOutResult heldOutResult) {
    Candidate candidate = heldOutResult.candidate();
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("origin", candidate.origin());
    fields.put("solver", candidate.schedule().solver().toString());
    fields.put("timesteps", candidate.schedule().timesteps());
    fields.put("error", toFiniteOrNull(candidate.error().mean()));
    fields.put("standard_error", toFiniteOrNull(candidate.error().standardError()));
    fields.put("seeds", candidate.error().seedCount());
    fields.put("evaluations", candidate.schedule().countEvaluations(model));
    heldOutResult.loss().ifPresent(loss -> fields.put("loss", toFiniteOrNull(loss)));
    heldOutResult.featureGap().ifPresent(gap -> fields.put("feature_gap", toFiniteOrNull(gap)));
    return fields;
  }

  /** Returns null for a non-finite {@code value}, which omits its field from the JSON. */
  private static @Nullable Double toFiniteOrNull(double value) {
    return Double.isFinite(value) ? value : null;
  }
}
