package adastep.analytic;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.internal.Checks;
import adastep.model.HostModel;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import java.util.Arrays;
import java.util.List;
import java.util.function.DoubleUnaryOperator;

/** A weighted mixture of Gaussians that have the same dimension. */
public final class Mixture {
  private final List<Gaussian> components;
  private final double[] weights;
  private final int dimension;

  /**
   * Creates a mixture.
   *
   * @param components at least one component
   * @param weights a positive weight for each component; the sum need not be 1
   */
  public Mixture(List<Gaussian> components, double... weights) {
    if (components.isEmpty() || components.size() != weights.length) {
      throw new BadInputException(
          "components must be non-empty and have one weight each; got %s components and %s weights"
              .formatted(components.size(), weights.length));
    }
    dimension = components.getFirst().getDimension();
    for (int c = 0; c < weights.length; c++) {
      Checks.requireFinitePositive("each weight", weights[c]);
      if (components.get(c).getDimension() != dimension) {
        throw new BadInputException(
            "components must have the same dimension; got %s and %s"
                .formatted(dimension, components.get(c).getDimension()));
      }
    }
    this.components = List.copyOf(components);
    this.weights = weights.clone();
  }

  /**
   * {@return a model that predicts the score of this distribution}
   *
   * @param backend the device that runs the solver steps
   * @param scale the model's noise scale
   * @param scoreErrorFunction maps a timestep to the error added to every coordinate of the exact
   *     score
   */
  public ScoreModel createModel(
      Backend backend, NoiseScale scale, DoubleUnaryOperator scoreErrorFunction) {
    ModelSpec spec = new ModelSpec(Shape.of(dimension), scale, Prediction.SCORE);
    int hash = (components + Arrays.toString(weights)).hashCode();
    return new HostModel(
        spec,
        backend,
        "mixture-" + Integer.toHexString(hash),
        (x, level, _, sampleCount, output) ->
            computeScores(
                x, level, sampleCount, scoreErrorFunction.applyAsDouble(level.time()), output));
  }

  private void computeScores(
      float[] x, Level level, int sampleCount, double scoreError, float[] output) {
    double[] precisions = new double[weights.length];
    double[] logPeakDensities = new double[weights.length];
    for (int c = 0; c < weights.length; c++) {
      precisions[c] = 1 / components.get(c).computeNoisedVariance(level.alpha(), level.sigma());
      logPeakDensities[c] = Math.log(weights[c]) + 0.5 * dimension * Math.log(precisions[c]);
    }
    double[] responsibilities = new double[weights.length];
    for (int offset = 0; offset < sampleCount * dimension; offset += dimension) {
      for (int c = 0; c < responsibilities.length; c++) {
        double squaredDistance = 0;
        for (int i = 0; i < dimension; i++) {
          double difference = level.alpha() * components.get(c).getMean(i) - x[offset + i];
          squaredDistance += difference * difference;
        }
        responsibilities[c] = logPeakDensities[c] - 0.5 * precisions[c] * squaredDistance;
      }
      applySoftmax(responsibilities);
      for (int i = 0; i < dimension; i++) {
        double score = scoreError;
        for (int c = 0; c < responsibilities.length; c++) {
          score +=
              responsibilities[c]
                  * precisions[c]
                  * (level.alpha() * components.get(c).getMean(i) - x[offset + i]);
        }
        output[offset + i] = (float) score;
      }
    }
  }

  // Subtracts maxLogit first, because all densities underflow far from every component mean.
  private static void applySoftmax(double[] logits) {
    double maxLogit = Double.NEGATIVE_INFINITY;
    for (double logit : logits) {
      maxLogit = Math.max(maxLogit, logit);
    }
    double sum = 0;
    for (int c = 0; c < logits.length; c++) {
      logits[c] = Math.exp(logits[c] - maxLogit);
      sum += logits[c];
    }
    for (int c = 0; c < logits.length; c++) {
      logits[c] /= sum;
    }
  }
}
