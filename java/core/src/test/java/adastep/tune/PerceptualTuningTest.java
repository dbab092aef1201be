package adastep.tune;

import static adastep.testing.ToyModels.BIMODAL_DENOISER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.testing.ToyModels;
import adastep.tune.internal.BudgetAllocation;
import adastep.tune.internal.FeatureMeanDistance;
import adastep.tune.internal.FloatVectors;
import adastep.tune.internal.HighPassDistance;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Tests the high-pass distance and tuning towards data features. */
class PerceptualTuningTest {
  private static final Shape SHAPE = Shape.of(3, 6, 9);

  private final Random random = new Random(8);
  private final ScoreModel model = ToyModels.createImageModel(BIMODAL_DENOISER);
  private final Distance highPassDistance = new HighPassDistance(SHAPE, 1);

  @Test
  void weightsNoiseHigherOnFlatImageThanOnTexturedImage() {
    float[] noise = generateGaussian(SHAPE.elements(), 0.01);
    float[] flatImage = new float[noise.length];
    float[] texturedImage = generateGaussian(noise.length, 0.3);
    double pixelDistance = FloatVectors.computeRms(noise) / Math.sqrt(2);
    assertThat(highPassDistance.between(noise, flatImage)).isGreaterThan(5 * pixelDistance);
    assertThat(
            highPassDistance.between(
                FloatVectors.computeLinearCombination(new double[] {1, 1}, texturedImage, noise),
                texturedImage))
        .isBetween(pixelDistance, 1.5 * pixelDistance);
  }

  @Test
  void highPassIgnoresChannelOffsetAndClippedNoise() {
    int elementCount = SHAPE.elements();
    float[] blackImage = new float[elementCount];
    Arrays.fill(blackImage, -1);
    float[] channelOffsetImage = blackImage.clone();
    Arrays.fill(channelOffsetImage, elementCount / 3, 2 * elementCount / 3, -0.5f);
    float[] underflowImage =
        FloatVectors.computeLinearCombination(
            new double[] {1.5, 1}, blackImage, generateGaussian(elementCount, 0.05));
    for (float[] sample : List.of(channelOffsetImage, underflowImage)) {
      float[] residuals = highPassDistance.computeResiduals(sample, blackImage);
      assertThat(Arrays.copyOf(residuals, elementCount))
          .isEqualTo(Distance.RMS.computeResiduals(sample, blackImage));
      assertThat(
              FloatVectors.computeRms(
                  Arrays.copyOfRange(residuals, elementCount, 2 * elementCount)))
          .isZero();
    }
  }

  @Test
  void featureDistanceIsUnbiasedForFewSamples() {
    DataFeatures dataFeatures = new DataFeatures(samples -> samples, new double[] {0.6, 0, -0.8});
    double meanDistance =
        IntStream.range(0, 20_000)
            .mapToDouble(i ->
                FeatureMeanDistance.of(
                        dataFeatures,
                        Stream.generate(() -> generateGaussian(3, 1)).limit(4).toList())
                    .computeMean())
            .average()
            .orElseThrow();
    assertThat(meanDistance).isCloseTo(1, within(0.03));
  }

  @Test
  void significanceTestDetectsBiasWithFewFalsePositives() {
    DataFeatures dataFeatures = new DataFeatures(samples -> samples, new double[8]);
    int falsePositiveCount = 0;
    for (int trial = 0; trial < 200; trial++) {
      FeatureMeanDistance unbiasedDistance =
          FeatureMeanDistance.of(dataFeatures, generateFeatures(0));
      falsePositiveCount +=
          FeatureMeanDistance.of(dataFeatures, generateFeatures(0))
                  .isSignificantlyBelow(unbiasedDistance)
              ? 1
              : 0;
      assertThat(
              unbiasedDistance.isSignificantlyBelow(
                  FeatureMeanDistance.of(dataFeatures, generateFeatures(1))))
          .isTrue();
      assertThat(unbiasedDistance.isSignificantlyBelow(FeatureMeanDistance.NON_FINITE)).isTrue();
      assertThat(FeatureMeanDistance.NON_FINITE.isSignificantlyBelow(unbiasedDistance)).isFalse();
    }
    assertThat(falsePositiveCount).isLessThan(5);
  }

  @Test
  void approachesTargetFeaturesWithinBaselineError() {
    Tuner tuner = Tuner.of(model).steps(5).budget(8000);
    double initialContrast = measureContrast(tuner.tune().schedule());
    for (double contrastRatio : new double[] {0.97, 0.3}) {
      double targetContrast = contrastRatio * initialContrast;
      Tuning tuning = tuner.towards(() -> createContrastTarget(targetContrast)).tune();
      Evidence evidence = tuning.evidence().orElseThrow();
      double baselineError = evidence.getBaseline().candidate().error().mean();
      assertThat(evidence.heldOutResults())
          .filteredOn(heldOutResult -> heldOutResult.candidate().origin().equals("features"))
          .singleElement()
          .satisfies(heldOutResult ->
              assertThat(heldOutResult.candidate().error().mean()).isLessThan(baselineError));
      if (contrastRatio > 0.9) {
        assertThat(measureContrast(tuning.schedule()))
            .isCloseTo(targetContrast, within(0.01 * initialContrast));
      }
    }
  }

  @Test
  void featureTuningRespectsBudgetSolverAndStart() {
    for (int steps : new int[] {1, 2, 3, 12}) {
      for (Solver solver : List.of(Solver.FITTED, Solver.DDIM, Solver.DDPM)) {
        long budget = BudgetAllocation.computeMinFeatureTuningBudget(steps);
        Tuning tuning =
            Tuner.of(model)
                .steps(steps)
                .budget(budget)
                .solver(solver)
                .start(900)
                .towards(() -> createContrastTarget(0.7))
                .tune();
        assertThat(tuning.callCount()).isLessThanOrEqualTo(budget);
        assertThat(tuning.schedule().solver()).isEqualTo(solver);
        assertThat(tuning.schedule().timesteps()).hasSize(steps).startsWith(900);
      }
    }
  }

  private static DataFeatures createContrastTarget(double targetContrast) {
    return new DataFeatures(
        samples ->
            samples.stream()
                .map(sample -> new float[] {(float) FloatVectors.computeRms(sample)})
                .toList(),
        new double[] {targetContrast});
  }

  private double measureContrast(Schedule schedule) {
    try (Sampler sampler = Sampler.of(model, schedule, 64)) {
      return FloatVectors.computeRms(sampler.sample(99, 0, 512));
    }
  }

  private List<float[]> generateFeatures(float bias) {
    float[] biasVector = new float[8];
    Arrays.fill(biasVector, bias);
    return Stream.generate(() ->
            FloatVectors.computeLinearCombination(
                new double[] {1, 1}, biasVector, generateGaussian(8, 1)))
        .limit(22)
        .toList();
  }

  private float[] generateGaussian(int elementCount, double stdDev) {
    float[] values = new float[elementCount];
    IntStream.range(0, elementCount)
        .forEach(i -> values[i] = (float) (stdDev * random.nextGaussian()));
    return values;
  }
}
