package adastep.solver.internal;

import adastep.BadInputException;
import adastep.backend.Purpose;
import adastep.backend.StepRow;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction.Coefficients;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.util.Arrays;
import java.util.List;

/** Computes the step kernel's coefficients for each step of a schedule, by its solver's formula. */
final class SolverCoefficients {
  private static final double[][] ADAMS_BASHFORTH_COEFFICIENTS = {
    {1},
    {3 / 2.0, -1 / 2.0},
    {23 / 12.0, -16 / 12.0, 5 / 12.0},
    {55 / 24.0, -59 / 24.0, 37 / 24.0, -9 / 24.0}
  };

  /** Below this step count, diffusers lowers the order of the last two steps. */
  private static final int LOWER_ORDER_STEP_THRESHOLD = 15;

  private static final int LMS_ORDER = 4;

  private final ModelSpec spec;
  private final Schedule schedule;
  private final List<Level> levels;

  SolverCoefficients(ModelSpec spec, Schedule schedule) {
    this.spec = spec;
    this.schedule = schedule;
    // Rejects levels where the prediction type is undefined, before withFiniteLambda replaces them.
    schedule.levels().forEach(spec.prediction()::computeSampleCoefficients);
    this.levels =
        switch (schedule.solver()) {
          case DPMPP_2M, DPMPP_3M, DPMPP_2M_SDE, UNIPC, DPMPP_2S, DEIS, LMS ->
              schedule.levels().stream().map(SolverCoefficients::withFiniteLambda).toList();
          default -> schedule.levels();
        };
  }

  StepRow computeRow(int i) {
    StepRow row =
        switch (schedule.solver()) {
          case EULER_MARUYAMA -> computeEulerMaruyamaRow(i);
          case DDIM -> computeDdimRow(i);
          case DDPM -> computeDdpmRow(i);
          case DPMPP_2M ->
              createMultistepRow(
                  getInterval(i).computeStateWeight(),
                  computeSecondOrderWeights(i, getInterval(i).computePredictionWeight()));
          case DPMPP_3M ->
              createMultistepRow(getInterval(i).computeStateWeight(), computeThirdOrderWeights(i));
          case DPMPP_2M_SDE -> computeDpmSdeRow(i);
          case UNIPC -> computeUnipcRow(i);
          case IPNDM -> computeIpndmRow(i);
          case FITTED -> createFittedRow(schedule.weights().get(i));
          case DPMPP_1 ->
              StepRow.of(
                  getInterval(i).computeStateWeight(), 0, getInterval(i).computePredictionWeight());
          case DPMPP_2S -> computeDpmSinglestepRow(i);
          case DEIS -> computeDeisRow(i);
          case LMS -> computeLmsRow(i);
          case CONSISTENCY -> computeConsistencyRow(i);
        };
    Coefficients sampleCoefficients = spec.prediction().computeSampleCoefficients(levels.get(i));
    return row.withPrediction(
        sampleCoefficients.stateWeight(), sampleCoefficients.outputWeight(), schedule.clip());
  }

  // Eq. 4 holds for x / s with s = hypot(alpha, sigma), whose score is -(x - alpha x0) s / sigma^2.
  private StepRow computeEulerMaruyamaRow(int i) {
    Level sourceLevel = levels.get(i);
    double h = getInterval(i).computePaperTimeStep();
    double targetStdDev = getInterval(i).to().computeStandardDeviation();
    double stateWeight = targetStdDev * (1 + h) / sourceLevel.computeStandardDeviation();
    double noiseWeight =
        -2 * h * targetStdDev * sourceLevel.computeStandardDeviation() / sourceLevel.sigma();
    StepRow row =
        schedule.isClippingEnabled()
            ? StepRow.of(
                stateWeight + noiseWeight / sourceLevel.sigma(),
                0,
                -noiseWeight * sourceLevel.alpha() / sourceLevel.sigma())
            : createRawNoiseRow(sourceLevel, stateWeight, noiseWeight, 0);
    return row.withNoise(targetStdDev * Math.sqrt(2 * h), Purpose.STEP, i);
  }

