package adastep.tune;

import adastep.BadInputException;
import adastep.data.SampleSource;
import adastep.model.Condition;
import adastep.model.ModelSpec;
import adastep.model.ScoreModel;
import adastep.schedule.LossProfile;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.solver.internal.StepTable;
import adastep.tune.internal.BudgetAllocation;
import adastep.tune.internal.ScheduleFactory;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The settings of {@link Tuner}, whose setters document them.
 *
 * @param unsplitModel the model with its conditions in their original order, which is that of
 *     {@code data}
 * @param stepCounts in increasing order; ignored if {@code tolerance} is positive
 * @param distance a distance that replaces both RMS and the model's features, or null
 */
record TuningSettings(
    ScheduleFactory factory,
    ScoreModel unsplitModel,
    List<Integer> stepCounts,
    double tolerance,
    Method method,
    @Nullable Long budget,
    long seed,
    @Nullable Distance distance,
    boolean alwaysUsesFeatures,
    @Nullable Supplier<DataFeatures> featuresSupplier,
    BoundSettings boundSettings,
    @Nullable SampleSource data,
    @Nullable LossProfile profile,
    @Nullable Path teacherDirectory,
    boolean evaluationEnabled) {
  /** The maximum step count that a tolerance search tries. */
  private static final int MAX_STEPS_FOR_TOLERANCE = 31;

  /** A smaller sample gives too few residuals per seed for the default budget. */
  private static final int MIN_SAMPLE_ELEMENTS = 512;

  /** Throws a {@link BadInputException} for invalid settings. It does not call the model. */
  void validateSettings() {
    ModelSpec spec = factory.model().spec();
    if (spec.isConsistencyModel()) {
      throw new BadInputException(
          "a consistency model has no many-step ODE solution to tune towards: sample it with --steps or --timesteps");
    }
    if (factory.solver() == Solver.FITTED && factory.eta() != 0) {
      throw new BadInputException(
          "eta applies to ddim only; got eta=" + factory.eta() + ", solver=fitted");
    }
    List<Condition> conditions = factory.model().getConditions();
    if (factory.strength() != null
        && (conditions.isEmpty() || !conditions.stream().allMatch(Condition::hasImage))) {
      throw new BadInputException(
          "strength=%s requires a model whose conditions all have an image: pass --image, or use Model.withConditions"
              .formatted(factory.strength()));
    }
    if (factory.strength() == null
        && conditions.stream()
            .anyMatch(condition -> condition.hasImage() && !condition.hasMask())) {
      throw new BadInputException(
          "a condition has an image without a mask, which requires Tuner.strength");
    }
    if (tolerance > 0 && method != Method.AUTO) {
      throw new BadInputException("tolerance requires method=auto; got " + method);
    }
    if (featuresSupplier != null
        && (tolerance > 0 || (method != Method.AUTO && method != Method.SEARCH))) {
      throw new BadInputException(
          "tuning towards the data's features requires a step count, no tolerance, and method auto or search; got method=%s, tolerance=%s"
              .formatted(method, tolerance));
    }
    listMaxStepCounts().forEach(steps -> validateStepCount(spec, steps));
  }

  /** Returns the step counts, or with a tolerance the largest one to try. */
  List<Integer> listMaxStepCounts() {
    if (tolerance == 0) {
      return stepCounts;
    }
    int budgetStepLimit =
        budget == null ? Integer.MAX_VALUE : BudgetAllocation.computeMaxSteps(budget);
    return List.of(
        Math.min(Math.min(MAX_STEPS_FOR_TOLERANCE, budgetStepLimit), factory.computeMaxSteps()));
  }

  /** Returns the maximum number of model calls for all step counts together. */
  long computeTotalBudget() {
    if (budget != null) {
      return budget;
    }
    boolean tunesGuidance =
        (method == Method.AUTO || method == Method.SEARCH) && factory.allowsStepGuidance();
    boolean hasExtraStage = tolerance > 0 || featuresSupplier != null || tunesGuidance;
    boolean hasSmallSamples = factory.model().spec().shape().elements() < MIN_SAMPLE_ELEMENTS;
    return (hasExtraStage || hasSmallSamples ? 2 : 1)
        * BudgetAllocation.computeDefaultBudget(listMaxStepCounts());
  }

  /** Returns the allocation of {@code steps}, whose teacher is that of the largest step count. */
  BudgetAllocation allocateBudget(int steps) {
    BudgetAllocation allocation =
        BudgetAllocation.ofSharedTeacher(
            computeTotalBudget(),
            listMaxStepCounts(),
            steps,
            factory.model().spec().shape().elements(),
            Runtime.getRuntime().maxMemory());
    return tolerance > 0 ? allocation.adjustForTolerance() : allocation;
  }

  private void validateStepCount(ModelSpec spec, int steps) {
    Schedule baseline = factory.createBaseline(steps).schedule();
    StepTable.of(spec, baseline);
    if (method == Method.TRAJECTORY && baseline.isStochastic()) {
      throw new BadInputException(
          "method=trajectory requires a deterministic solver, but %s adds noise: use search, auto or the paper's methods"
              .formatted(baseline.solver()));
    }
    // Throws if the profile does not match the model, or if the bound is initially infinite.
    boolean startsFromBaseline = method.usesBoundOnly() && factory.startsAtZeroSnr();
    boundSettings
        .createBoundTuner(spec.scale(), profile)
        .computeBound(
            startsFromBaseline ? baseline.timesteps() : factory.computeInitialTimesteps(steps));
    if (profile != null) {
      profile.requireCoverage(spec.scale().getMinTimestep(), baseline.timesteps()[0]);
    }
    BudgetAllocation allocation = allocateBudget(steps);
    if (featuresSupplier != null) {
      allocation.requireFeatureTuningBudget(steps, computeTotalBudget());
    }
  }
}
