package adastep.tune.internal;

import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.schedule.Spacing;
import adastep.schedule.internal.Timesteps;
import adastep.solver.Schedule;
import adastep.solver.internal.StepInterval;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;

/**
 * A schedule as a parameter vector: its timesteps and, for the fitted solver, each step's deviation
 * from first order as coefficients of {@link #computeDirections}. The directions scale with the
 * step size, so the weights adapt when a timestep changes. Each step's guidance scale is optional.
 */
public final class ScheduleParameters {
  /** The probe size and the update limit of a timestep, as fractions of the gap to its neighbor. */
  private static final double TIMESTEP_PROBE_FRACTION = 0.05;

  private static final double MAX_TIMESTEP_UPDATE_FRACTION = 0.4;

  /**
   * The finite-difference step sizes: above a 16-bit network's rounding error, and within the
   * linear range.
   */
  private static final double[] COEFFICIENT_PROBE_SIZES = {0.005, 0.02, 0.05, 0.05, 0.05};

  /** The probe size and the update limit of a guidance scale, as fractions of the scale. */
  private static final double GUIDANCE_PROBE_FRACTION = 0.05;

  private static final double MAX_GUIDANCE_UPDATE_FRACTION = 0.5;

  /**
   * The number of earlier predictions per step. A length of 4 increases the fitting cost for a
   * negligible error reduction.
   */
  private static final int HISTORY_LENGTH = 3;

  private final ModelSpec spec;
  private final NoiseScale scale;
  private final Schedule baseSchedule;
  private final boolean hasFittedWeights;

  /** The timesteps, followed by the coefficients of each step, and then by any guidance scales. */
  private final double[] values;

  private ScheduleParameters(
      ModelSpec spec, Schedule baseSchedule, boolean hasFittedWeights, double[] values) {
    this.spec = spec;
    this.scale = spec.scale();
    this.baseSchedule = baseSchedule;
    this.hasFittedWeights = hasFittedWeights;
    this.values = values;
  }

  /** Parameterizes only the timesteps of {@code schedule}. */
  public static ScheduleParameters ofTimesteps(ModelSpec spec, Schedule schedule) {
    return new ScheduleParameters(spec, schedule, false, schedule.timesteps());
  }

  /**
   * Parameterizes a fitted solver, initialized to first order on the timesteps of {@code schedule}.
   */
  static ScheduleParameters ofFirstOrder(ModelSpec spec, Schedule schedule) {
    int parameterCount = getCoefficientOffset(schedule.steps(), schedule.steps());
    return new ScheduleParameters(
        spec, schedule, true, Arrays.copyOf(schedule.timesteps(), parameterCount));
  }

  /** Returns a copy with a guidance scale for each step, initialized to {@code guidance}. */
  ScheduleParameters withStepGuidance(double guidance) {
    double[] newValues = Arrays.copyOf(values, getGuidanceOffset() + baseSchedule.steps());
    Arrays.fill(newValues, getGuidanceOffset(), newValues.length, guidance);
    return new ScheduleParameters(spec, baseSchedule, hasFittedWeights, newValues);
  }

  boolean isGuidanceScale(int index) {
    return index >= getGuidanceOffset();
  }

  StepInterval getInterval(int step) {
    return StepInterval.of(baseSchedule, step);
  }

  int getParameterCount() {
    return values.length;
  }

  double getValue(int index) {
    return values[index];
  }

  Schedule toSchedule() {
    Schedule schedule =
        baseSchedule.withGuidance(
            Arrays.stream(values, getGuidanceOffset(), values.length).boxed().toList());
    if (!hasFittedWeights) {
      return schedule;
    }
    List<List<Double>> weights = new ArrayList<>();
    for (int step = 0; step < baseSchedule.steps(); step++) {
      double[][] directions = computeDirections(step);
      double[] row = computeFirstOrderWeights(step);
      for (int d = 0; d < directions.length; d++) {
        for (int j = 0; j < row.length; j++) {
          row[j] += values[getCoefficientOffset(baseSchedule.steps(), step) + d] * directions[d][j];
        }
      }
      weights.add(Arrays.stream(row).boxed().toList());
    }
    return schedule.withWeights(weights);
  }

  /** Returns a step's first-order weights on the state and the predictions, the newest first. */
  double[] computeFirstOrderWeights(int step) {
    StepInterval interval = StepInterval.of(baseSchedule, step);
    return Arrays.copyOf(
        new double[] {interval.computeStateWeight(), interval.computePredictionWeight()},
        getWeightCount(step));
  }

  /**
   * Returns weight vectors for the noise, the prediction, and the differences of consecutive
   * predictions.
   */
  double[][] computeDirections(int step) {
    StepInterval interval = StepInterval.of(baseSchedule, step);
    double[][] directions = new double[getWeightCount(step)][getWeightCount(step)];
    directions[0][0] = step == baseSchedule.steps() - 1 ? 1 : interval.computeStateWeight();
    directions[0][1] = -directions[0][0] * interval.from().alpha();
    directions[1][1] = interval.computePredictionWeight();
    for (int d = 2; d < directions.length; d++) {
      directions[d][d - 1] =
          interval.computePredictionWeight()
              * computeAngleStep(interval)
              / computeAngleStep(StepInterval.of(baseSchedule, step - d + 1));
      directions[d][d] = -directions[d][d - 1];
    }
    return directions;
  }

  ScheduleParameters withCoefficients(int step, double[] coefficients) {
    double[] newValues = values.clone();
    System.arraycopy(
        coefficients,
        0,
        newValues,
        getCoefficientOffset(baseSchedule.steps(), step),
        getWeightCount(step));
    return new ScheduleParameters(spec, baseSchedule, hasFittedWeights, newValues);
  }