  private StepRow computeDdimRow(int i) {
    StepInterval interval = getInterval(i);
    double addedNoiseFraction =
        endsAtCleanLevel(i) ? 0 : schedule.eta() * interval.computePosteriorFraction();
    if (addedNoiseFraction > 1) {
      throw new BadInputException(
          "eta %s adds more noise than the total at timestep %s: reduce eta, for example to 1"
              .formatted(schedule.eta(), NoiseScale.formatNumber(interval.to().time())));
    }
    double retainedSigma =
        interval.to().sigma() * Math.sqrt(1 - addedNoiseFraction * addedNoiseFraction);
    return createRawNoiseRow(interval.from(), 0, retainedSigma, interval.to().alpha())
        .withNoise(interval.to().sigma() * addedNoiseFraction, Purpose.STEP, i);
  }

  private StepRow computeDdpmRow(int i) {
    StepInterval interval = getInterval(i);
    double posteriorFraction = interval.computePosteriorFraction();
    StepRow meanRow =
        StepRow.of(
            interval.computeStateWeight() * interval.computeDecay(),
            0,
            interval.to().alpha() * posteriorFraction * posteriorFraction);
    if (endsAtCleanLevel(i) || posteriorFraction == 0) {
      return meanRow;
    }
    double smallSigma = interval.to().sigma() * posteriorFraction;
    double largeSigma = interval.from().sigma() * posteriorFraction;
    return switch (spec.sampling().variance()) {
      case FIXED_SMALL -> meanRow.withNoise(smallSigma, Purpose.STEP, i);
      case FIXED_LARGE -> meanRow.withNoise(largeSigma, Purpose.STEP, i);
      case LEARNED_RANGE ->
          meanRow
              .withNoise(Math.sqrt(smallSigma * largeSigma), Purpose.STEP, i)
              .withLearnedVariance(Math.log(largeSigma / smallSigma) / 2);
      case UNSUPPORTED ->
          throw new BadInputException(
              "the ddpm solver needs a variance_type of fixed_small, fixed_small_log or fixed_large in the scheduler config, or learned_range with out_channels = 2 * in_channels: use ddim, with eta=1 for the same noise as fixed_small");
    };
  }

  private StepRow computeDpmSdeRow(int i) {
    StepInterval interval = getInterval(i);
    double posteriorFraction = interval.computePosteriorFraction();
    return createMultistepRow(
            interval.computeStateWeight() * interval.computeDecay(),
            computeSecondOrderWeights(
                i, interval.to().alpha() * posteriorFraction * posteriorFraction))
        .withNoise(interval.to().sigma() * posteriorFraction, Purpose.STEP, i);
  }

  /** Returns {@code gain} times the prediction, extrapolated to the midpoint of step {@code i}. */
  private double[] computeSecondOrderWeights(int i, double gain) {
    if (i == 0 || isFirstOrderFinalStep(i)) {
      return new double[] {gain};
    }
    double extrapolationFactor =
        getInterval(i).computeLambdaStep() / getInterval(i - 1).computeLambdaStep() / 2;
    return new double[] {gain * (1 + extrapolationFactor), -gain * extrapolationFactor};
  }

  private double[] computeThirdOrderWeights(int i) {
    StepInterval interval = getInterval(i);
    if (i < 2 || isFirstOrderFinalStep(i) || (hasLowerOrderEnd() && isLastStep(i + 1))) {
      return computeSecondOrderWeights(i, interval.computePredictionWeight());
    }
    double h = interval.computeLambdaStep();
    double r0 = getInterval(i - 1).computeLambdaStep() / h;
    double r1 = getInterval(i - 2).computeLambdaStep() / h;
    double slopeWeight = interval.to().alpha() * (Math.expm1(-h) / h + 1);
    double curvatureWeight =
        (slopeWeight * r0 - (slopeWeight / h - interval.to().alpha() / 2)) / (r0 + r1);
    double newerWeight = (slopeWeight + curvatureWeight) / r0;
    double olderWeight = -curvatureWeight / r1;
    return new double[] {
      interval.computePredictionWeight() + newerWeight, olderWeight - newerWeight, -olderWeight
    };
  }

