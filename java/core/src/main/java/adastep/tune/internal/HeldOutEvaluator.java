package adastep.tune.internal;

import adastep.solver.Schedule;
import adastep.tune.Candidate;
import adastep.tune.Convergence;
import adastep.tune.DataFeatures;
import adastep.tune.Estimate;
import adastep.tune.Evidence.HeldOutResult;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Measures proposals on the held-out seeds, and caches each schedule's result. */
final class HeldOutEvaluator {
  private static final int PREVIEW_COUNT = 16;
  private static final int MAX_CONVERGENCE_SEEDS = 32;
  private static final int MIN_CONVERGENCE_SEEDS = 4;
  private static final int STEP_DOUBLING_COUNT = 3;

  @SuppressWarnings("ArrayRecordComponent") // Instances are never compared for equality.
  private record Evaluation(
      double[] errors,
      double loss,
      List<float[]> previews,
      Optional<FeatureMeanDistance> featureDistance) {}

  private final ScheduleEvaluator evaluator;
  private final ReferenceSet references;
  private final Objective objective;
  private final @Nullable DataFeatures targetFeatures;
  private final Map<Schedule, Evaluation> evaluations = new HashMap<>();

  HeldOutEvaluator(ScheduleEvaluator evaluator, ReferenceSet references, Objective objective) {
    this.evaluator = evaluator;
    this.references = references;
    this.objective = objective;
    targetFeatures = objective.getDataFeatures();
  }

  /** Returns the mean error plus one standard error. */
  double computeErrorUpperBound(ScheduleProposal proposal) {
    Estimate error = Estimate.of(evaluateProposal(proposal).errors());
    return error.mean() + error.standardError();
  }

  /**
   * Selects by the loss, or by feature distance if {@code targetFeatures} is non-null. Feature
   * distances on few seeds are noisy, so the first proposal, which was optimized for {@code
   * targetFeatures}, is replaced only by a significantly better one.
   */
  ScheduleProposal selectBestProposal(List<ScheduleProposal> proposals) {
    if (targetFeatures == null) {
      return proposals.stream()
          .min(Comparator.comparingDouble(proposal -> evaluateProposal(proposal).loss()))
          .orElseThrow();
    }
    Function<ScheduleProposal, FeatureMeanDistance> distanceFunction =
        proposal -> evaluateProposal(proposal).featureDistance().orElseThrow();
    FeatureMeanDistance firstDistance = distanceFunction.apply(proposals.getFirst());
    return proposals.stream()
        .filter(proposal -> distanceFunction.apply(proposal).isSignificantlyBelow(firstDistance))
        .min(Comparator.comparingDouble(proposal -> distanceFunction.apply(proposal).computeMean()))
        .orElse(proposals.getFirst());
  }

  HeldOutResult toHeldOutResult(ScheduleProposal proposal) {
    Evaluation evaluation = evaluateProposal(proposal);
    return new HeldOutResult(
        proposal.toCandidate(evaluation.errors()),
        evaluation.previews(),
        objective.getTeacherLoss().usesFeatures()
            ? OptionalDouble.of(evaluation.loss())
            : OptionalDouble.empty(),
        evaluation.featureDistance().stream()
            .mapToDouble(FeatureMeanDistance::computeMean)
            .findAny());
  }

  /**
   * Measures the spacing and solver of {@code stockProposal} at 1/2 to 8 times the steps of {@code
   * selectedProposal}, within {@code maxCalls}.
   */
  Convergence measureConvergence(
      ScheduleProposal selectedProposal,
      ScheduleProposal stockProposal,
      ScheduleFactory factory,
      long maxCalls) {
    int steps = selectedProposal.schedule().steps();
    int maxSteps = factory.computeMaxSteps();
    List<ScheduleProposal> curveProposals =
        new ArrayList<>(
            IntStream.rangeClosed(0, STEP_DOUBLING_COUNT + 1)
                .map(exponent -> Math.max(1, Math.min(maxSteps, (steps << exponent) / 2)))
                .distinct()
                .boxed()
                .flatMap(count ->
                    count == steps
                        ? Stream.of(stockProposal)
                        : factory.createWithStepCount(stockProposal, count).stream())
                .toList());
    long callsPerSeed =
        curveProposals.stream().mapToLong(proposal -> proposal.schedule().steps()).sum();
    int minSeedCount = Math.min(MIN_CONVERGENCE_SEEDS, references.size());
    while (curveProposals.size() > 1 && callsPerSeed * minSeedCount > maxCalls) {
      callsPerSeed -= curveProposals.removeLast().schedule().steps();
    }
    ReferenceSet subset =
        references.slice(0, Math.clamp(maxCalls / callsPerSeed, 1, MAX_CONVERGENCE_SEEDS));
    List<Candidate> baselineCurve =
        curveProposals.stream()
            .map(baseline ->
                baseline.toCandidate(evaluator.computeErrors(baseline.schedule(), subset)))
            .toList();
    double[] selectedErrors =
        Arrays.copyOf(evaluateProposal(selectedProposal).errors(), subset.size());
    return new Convergence(baselineCurve, selectedProposal.toCandidate(selectedErrors));
  }

  /**
   * Returns the first {@link #PREVIEW_COUNT} entries of {@code samples}, for display in a report.
   */
  static List<float[]> selectPreviews(List<float[]> samples) {
    return samples.stream().limit(PREVIEW_COUNT).toList();
  }

  private Evaluation evaluateProposal(ScheduleProposal proposal) {
    return evaluations.computeIfAbsent(
        proposal.schedule(),
        schedule -> {
          List<float[]> samples =
              evaluator.computeSamples(schedule, references.firstIndex(), references.size());
          double[] errors = evaluator.computeErrors(samples, references);
          TuningLoss loss = objective.getTeacherLoss();
          return new Evaluation(
              errors,
              loss.usesFeatures()
                  ? loss.computeLoss(loss.computeResiduals(samples, references))
                  : Estimate.of(errors).mean(),
              selectPreviews(samples),
              computeFeatureDistance(samples, errors));
        });
  }

  private Optional<FeatureMeanDistance> computeFeatureDistance(
      List<float[]> samples, double[] errors) {
    if (targetFeatures == null) {
      return Optional.empty();
    }
    return Optional.of(
        Double.isFinite(Estimate.of(errors).mean())
            ? FeatureMeanDistance.of(targetFeatures, targetFeatures.extractor().apply(samples))
            : FeatureMeanDistance.NON_FINITE);
  }
}