  /** Returns the last step whose model call does not depend on parameter {@code index}. */
  int getBranchStep(int index) {
    if (index < baseSchedule.steps()) {
      return index - 1;
    }
    if (isGuidanceScale(index)) {
      return index - getGuidanceOffset() - 1;
    }
    int step = 0;
    while (getCoefficientOffset(baseSchedule.steps(), step + 1) <= index) {
      step++;
    }
    return step;
  }

  /**
   * Returns a copy with parameter {@code index} perturbed, unless it is a timestep whose gaps to
   * both neighbors are too small.
   */
  ScheduleParameters perturbParameter(int index) {
    double[] newValues = values.clone();
    if (isGuidanceScale(index)) {
      newValues[index] *= 1 + GUIDANCE_PROBE_FRACTION;
      return withValues(newValues);
    }
    if (index >= baseSchedule.steps()) {
      newValues[index] +=
          COEFFICIENT_PROBE_SIZES[
              index - getCoefficientOffset(baseSchedule.steps(), getBranchStep(index))];
      return new ScheduleParameters(spec, baseSchedule, hasFittedWeights, newValues);
    }
    double gapBelow = getGapBelow(index);
    double gapAbove = getGapAbove(index);
    double delta =
        TIMESTEP_PROBE_FRACTION
            * (index == 0 ? Math.max(gapBelow, gapAbove) : Math.min(gapBelow, gapAbove));
    delta = scale.isDiscrete() ? Math.max(1, Math.rint(delta)) : delta;
    newValues[index] += delta < gapBelow ? -delta : delta < gapAbove ? delta : 0;
    return withValues(newValues);
  }

  /**
   * Rounds and limits the timestep part of {@code update}, so that timesteps stay on the scale and
   * in order.
   */
  public double[] constrainTimestepUpdate(double[] update) {
    double[] constrainedUpdate = new double[baseSchedule.steps()];
    for (int i = 0; i < constrainedUpdate.length; i++) {
      double maxIncrease =
          i == 0
              ? Math.min(MAX_TIMESTEP_UPDATE_FRACTION * getGapBelow(i), getGapAbove(i))
              : MAX_TIMESTEP_UPDATE_FRACTION * getGapAbove(i);
      double clampedUpdate =
          Math.max(
              -MAX_TIMESTEP_UPDATE_FRACTION * getGapBelow(i), Math.min(maxIncrease, update[i]));
      constrainedUpdate[i] = scale.findNearestTimestep(values[i] + clampedUpdate) - values[i];
    }
    return constrainedUpdate;
  }

  /**
   * Solves for all parameters, constrains the timesteps and guidance scales, then solves for the
   * coefficients again. The guidance scales at {@code unguidedIndices} become 1.
   */
  double[] solveUpdate(NormalEquations equations, double damping, Set<Integer> unguidedIndices) {
    double[] update = equations.createFreeUpdate();
    unguidedIndices.forEach(index -> update[index] = 1 - values[index]);
    double[] freeUpdate = equations.solveDampedSystem(damping, update);
    System.arraycopy(constrainTimestepUpdate(freeUpdate), 0, update, 0, baseSchedule.steps());
    for (int index = getGuidanceOffset(); index < values.length; index++) {
      if (!unguidedIndices.contains(index)) {
        double maxChange = MAX_GUIDANCE_UPDATE_FRACTION * values[index];
        update[index] =
            Math.clamp(freeUpdate[index], Math.max(-maxChange, 1 - values[index]), maxChange);
      }
    }
    return equations.solveDampedSystem(damping, update);
  }

  ScheduleParameters applyUpdate(double[] update) {
    double[] newValues = new double[values.length];
    Arrays.setAll(newValues, index -> values[index] + update[index]);
    return withValues(newValues);
  }

  private ScheduleParameters withValues(double[] newValues) {
    double[] timesteps =
        Timesteps.roundToDistinct(scale, Arrays.copyOf(newValues, baseSchedule.steps()));
    System.arraycopy(timesteps, 0, newValues, 0, timesteps.length);
    return new ScheduleParameters(
        spec, baseSchedule.withTimesteps(scale, timesteps), hasFittedWeights, newValues);
  }

  private int getGuidanceOffset() {
    int steps = baseSchedule.steps();
    return hasFittedWeights ? getCoefficientOffset(steps, steps) : steps;
  }

  private double getGapBelow(int timestepIndex) {
    double lowerBound = scale.getMinTimestep() - (scale.isDiscrete() ? 1 : 0);
    return values[timestepIndex]
        - (timestepIndex + 1 < baseSchedule.steps() ? values[timestepIndex + 1] : lowerBound);
  }

  private double getGapAbove(int timestepIndex) {
    return Math.max(
        0,
        (timestepIndex > 0 ? values[timestepIndex - 1] : Spacing.findMaxUsableTimestep(spec))
            - values[timestepIndex]);
  }

  /**
   * Returns the change of angle in the (alpha, sigma) plane, which is finite at both ends of any
   * scale.
   */
  private static double computeAngleStep(StepInterval interval) {
    return computeAngle(interval.from()) - computeAngle(interval.to());
  }

  private static double computeAngle(Level level) {
    return Math.atan2(level.sigma(), level.alpha());
  }

  private static int getWeightCount(int step) {
    return 2 + Math.min(step, HISTORY_LENGTH);
  }

  private static int getCoefficientOffset(int steps, int step) {
    int warmUpSteps = Math.min(step, HISTORY_LENGTH);
    return steps
        + warmUpSteps * (warmUpSteps + 3) / 2
        + (step - warmUpSteps) * getWeightCount(HISTORY_LENGTH);
  }
}