  // The corrector and the predictor have the same weight on the previous state. The correction
  // therefore only adds predictions to the model's input, and no previous state is stored.
  private StepRow computeUnipcRow(int i) {
    StepInterval interval = getInterval(i);
    double[] weights =
        Arrays.copyOf(
            computeSecondOrderWeights(i, interval.computePredictionWeight()), Math.min(i + 1, 3));
    if (i > 0) {
      double gain = interval.computeStateWeight() * getInterval(i - 1).computePredictionWeight();
      double newerWeight = 0.5;
      if (i > 1) {
        double h = getInterval(i - 1).computeLambdaStep();
        double r = -getInterval(i - 2).computeLambdaStep() / h;
        double phi = -Math.expm1(-h) / h - 1;
        double rhs1 = phi / Math.expm1(-h);
        double rhs2 = (-2 * phi / h - 1) / Math.expm1(-h);
        double olderWeight = (rhs1 - rhs2) / (1 - r);
        newerWeight = rhs1 - olderWeight;
        weights[2] += gain * (olderWeight - 0.5) / r;
        weights[1] -= gain * (olderWeight - 0.5) / r;
      }
      weights[0] += gain * newerWeight;
      weights[1] -= gain * newerWeight;
    }
    return createMultistepRow(interval.computeStateWeight(), weights);
  }

  // A first-order step plus the extrapolation of the noise, which is derived from the clipped x0.
  private StepRow computeIpndmRow(int i) {
    double[] coefficients =
        ADAMS_BASHFORTH_COEFFICIENTS[
            isLastStep(i) ? 0 : Math.min(i, ADAMS_BASHFORTH_COEFFICIENTS.length - 1)];
    double stepSize = computeNoiseRatio(getInterval(i).to()) - computeNoiseRatio(levels.get(i));
    return createNoiseHistoryRow(
        i, Arrays.stream(coefficients).skip(1).map(weight -> stepSize * weight).toArray());
  }

  // The state before the midpoint is derived from the current state and the previous prediction, so
  // it is not stored.
  private StepRow computeDpmSinglestepRow(int i) {
    StepInterval interval = getInterval(i);
    if (i % 2 == 0 || endsAtCleanLevel(i)) {
      return createMultistepRow(
          interval.computeStateWeight(), new double[] {interval.computePredictionWeight()});
    }
    StepInterval fullInterval = new StepInterval(levels.get(i - 1), interval.to());
    double differenceWeight =
        fullInterval.computePredictionWeight()
            * fullInterval.computeLambdaStep()
            / getInterval(i - 1).computeLambdaStep()
            / 2;
    return createMultistepRow(
        interval.computeStateWeight(),
        new double[] {differenceWeight, interval.computePredictionWeight() - differenceWeight});
  }

  private StepRow computeDeisRow(int i) {
    if (i == 0 || isFirstOrderFinalStep(i)) {
      return createNoiseHistoryRow(i);
    }
    double sourceNoiseRatio = computeNoiseRatio(levels.get(i));
    double targetNoiseRatio = computeNoiseRatio(getInterval(i).to());
    // The integral of ln(ratio / sourceNoiseRatio) over the step, divided by that logarithm at the
    // previous level.
    return createNoiseHistoryRow(
        i,
        (sourceNoiseRatio - targetNoiseRatio * (1 + getInterval(i).computeLambdaStep()))
            / getInterval(i - 1).computeLambdaStep());
  }

  // Simpson's rule is exact for the Lagrange polynomials, whose degree is at most 3.
  private StepRow computeLmsRow(int i) {
    double[] nodes = new double[Math.min(i + 1, LMS_ORDER)];
    Arrays.setAll(nodes, j -> computeNoiseRatio(levels.get(i - j)));
    double targetNoiseRatio = computeNoiseRatio(getInterval(i).to());
    double[] historyWeights = new double[nodes.length - 1];
    for (int j = 1; j < nodes.length; j++) {
      double midpointValue = evaluateLagrangeBasis(nodes, j, (nodes[0] + targetNoiseRatio) / 2);
      historyWeights[j - 1] =
          (targetNoiseRatio - nodes[0])
              * (4 * midpointValue + evaluateLagrangeBasis(nodes, j, targetNoiseRatio))
              / 6;
    }
    return createNoiseHistoryRow(i, historyWeights);
  }

