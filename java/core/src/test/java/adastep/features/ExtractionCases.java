package adastep.features;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.AdastepException;
import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.backend.ReferenceOps;
import adastep.data.ImageSink;
import adastep.data.source.ImagePreprocessor;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import adastep.model.Shape;
import adastep.quality.StatisticsAccumulator;
import adastep.quality.StatisticsAssertions;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Compares a backend's resizing, batching and statistics with the host's. The network is one
 * convolution over the whole image, so every pixel affects every feature.
 */
public abstract class ExtractionCases {
  private static final int IMAGE_SIZE = 7;
  private static final int BATCH_SIZE = 19;
  private static final Shape INPUT_SHAPE = Shape.of(3, IMAGE_SIZE, IMAGE_SIZE);

  /** Exceeds the tile size of the outer-product kernel, and is not a multiple of it. */
  private static final int FEATURE_COUNT = 70;

  @TempDir Path directory;

  protected abstract Backend openBackend();

  @ParameterizedTest
  @EnumSource(FeatureKind.class)
  protected void filesOfMixedSizesMatchHostFeatures(FeatureKind kind) {
    List<Shape> shapes =
        List.of(
            Shape.of(3, 4, 4),
            Shape.of(1, 3, 6),
            Shape.of(3, 9, 12),
            Shape.of(4, 7, 2),
            INPUT_SHAPE,
            Shape.of(3, 1, 1),
            Shape.of(3, 4, 4));
    Graph graph = createGraph(1);
    List<float[]> expected = new ArrayList<>();
    for (Shape shape : shapes) {
      int sampleCount = 4;
      float[] samples = createSamples(shape, sampleCount, expected.size());
      ImageSink sink = ImageSink.pngs(directory);
      sink.beginOutput(shape, expected.size(), sampleCount);
      sink.accept(expected.size(), sampleCount, FloatBuffer.wrap(samples));
      sink.finishOutput();
      for (int sampleOffset = 0; sampleOffset < samples.length; sampleOffset += shape.elements()) {
        float[] sample = Arrays.copyOfRange(samples, sampleOffset, sampleOffset + shape.elements());
        var preprocessor = new ImagePreprocessor(INPUT_SHAPE, kind.getResize(), false);
        float[] input =
            kind.standardizeImage(preprocessor.preprocessSample(shape, sample).values());
        expected.add(
            ReferenceOps.evaluateGraph(graph, 1, Map.of(ClassifierBuilder.IMAGE, input))
                .get(ClassifierBuilder.FEATURES));
      }
    }
    try (Backend backend = openBackend()) {
      FeatureNetwork network = createNetwork(kind, graph, backend);
      List<float[]> actual = new ArrayList<>();
      network.extractFeatures(network.openDataset(directory, null), Long.MAX_VALUE, actual::add);
      assertThat(actual).hasSameSizeAs(expected);
      for (int i = 0; i < actual.size(); i++) {
        assertClose(actual.get(i), expected.get(i), 1e-5);
      }
    }
  }

  @Test
  protected void statisticsMatchHostAndAreDeterministic() {
    Shape shape = Shape.of(3, 6, 6);
    int sampleCount = 5 * BATCH_SIZE + 2;
    FloatBuffer samples = FloatBuffer.wrap(createSamples(shape, sampleCount, 0));
    try (Backend backend = openBackend()) {
      // The bias makes the mean 10^4 times the deviation, so an unshifted sum would lose precision.
      FeatureNetwork network = createNetwork(FeatureKind.INCEPTION, createGraph(1e4f), backend);
      try (StatisticsAccumulator hostAccumulator =
              new StatisticsAccumulator(FEATURE_COUNT, network.getSpace());
          StatisticsAccumulator oneCallAccumulator = StatisticsAccumulator.of(network);
          StatisticsAccumulator twoCallAccumulator = StatisticsAccumulator.of(network)) {
        network.extractFeatures(shape, sampleCount, samples, hostAccumulator);
        network.extractFeatures(shape, sampleCount, samples, oneCallAccumulator);
        FeatureExtraction extraction = network.startExtraction(twoCallAccumulator);
        extraction.addSamples(shape, 3, samples);
        extraction.addSamples(shape, sampleCount - 3, samples.position(3 * shape.elements()));
        extraction.finish();

        assertThat(oneCallAccumulator.getImageCount()).isEqualTo(sampleCount);
        StatisticsAssertions.assertMoments(
            oneCallAccumulator.computeStatistics(),
            hostAccumulator.computeStatistics(),
            within(1e-12));
        StatisticsAssertions.assertMoments(
            twoCallAccumulator.computeStatistics(),
            oneCallAccumulator.computeStatistics(),
            within(0.0));
      }
    }
  }

  @Test
  protected void nonFiniteFeaturesAreReported() {
    try (Backend backend = openBackend()) {
      FeatureNetwork network =
          createNetwork(FeatureKind.INCEPTION, createGraph(Float.POSITIVE_INFINITY), backend);
      FloatBuffer samples = FloatBuffer.wrap(createSamples(INPUT_SHAPE, 2, 0));
      try (StatisticsAccumulator accumulator = StatisticsAccumulator.of(network)) {
        assertThatThrownBy(() -> network.extractFeatures(INPUT_SHAPE, 2, samples, accumulator))
            .isInstanceOf(AdastepException.class)
            .hasMessageContaining("the features of image 0 are not finite");
      }
    }
  }

  private static FeatureNetwork createNetwork(FeatureKind kind, Graph graph, Backend backend) {
    return new FeatureNetwork(kind, graph, "seeded", backend, Precision.FLOAT32, BATCH_SIZE);
  }

  private static Graph createGraph(float bias) {
    GraphBuilder graph = new GraphBuilder();
    Tensor x =
        graph.addPermute(
            graph.addInput(ClassifierBuilder.IMAGE, DataType.FLOAT32, 3, IMAGE_SIZE, IMAGE_SIZE),
            1,
            2,
            0);
    Weights filter =
        Weights.of(
            SeededWeights.generateValues("weight", FEATURE_COUNT, 3, IMAGE_SIZE, IMAGE_SIZE));
    x =
        graph.addConv2d(
            x,
            Window.createSquare(IMAGE_SIZE, 1, 0),
            FEATURE_COUNT,
            filter,
            Weights.createFilled(FEATURE_COUNT, bias));
    return graph.build(Map.of(ClassifierBuilder.FEATURES, graph.addUnary(x, UnaryFunction.RELU)));
  }

  private static float[] createSamples(Shape shape, int sampleCount, long seed) {
    Random random = new Random(seed);
    float[] samples = new float[sampleCount * shape.elements()];
    for (int i = 0; i < samples.length; i++) {
      samples[i] = random.nextFloat(-1.1f, 1.1f);
    }
    return samples;
  }
}
