package adastep.tune.internal;

import adastep.BadInputException;
import java.util.List;

/**
 * The division of a budget of model calls between the tuning stages. It does not depend on timing,
 * so the schedule is deterministic for a given seed and budget unless the heap size limits the seed
 * count.
 */
public record BudgetAllocation(
    long budget, int teacherSteps, int trainingSeedCount, int heldOutSeedCount) {
  /**
   * The candidates are the baseline, GC, the model's scheduler, the best spacing, the best other
   * method, and the optimized schedule.
   */
  static final int FINAL_CANDIDATE_COUNT = 6;

  private static final double TEACHER_FRACTION = 0.22;
  private static final double HELD_OUT_FRACTION = 0.3;
  private static final double TOLERANCE_HELD_OUT_FRACTION = 0.4;
  private static final double CONVERGENCE_FRACTION = 0.055;
  private static final double FEATURE_TUNING_FRACTION = 0.2;

  /** The fraction of a step count's default budget that remains if another runs the teacher. */
  private static final double SHARED_TEACHER_BUDGET_FRACTION = 0.75;

  private static final long MIN_FEATURE_TUNING_BUDGET = 2_400;
  private static final long MIN_FEATURE_TUNING_BUDGET_PER_STEP = 360;
  private static final int MIN_SEEDS = 5;

  /** A standard error requires two seeds. */
  private static final int MIN_HELD_OUT_SEEDS = 2;

  private static final int MAX_SEEDS = 640;

  /** {@code teacherSteps} is reduced to keep the seed count at or above this value. */
  private static final int PREFERRED_MIN_SEEDS = 16;

  /** Limits the teacher's samples to 256 MiB of heap. */
  private static final long MAX_SAMPLE_FLOATS = 1 << 26;

  /** The teacher's sample, a candidate's sample, and an initial state. */
  private static final int SAMPLES_PER_SEED = 3;

  /** Returns the default for {@code stepCounts}, which are in increasing order. */
  public static long computeDefaultBudget(List<Integer> stepCounts) {
    long largestBudget = computeDefaultBudget(stepCounts.getLast());
    return largestBudget
        + (long) (SHARED_TEACHER_BUDGET_FRACTION * (sumDefaultBudgets(stepCounts) - largestBudget));
  }

  /** Returns the fraction of the calls for {@code stepCounts} that the first one may use. */
  public static double computeFirstShare(List<Integer> stepCounts) {
    return (double) computeDefaultBudget(stepCounts.getFirst()) / sumDefaultBudgets(stepCounts);
  }

  private static long sumDefaultBudgets(List<Integer> stepCounts) {
    return stepCounts.stream().mapToLong(BudgetAllocation::computeDefaultBudget).sum();
  }

  private static long computeDefaultBudget(int steps) {
    return Math.max(computeMinBudget(steps), Math.clamp(1_200L * steps, 6_000, 30_000));
  }

  /** Returns the maximum step count that {@code budget} supports, with a minimum of 1. */
  public static int computeMaxSteps(long budget) {
    return (int) Math.max(1, TEACHER_FRACTION * budget / (2 * MIN_SEEDS));
  }

  /**
   * Returns the allocation of {@code steps}, one of {@code stepCounts}. Budgets are proportional to
   * their defaults, and the teacher is that of the largest count.
   */
  public static BudgetAllocation ofSharedTeacher(
      long totalBudget, List<Integer> stepCounts, int steps, int elementCount, long heapBytes) {
    int maxSteps = stepCounts.getLast();
    double defaultTotal = (double) computeDefaultBudget(stepCounts);
    double teacherShare = computeDefaultBudget(maxSteps) / defaultTotal;
    long minTotal = (long) Math.ceil(computeMinBudget(maxSteps) / teacherShare);
    if (totalBudget < minTotal) {
      throw new BadInputException(
          "a budget of %d model calls is too small for %s steps: a teacher run of %d steps on %d seeds and the evaluation against it require %d"
              .formatted(
                  totalBudget,
                  stepCounts.size() == 1 ? maxSteps : stepCounts,
                  computeMinTeacherSteps(maxSteps),
                  MIN_SEEDS,
                  minTotal));
    }
    BudgetAllocation teacher =
        of((long) (teacherShare * totalBudget), maxSteps, elementCount, heapBytes);
    return new BudgetAllocation(
        (long) (computeDefaultBudget(steps) / defaultTotal * totalBudget),
        teacher.teacherSteps,
        teacher.trainingSeedCount,
        teacher.heldOutSeedCount);
  }

  static BudgetAllocation of(long budget, int steps, int elementCount, long heapBytes) {
    double teacherCalls = TEACHER_FRACTION * budget;
    int maxTeacherSteps = Math.max(Teacher.DEFAULT_STEPS, 3 * steps);
    int teacherSteps =
        (int)
            Math.max(
                computeMinTeacherSteps(steps),
                Math.min(maxTeacherSteps, teacherCalls / PREFERRED_MIN_SEEDS));
    double seedLimit =
        Math.min(teacherCalls / teacherSteps, (double) MAX_SAMPLE_FLOATS / elementCount);
    int seedCount = (int) Math.clamp(seedLimit, MIN_SEEDS, MAX_SEEDS);
    while (seedCount > MIN_SEEDS
        && estimateHeapBytes(seedCount, teacherSteps, elementCount) > heapBytes / 2) {
      seedCount--;
    }
    int heldOutCount = Math.max(MIN_HELD_OUT_SEEDS, (int) (HELD_OUT_FRACTION * seedCount));
    return new BudgetAllocation(budget, teacherSteps, seedCount - heldOutCount, heldOutCount);
  }

  /** Returns a copy with more of its seeds held out, because they decide on a tolerance. */
  public BudgetAllocation adjustForTolerance() {
    int seedCount = trainingSeedCount + heldOutSeedCount;
    int heldOutCount = (int) (TOLERANCE_HELD_OUT_FRACTION * seedCount);
    return new BudgetAllocation(budget, teacherSteps, seedCount - heldOutCount, heldOutCount);
  }

  /** Returns the heap usage of the seeds' samples and of the teacher's paths. */
  private static long estimateHeapBytes(int seedCount, int teacherSteps, int elementCount) {
    // A path stores a subsample of the state and of the prediction at each step.
    long pathFloats = 2L * teacherSteps * Math.min(elementCount, ElementSubsample.MAX_ELEMENTS);
    long sampleFloats = (long) SAMPLES_PER_SEED * elementCount;
    return Float.BYTES
        * (seedCount * sampleFloats + Math.min(seedCount, Teacher.MAX_PATHS) * pathFloats);
  }

  /** Returns the calls reserved for the convergence curve. */
  long getConvergenceCalls() {
    return (long) (CONVERGENCE_FRACTION * budget);
  }

  /**
   * Returns the calls reserved for evaluation after the search. The features of each candidate's
   * sample and of its reference cost {@code featureCost} calls each.
   */
  long computeReservedCalls(int steps, double featureCost) {
    double callsPerSeed = FINAL_CANDIDATE_COUNT * (steps + featureCost) + featureCost;
    return (long) Math.ceil(callsPerSeed * heldOutSeedCount) + getConvergenceCalls();
  }

  /** Returns the calls reserved for tuning towards data features. */
  long getFeatureTuningCalls() {
    return allocateCalls(FEATURE_TUNING_FRACTION);
  }

  public static long computeMinFeatureTuningBudget(int steps) {
    return MIN_FEATURE_TUNING_BUDGET + MIN_FEATURE_TUNING_BUDGET_PER_STEP * steps;
  }

  /** Checks this allocation, which is a share of {@code totalBudget}. */
  public void requireFeatureTuningBudget(int steps, long totalBudget) {
    long minBudget = computeMinFeatureTuningBudget(steps);
    if (budget < minBudget) {
      throw new BadInputException(
          "a budget of %d model calls is too small to tune %d steps towards features: give a budget of at least %d"
              .formatted(totalBudget, steps, Math.ceilDiv(minBudget * totalBudget, budget)));
    }
  }

  public long allocateCalls(double fraction) {
    return (long) (fraction * budget);
  }

  private static int computeMinTeacherSteps(int steps) {
    return Math.max(16, 2 * steps);
  }

  private static long computeMinBudget(int steps) {
    return (long) Math.ceil(MIN_SEEDS * computeMinTeacherSteps(steps) / TEACHER_FRACTION);
  }
}