  private static double evaluateLagrangeBasis(double[] nodes, int index, double point) {
    double product = 1;
    for (int k = 0; k < nodes.length; k++) {
      product *= k == index ? 1 : (point - nodes[k]) / (nodes[index] - nodes[k]);
    }
    return product;
  }

  /**
   * Returns a first-order step plus, in {@code x / alpha}, {@code historyWeights[j]} times the
   * difference between the noise of step {@code i - j - 1} and that of step {@code i}. Each noise
   * is derived from the clipped prediction.
   */
  private StepRow createNoiseHistoryRow(int i, double... historyWeights) {
    StepInterval interval = getInterval(i);
    Level sourceLevel = interval.from();
    double[] scaledHistoryWeights =
        Arrays.stream(historyWeights).map(weight -> interval.to().alpha() * weight).toArray();
    double currentWeight = -Arrays.stream(scaledHistoryWeights).sum() / sourceLevel.sigma();
    return StepRow.of(
            interval.computeStateWeight() + currentWeight,
            0,
            interval.computePredictionWeight() - currentWeight * sourceLevel.alpha())
        .withHistory(scaledHistoryWeights)
        .withRecord(1 / sourceLevel.sigma(), -sourceLevel.alpha() / sourceLevel.sigma());
  }

  // A consistency model's prediction retains the noise of the scale's minimum sigma.
  private StepRow computeConsistencyRow(int i) {
    Level targetLevel = getInterval(i).to();
    double minSigma = spec.isConsistencyModel() ? spec.scale().getMinTimestep() : 0;
    double variance = Math.max(0, targetLevel.sigma() * targetLevel.sigma() - minSigma * minSigma);
    return StepRow.of(0, 0, targetLevel.alpha()).withNoise(Math.sqrt(variance), Purpose.STEP, i);
  }

  private static double computeNoiseRatio(Level level) {
    return level.sigma() / level.alpha();
  }

  private static StepRow createFittedRow(List<Double> weights) {
    return createMultistepRow(
        weights.getFirst(), weights.stream().skip(1).mapToDouble(Double::doubleValue).toArray());
  }

  /** Returns a row on the state and the clipped predictions, the newest first. */
  private static StepRow createMultistepRow(double stateWeight, double[] predictionWeights) {
    return StepRow.of(stateWeight, 0, predictionWeights[0])
        .withHistory(Arrays.copyOfRange(predictionWeights, 1, predictionWeights.length))
        .withRecord(0, 1);
  }

  /** Returns a row on the state, the model's noise before any clipping, and the prediction. */
  private StepRow createRawNoiseRow(
      Level level, double stateWeight, double noiseWeight, double predictionWeight) {
    Coefficients noiseCoefficients = spec.prediction().computeNoiseCoefficients(level);
    return StepRow.of(
        stateWeight + noiseWeight * noiseCoefficients.stateWeight(),
        noiseWeight * noiseCoefficients.outputWeight(),
        predictionWeight);
  }

  private StepInterval getInterval(int i) {
    return new StepInterval(
        levels.get(i), isLastStep(i) ? schedule.finalLevel() : levels.get(i + 1));
  }

  /** Diffusers compares the step count before an image-to-image schedule is cut. */
  private boolean hasLowerOrderEnd() {
    return (int) ((LOWER_ORDER_STEP_THRESHOLD - 1) * schedule.strength().orElse(1))
        >= levels.size();
  }

  private boolean isLastStep(int i) {
    return i == levels.size() - 1;
  }

  private boolean endsAtCleanLevel(int i) {
    return getInterval(i).to().sigma() == 0;
  }

  /**
   * Follows diffusers' {@code lower_order_final}. A step of length 0 is the identity at any order.
   */
  private boolean isFirstOrderFinalStep(int i) {
    return isLastStep(i)
        && (endsAtCleanLevel(i)
            || hasLowerOrderEnd()
            || schedule.solver() == Solver.UNIPC
            || getInterval(i).computeLambdaStep() <= 0);
  }

  /**
   * Replaces zero SNR by alphaBar = 2^-24, as diffusers does for the solvers that step in lambda.
   */
  private static Level withFiniteLambda(Level level) {
    return level.alpha() > 0
        ? level
        : new Level(0x1p-12 * level.sigma(), Math.sqrt(1 - 0x1p-24) * level.sigma(), level.time());
  }
}
