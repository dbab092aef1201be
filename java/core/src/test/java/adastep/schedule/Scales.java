package adastep.schedule;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.Shape;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** Noise scales of each type, and helpers for the schedule tests. */
public final class Scales {
  public static final NoiseScale LINEAR = NoiseScale.ofAlphaBars(computeLinearAlphaBars());
  static final NoiseScale COSINE = NoiseScale.ofAlphaBars(computeCosineAlphaBars());
  static final NoiseScale ZERO_SNR = NoiseScale.ofAlphaBars(computeZeroSnrAlphaBars());
  public static final NoiseScale CONTINUOUS = NoiseScale.ofOrnsteinUhlenbeck(3);
  public static final List<NoiseScale> ALL_SCALES =
      List.of(LINEAR, COSINE, ZERO_SNR, CONTINUOUS, NoiseScale.ofOrnsteinUhlenbeck(20));

  private Scales() {}

  static ModelSpec createSpec(NoiseScale scale) {
    return createSpec(scale, Prediction.NOISE);
  }

  static ModelSpec createSpec(NoiseScale scale, Prediction prediction) {
    return new ModelSpec(Shape.of(1), scale, prediction);
  }

  public static void assertRejected(ThrowingCallable call, String expectedMessage) {
    assertThatThrownBy(call)
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(expectedMessage);
  }

  private static double[] computeLinearAlphaBars() {
    double[] factors =
        IntStream.range(0, 1000).mapToDouble(i -> 1 - 1e-4 - 0.0199 * i / 999).toArray();
    return computeCumulativeProduct(factors);
  }

  private static double[] computeCosineAlphaBars() {
    double[] factors =
        IntStream.range(0, 1000)
            .mapToDouble(
                i -> Math.max(0.001, computeCosineAlphaBar(i + 1) / computeCosineAlphaBar(i)))
            .toArray();
    return computeCumulativeProduct(factors);
  }

  private static double[] computeCumulativeProduct(double[] factors) {
    for (int i = 1; i < factors.length; i++) {
      factors[i] *= factors[i - 1];
    }
    return factors;
  }

  private static double computeCosineAlphaBar(int i) {
    return Math.pow(Math.cos((i / 1000.0 + 0.008) / 1.008 * Math.PI / 2), 2);
  }

  private static double[] computeZeroSnrAlphaBars() {
    double[] alphas = Arrays.stream(computeLinearAlphaBars()).map(Math::sqrt).toArray();
    double rescaleFactor = alphas[0] / (alphas[0] - alphas[999]);
    return Arrays.stream(alphas).map(a -> Math.pow((a - alphas[999]) * rescaleFactor, 2)).toArray();
  }
}
