package adastep.quality;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.BadInputException;
import adastep.features.FeatureSpace;
import adastep.features.SeededWeights;
import com.google.gson.Gson;
import com.google.gson.annotations.SerializedName;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class StatisticsTest {
  private static final FeatureSpace FEATURE_SPACE =
      new FeatureSpace("resnet18", "0123", "nearest", 224);

  record Case(
      @SerializedName("first") int firstCount,
      @SerializedName("second") int secondCount,
      int width,
      double fid,
      double kid) {}

  record Fixture(List<Case> cases) {}

  @TempDir Path directory;

  @Test
  void matchesPytorchFidAtEveryRank() throws IOException {
    List<Case> cases =
        new Gson()
            .fromJson(new String(readResource("distances.json"), UTF_8), Fixture.class)
            .cases();
    assertThat(cases).hasSize(3);
    for (Case testCase : cases) {
      FeatureStatistics firstStatistics =
          createFixtureStatistics("a", testCase.firstCount, testCase.width, 1);
      FeatureStatistics secondStatistics =
          createFixtureStatistics("b", testCase.secondCount, testCase.width, 1.5f);
      assertThat(
              List.of(
                  firstStatistics.computeFid(secondStatistics),
                  secondStatistics.computeFid(firstStatistics),
                  copyMomentsOnly(firstStatistics).computeFid(copyMomentsOnly(secondStatistics)),
                  copyMomentsOnly(secondStatistics).computeFid(copyMomentsOnly(firstStatistics))))
          .allSatisfy(fid -> assertThat(fid).isCloseTo(testCase.fid, within(1e-3)));
      assertThat(firstStatistics.computeKid(secondStatistics).orElseThrow().mean())
          .isCloseTo(testCase.kid, within(1e-6 * testCase.kid));
      assertThat(firstStatistics.computeFid(firstStatistics)).isBetween(0.0, 1e-4);
    }
  }

  /**
   * For covariances with equal eigenvectors, the FID is the squared distance between the means plus
   * that between the square roots of the eigenvalues.
   */
  @ParameterizedTest
  @ValueSource(ints = {0, 1, 20, 40})
  void matchesClosedFormAtEveryRank(int rank) {
    int featureCount = 40;
    Random random = new Random(rank);
    double[] axis = random.doubles(featureCount).toArray();
    double[] firstDeviations =
        IntStream.range(0, featureCount)
            .mapToDouble(i -> i < rank ? 1 + 5 * random.nextDouble() : 0)
            .toArray();
    double[] secondDeviations =
        IntStream.range(0, featureCount).mapToDouble(i -> i % 3 * random.nextDouble()).toArray();
    double expected =
        IntStream.range(0, featureCount)
            .mapToDouble(
                i -> Math.pow(firstDeviations[i] - secondDeviations[i], 2) + axis[i] * axis[i])
            .sum();
    FeatureStatistics firstStatistics =
        createReflectedGaussian(new double[featureCount], firstDeviations, axis);
    FeatureStatistics secondStatistics = createReflectedGaussian(axis, secondDeviations, axis);
    assertThat(firstStatistics.computeFid(secondStatistics)).isCloseTo(expected, within(1e-4));
    assertThat(secondStatistics.computeFid(firstStatistics)).isCloseTo(expected, within(1e-4));
  }

  @Test
  void handlesLargeMeanAndSamplesSortedRowsUniformly() {
    int sampleCount = 50_000;
    StatisticsAccumulator accumulator = new StatisticsAccumulator(2, null);
    IntStream.range(0, sampleCount).forEach(i -> accumulator.accept(new float[] {1e7f + i % 2, i}));
    FeatureStatistics statistics = accumulator.computeStatistics();
    assertThat(statistics.mean[0]).isEqualTo(1e7 + 0.5);
    assertThat(statistics.covariance[0][0])
        .isCloseTo(0.25 * sampleCount / (sampleCount - 1), within(1e-12));
    assertThat(statistics.getKidSampleCount()).isEqualTo(FeatureStatistics.MAX_SAMPLED_ROWS);
    assertThat(
            Arrays.stream(statistics.sampledFeatures)
                .mapToDouble(row -> row[1])
                .average()
                .orElseThrow())
        .isCloseTo(sampleCount / 2.0, within(1000.0));
  }

  @Test
  void kidStandardErrorMatchesEmpiricalDeviation() {
    Random random = new Random(3);
    List<Measurement> estimates =
        IntStream.range(0, 100)
            .mapToObj(i ->
                sampleGaussianStatistics(random, 0)
                    .computeKid(sampleGaussianStatistics(random, 0.7))
                    .orElseThrow())
            .toList();
    double standardDeviation =
        10 * Measurement.of(estimates.stream().mapToDouble(Measurement::mean).toArray()).error();
    assertThat(
            estimates.stream().mapToDouble(Measurement::error).average().orElseThrow()
                / standardDeviation)
        .isBetween(0.8, 1.25);
  }

  @Test
  void readsPytorchFidFileAndRoundTrips() throws IOException {
    FeatureStatistics computedStatistics = createFixtureStatistics("a", 50, 8, 1);
    FeatureStatistics importedStatistics =
        StatisticsFile.read(
            Files.write(directory.resolve("pytorch-fid.npz"), readResource("pytorch-fid.npz")));
    assertThat(importedStatistics.getSpace()).isEmpty();
    assertThat(importedStatistics.computeKid(computedStatistics)).isEmpty();
    assertThat(importedStatistics.computeFid(computedStatistics)).isLessThan(1e-9);
    for (FeatureStatistics statistics : List.of(computedStatistics, importedStatistics)) {
      StatisticsFile.write(directory.resolve("statistics.npz"), statistics);
      assertThat(StatisticsFile.read(directory.resolve("statistics.npz")))
          .usingRecursiveComparison()
          .ignoringFields("covarianceFactor", "withinSetKernelMeans")
          .isEqualTo(statistics);
    }
  }

  @Test
  void rejectsIncomparableStatistics() {
    FeatureStatistics resnetStatistics = createFixtureStatistics("a", 50, 8, 1);
    FeatureStatistics inceptionStatistics =
        new FeatureStatistics(
            new FeatureSpace("inception", "0123", "nearest", 224),
            50,
            resnetStatistics.mean,
            resnetStatistics.covariance,
            resnetStatistics.sampledFeatures);
    assertThatThrownBy(() -> resnetStatistics.computeFid(inceptionStatistics))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("resnet18", "inception");
    assertThatThrownBy(() ->
            resnetStatistics.computeFid(copyMomentsOnly(createFixtureStatistics("a", 50, 9, 1))))
        .hasMessageContaining("got 8 and 9");
    assertThatThrownBy(() -> createFixtureStatistics("a", 1, 8, 1))
        .hasMessageContaining("too few images");
  }

  @Test
  void rejectsInvalidCovariance() {
    Path file = directory.resolve("invalid.npz");
    for (double[][] sigma :
        List.of(
            new double[][] {{1, 0.5}, {0, 1}},
            new double[][] {{1, 2}, {2, 1}},
            new double[][] {{-1, 0}, {0, 1}},
            new double[][] {{Double.NaN, 0}, {0, 1}})) {
      StatisticsFile.write(
          file, new FeatureStatistics(null, 0, new double[2], sigma, new double[0][]));
      assertThatThrownBy(() -> StatisticsFile.read(file))
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll("invalid.npz", "sigma");
    }
  }

  @Test
  void readsOrRejectsCorruptFile() throws IOException {
    Path file = directory.resolve("statistics.npz");
    StatisticsFile.write(file, createFixtureStatistics("a", 3, 2, 1));
    byte[] originalBytes = Files.readAllBytes(file);
    Random random = new Random(0);
    int rejectedCount = 0;
    for (int i = 0; i < originalBytes.length; i++) {
      byte[] corruptedBytes = originalBytes.clone();
      corruptedBytes[i] = (byte) random.nextInt(256);
      try {
        FeatureStatistics statistics = StatisticsFile.read(Files.write(file, corruptedBytes));
        assertThat(statistics.computeFid(statistics)).isFinite();
      } catch (BadInputException _) {
        rejectedCount++;
      }
    }
    assertThat(rejectedCount).isGreaterThan(100);
  }

  /** Returns the statistics of the features that {@code feature_fixtures.py} generates. */
  private static FeatureStatistics createFixtureStatistics(
      String seedName, int sampleCount, int featureCount, float scale) {
    float[] whiteNoise = SeededWeights.generateValues(seedName, sampleCount * (featureCount + 1));
    StatisticsAccumulator accumulator = new StatisticsAccumulator(featureCount, FEATURE_SPACE);
    for (int row = 0; row < sampleCount; row++) {
      float[] features = new float[featureCount];
      for (int i = 0, offset = row * (featureCount + 1); i < featureCount; i++, offset++) {
        features[i] = scale * Math.max(0, 8 * (whiteNoise[offset + 1] + whiteNoise[offset]) - 15);
      }
      accumulator.accept(features);
    }
    return accumulator.computeStatistics();
  }

  private static FeatureStatistics sampleGaussianStatistics(Random random, double mean) {
    StatisticsAccumulator accumulator = new StatisticsAccumulator(4, null);
    for (int row = 0; row < 100; row++) {
      float[] features = new float[4];
      for (int i = 0; i < features.length; i++) {
        features[i] = (float) (mean + random.nextGaussian());
      }
      accumulator.accept(features);
    }
    return accumulator.computeStatistics();
  }

  /** Returns a diagonal Gaussian after a Householder reflection along {@code axis}. */
  private static FeatureStatistics createReflectedGaussian(
      double[] mean, double[] standardDeviations, double[] axis) {
    double squaredNorm = Arrays.stream(axis).map(x -> x * x).sum();
    double[][] covarianceFactor = new double[axis.length][axis.length];
    for (int i = 0; i < axis.length; i++) {
      for (int j = 0; j < axis.length; j++) {
        covarianceFactor[i][j] =
            standardDeviations[i] * ((i == j ? 1 : 0) - 2 * axis[i] * axis[j] / squaredNorm);
      }
    }
    return new FeatureStatistics(
        null,
        0,
        mean,
        Matrices.multiplyMatrices(Matrices.transposeMatrix(covarianceFactor), covarianceFactor),
        new double[0][]);
  }

  private static FeatureStatistics copyMomentsOnly(FeatureStatistics statistics) {
    return new FeatureStatistics(null, 0, statistics.mean, statistics.covariance, new double[0][]);
  }

  private static byte[] readResource(String resourceName) throws IOException {
    try (InputStream in = StatisticsTest.class.getResourceAsStream(resourceName)) {
      return in.readAllBytes();
    }
  }
}
