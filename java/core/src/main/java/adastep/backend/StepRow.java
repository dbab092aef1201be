package adastep.backend;

import adastep.BadInputException;
import adastep.internal.Checks;
import java.util.Arrays;
import java.util.List;

/**
 * The coefficients of one {@link Kernels#step}. Every solver is a table of these rows.
 *
 * <pre>
 * x0     = clamp(p x + q output, -clip, clip)
 * next   = a x + b output + c x0 + sum(d[j] history[j]) + s exp(k variance) z
 * record = u x + v x0
 * </pre>
 *
 * {@code variance} is the second half of a learned-variance model's output, and is read only if
 * {@code k} is nonzero.
 *
 * @param p the weight of the state in {@code x0}
 * @param q the weight of the model output in {@code x0}
 * @param clip the maximum magnitude of {@code x0}; infinity disables clipping
 * @param a the weight of the state in {@code next}
 * @param b the weight of the model output in {@code next}
 * @param c the weight of {@code x0} in {@code next}
 * @param d the weights of at most {@link #MAX_HISTORY_LENGTH} previous records, newest first
 * @param s the scale of the noise {@code z}
 * @param k the weight of {@code variance} in the logarithm of the noise scale
 * @param u the weight of the state in {@code record}
 * @param v the weight of {@code x0} in {@code record}
 * @param purpose the noise stream of {@code z}
 * @param step the step index of {@code z}, in [0, {@link #MAX_STEP}]
 */
public record StepRow(
    double p,
    double q,
    double clip,
    double a,
    double b,
    double c,
    List<Double> d,
    double s,
    double k,
    double u,
    double v,
    Purpose purpose,
    int step) {
  /** The maximum number of previous records that a step reads. */
  public static final int MAX_HISTORY_LENGTH = 4;

  /** The maximum step index of noise, which takes 24 bits of the Philox counter. */
  public static final int MAX_STEP = (1 << 24) - 1;

  /** Validates {@code d} and {@code step}, and copies {@code d}. */
  public StepRow {
    d = List.copyOf(d);
    if (d.size() > MAX_HISTORY_LENGTH) {
      throw new BadInputException(
          "a step must have at most " + MAX_HISTORY_LENGTH + " history weights; got " + d.size());
    }
    checkStep(step);
  }

  /**
   * {@return the row {@code next = a x + b output + c x0}}
   *
   * @param a the weight of the state
   * @param b the weight of the model output
   * @param c the weight of the predicted clean sample
   */
  public static StepRow of(double a, double b, double c) {
    return new StepRow(
        0, 0, Double.POSITIVE_INFINITY, a, b, c, List.of(), 0, 0, 0, 0, Purpose.STEP, 0);
  }

  /**
   * {@return the paper's Eq. 4, {@code x + h (x + 2 score) + sqrt(2 h) z}} The model output must be
   * the score.
   *
   * @param h the step size, positive and finite
   * @param step the step index of {@code z}
   */
  public static StepRow eulerMaruyama(double h, int step) {
    Checks.requireFinitePositive("the step size h", h);
    return of(1 + h, 2 * h, 0).withNoise(Math.sqrt(2 * h), Purpose.STEP, step);
  }

  /**
   * {@return a copy with {@code x0 = clamp(p x + q output, -clip, clip)}}
   *
   * @param p the weight of the state
   * @param q the weight of the model output
   * @param clip the maximum magnitude; infinity disables clipping
   */
  public StepRow withPrediction(double p, double q, double clip) {
    return new StepRow(p, q, clip, a, b, c, d, s, k, u, v, purpose, step);
  }

  /**
   * {@return a copy that adds a weighted sum of previous records}
   *
   * @param weights at most {@link #MAX_HISTORY_LENGTH} weights, newest record first
   */
  public StepRow withHistory(double... weights) {
    List<Double> historyWeights = Arrays.stream(weights).boxed().toList();
    return new StepRow(p, q, clip, a, b, c, historyWeights, s, k, u, v, purpose, step);
  }

  /**
   * {@return a copy that adds the noise {@code s z}}
   *
   * @param s the scale of the noise
   * @param purpose the noise stream
   * @param step the step index of the noise
   */
  public StepRow withNoise(double s, Purpose purpose, int step) {
    return new StepRow(p, q, clip, a, b, c, d, s, k, u, v, purpose, step);
  }

  /**
   * {@return a copy whose noise is scaled by {@code exp(k variance)}}
   *
   * @param k the weight of the model's variance output
   */
  public StepRow withLearnedVariance(double k) {
    return new StepRow(p, q, clip, a, b, c, d, s, k, u, v, purpose, step);
  }

  /**
   * {@return a copy that records {@code u x + v x0} for later steps}
   *
   * @param u the weight of the state
   * @param v the weight of the predicted clean sample
   */
  public StepRow withRecord(double u, double v) {
    return new StepRow(p, q, clip, a, b, c, d, s, k, u, v, purpose, step);
  }

  /** {@return the row that writes this row's {@code x0} without clipping} */
  public StepRow toUnclippedPrediction() {
    return of(p, q, 0);
  }

  /**
   * {@return a copy with {@code x0} replaced by {@code clamp(x0, -threshold, threshold) /
   * threshold}}
   *
   * @param threshold the positive dynamic threshold
   */
  public StepRow withThreshold(double threshold) {
    return withPrediction(p / threshold, q / threshold, 1);
  }

  /** {@return a copy that adds no noise} */
  public StepRow withoutNoise() {
    return withNoise(0, purpose, step).withLearnedVariance(0);
  }

  /**
   * {@return a row that only adds noise to the state}
   *
   * @param scale the factor applied to this row's noise scale
   * @param noiseStep the step index of the noise
   */
  public StepRow toNoiseOnlyRow(double scale, int noiseStep) {
    return of(1, 0, 0).withNoise(scale * s, purpose, noiseStep).withLearnedVariance(k);
  }

  /** {@return the number of previous records that this row reads} */
  public int getHistoryLength() {
    return d.size();
  }

  static int checkStep(int step) {
    if (step < 0 || step > MAX_STEP) {
      throw new BadInputException("step must be in [0, " + MAX_STEP + "]; got " + step);
    }
    return step;
  }
}
