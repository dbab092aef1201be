package adastep.features;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import adastep.Progress;
import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.data.ImageSink;
import adastep.graph.Graph;
import adastep.io.ArrayHeader;
import adastep.io.Npy;
import adastep.model.Shape;
import java.io.IOException;
import java.io.InputStream;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Compares a backend's features of image files with those of torchvision and pytorch-fid. */
public abstract class FeatureCases {
  private static final double TOLERANCE = 1e-4;

  /** Float16 has a relative rounding error of 5e-4 in each layer's weights and output. */
  private static final double FLOAT16_TOLERANCE = 5e-3;

  @TempDir Path directory;

  protected abstract Backend openBackend();

  @ParameterizedTest
  @EnumSource(FeatureKind.class)
  protected void matchesItsReferenceOnSeededWeights(FeatureKind kind) throws IOException {
    try (Backend backend = openBackend()) {
      assertMatchesFixture(
          createSeededNetwork(kind, kind.getImageSize(), backend), kind + "-seeded.npy", TOLERANCE);
    }
  }

  @ParameterizedTest
  @EnumSource(FeatureKind.class)
  protected void matchesItsReferenceInFloat16(FeatureKind kind) throws IOException {
    try (Backend backend = openBackend()) {
      assumeTrue(
          backend.getDefaultPrecision() == Precision.FLOAT16,
          "the device does not support float16");
      Graph graph = SeededWeights.buildGraph(kind, kind.getImageSize(), Precision.FLOAT16);
      assertMatchesFixture(
          new FeatureNetwork(kind, graph, "seeded", backend, Precision.FLOAT16, 4),
          kind + "-seeded.npy",
          FLOAT16_TOLERANCE);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"INCEPTION_TORCHVISION", "RESNET18"})
  protected void matchesItsReferenceOnRealWeights(FeatureKind kind) throws IOException {
    assumeTrue(Boolean.getBoolean("adastep.download"), "-Dadastep.download=true fetches 150 MB");
    try (Backend backend = openBackend()) {
      String weightsLocation = kind.findDefaultWeights(Map.of());
      assertMatchesFixture(
          FeatureNetwork.load(
              kind,
              kind.getImageSize(),
              weightsLocation,
              backend,
              Precision.FLOAT32,
              Progress.NONE),
          kind + "-real.npy",
          TOLERANCE);
    }
  }

  @Test
  protected void samplesAndTheirSavedFilesHaveEqualFeatures() {
    Shape shape = Shape.of(3, 9, 12);
    int sampleCount = 35;
    Random random = new Random(1);
    FloatBuffer samples = FloatBuffer.allocate(sampleCount * shape.elements());
    for (int i = 0; i < samples.capacity(); i++) {
      samples.put(i, (float) random.nextGaussian());
    }
    try (Backend backend = openBackend()) {
      FeatureNetwork network = createSeededNetwork(FeatureKind.RESNET18, 32, backend);
      List<float[]> expectedRows = new ArrayList<>();
      network.extractFeatures(shape, sampleCount, samples, expectedRows::add);
      for (Path path : List.of(directory.resolve("pngs"), directory.resolve("x.npy"))) {
        ImageSink sink = path.endsWith("pngs") ? ImageSink.pngs(path) : ImageSink.ofNpyFile(path);
        sink.beginOutput(shape, 0, sampleCount);
        sink.accept(0, sampleCount, samples);
        sink.finishOutput();
        List<float[]> actualRows = extractFeatures(network, path);
        assertThat(actualRows).hasSize(sampleCount).hasSameSizeAs(expectedRows);
        for (int i = 0; i < sampleCount; i++) {
          assertClose(actualRows.get(i), expectedRows.get(i), 1e-6);
        }
      }
    }
  }

  private void assertMatchesFixture(FeatureNetwork network, String fixtureName, double tolerance)
      throws IOException {
    for (String imageName : List.of("colour.png", "grey.png", "large.png")) {
      try (InputStream in = FeatureCases.class.getResourceAsStream("pictures/" + imageName)) {
        Files.copy(in, directory.resolve(imageName));
      }
    }
    List<float[]> actual = extractFeatures(network, directory);
    try (InputStream in = FeatureCases.class.getResourceAsStream(fixtureName)) {
      ArrayHeader header = Npy.readHeader(in);
      assertThat(header.dimensions())
          .containsExactly((long) actual.size(), (long) network.getFeatureCount());
      for (float[] row : actual) {
        float[] expected = new float[row.length];
        header.readElements(in, expected);
        assertClose(row, expected, tolerance);
      }
    }
  }

  private static FeatureNetwork createSeededNetwork(
      FeatureKind kind, int imageSize, Backend backend) {
    return new FeatureNetwork(
        kind,
        SeededWeights.buildGraph(kind, imageSize, Precision.FLOAT32),
        "seeded",
        backend,
        Precision.FLOAT32,
        32);
  }

  private static List<float[]> extractFeatures(FeatureNetwork network, Path datasetPath) {
    List<float[]> rows = new ArrayList<>();
    network.extractFeatures(network.openDataset(datasetPath, null), Long.MAX_VALUE, rows::add);
    return rows;
  }
}
