package adastep.backend;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.BadInputException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.DoubleUnaryOperator;
import java.util.function.Function;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Kernel tests that every backend runs, with the Java kernels as the reference. */
public abstract class KernelCases {
  private static final long SEED = 0x9E3779B97F4A7C15L;
  private static final long FIRST_INDEX = (1L << 32) - 2;
  private static final float GUARD_VALUE = 12345;
  private static final double TOLERANCE = 1e-5;

  protected Backend backend;

  /** Opens the backend under test. It is closed after each test. */
  protected abstract Backend openBackend();

  @BeforeEach
  final void setUpBackend() {
    backend = openBackend();
  }

  @AfterEach
  final void tearDownBackend() {
    if (backend != null) {
      backend.close();
    }
  }

  /**
   * The dimensions of a batch, and the offset of its buffers from an aligned address, in floats.
   */
  public record BatchLayout(int sampleCount, int elementCount, int offset) {
    Batch createBatch(boolean learnedVariance) {
      return new Batch(elementCount, learnedVariance).moveTo(SEED, FIRST_INDEX, sampleCount);
    }
  }

  static List<BatchLayout> listLayouts() {
    return List.of(
        new BatchLayout(1, 1, 0),
        new BatchLayout(37, 3, 0),
        new BatchLayout(5, 49, 1),
        new BatchLayout(3, 784, 0),
        new BatchLayout(3, 784, 3),
        new BatchLayout(2, 20_001, 0),
        new BatchLayout(1, 40_000, 0));
  }

  @ParameterizedTest
  @MethodSource("listLayouts")
  void copyMatchesTheReference(BatchLayout layout) {
    assertMatchesReference(
        layout,
        fixture -> {
          Buffer source = fixture.createInput(layout.createBatch(false).size());
          Buffer target = fixture.createOutput(source.size());
          fixture.kernels.copyBuffer(source, target);
          assertThat(target.toArray()).isEqualTo(source.toArray());
          return List.of(target);
        });
  }

  @ParameterizedTest
  @MethodSource("listLayouts")
  void normalMatchesTheReference(BatchLayout layout) {
    assertMatchesReference(
        layout,
        fixture -> {
          Buffer result = fixture.createOutput(layout.createBatch(false).size());
          fixture.kernels.normal(layout.createBatch(false), Purpose.STEP, StepRow.MAX_STEP, result);
          return List.of(result);
        });
  }

  @ParameterizedTest
  @MethodSource("listLayouts")
  void eulerMaruyamaMatchesTheReference(BatchLayout layout) {
    assertMatchesReference(
        layout,
        fixture -> {
          Buffer x = fixture.createInput(layout.createBatch(false).size());
          Buffer score = fixture.createInput(x.size());
          fixture.kernels.step(
              layout.createBatch(false),
              StepRow.eulerMaruyama(0.3, 7),
              StepBuffers.inPlace(x, score));
          return List.of(x);
        });
  }

  @ParameterizedTest
  @MethodSource("listLayouts")
  void pathMatchesTheReference(BatchLayout layout) {
    assertMatchesReference(
        layout,
        fixture -> {
          Buffer result = fixture.createOutput(layout.createBatch(false).size());
          Buffer rows = fixture.createInput(3 * Kernels.PATH_FLOATS_PER_DRAW);
          fixture.kernels.simulatePath(
              layout.createBatch(false), fixture.createInput(layout.elementCount), rows, result);
          return List.of(result);
        });
  }

  @ParameterizedTest
  @MethodSource("listLayouts")
  void rowWithAllTermsMatchesTheReference(BatchLayout layout) {
    StepRow row =
        StepRow.of(0.6, -0.2, 0.4)
            .withPrediction(1.3, -0.7, 1)
            .withHistory(0.5, -0.3, 0.2, 0.1)
            .withNoise(0.25, Purpose.STEP, 3)
            .withLearnedVariance(0.4)
            .withRecord(0.6, -1.1);
    assertMatchesReference(
        layout,
        fixture -> {
          long floatCount = layout.createBatch(true).size();
          List<Buffer> history =
              List.of(
                  fixture.createInput(floatCount),
                  fixture.createInput(floatCount),
                  fixture.createInput(floatCount),
                  fixture.createInput(floatCount));
          Buffer next = fixture.createOutput(floatCount);
          fixture.kernels.step(
              layout.createBatch(true),
              row,
              new StepBuffers(
                  fixture.createInput(floatCount),
                  fixture.createInput(2 * floatCount),
                  next,
                  history,
                  history.get(3)));
          return List.of(next, history.get(3));
        });
  }

  @ParameterizedTest
  @MethodSource("listLayouts")
  void rowsWithoutNoiseOrOutputMatchTheReference(BatchLayout layout) {
    assertMatchesReference(
        layout,
        fixture -> {
          long floatCount = layout.createBatch(false).size();
          Buffer x = fixture.createInput(floatCount);
          Buffer record = fixture.createOutput(floatCount);
          fixture.kernels.step(
              layout.createBatch(false),
              StepRow.of(0.5, 0, 0).withNoise(0.8, Purpose.DAE, 0),
              StepBuffers.inPlace(x, null));
          fixture.kernels.step(
              layout.createBatch(false),
              StepRow.of(0.7, 0.1, 0.3).withPrediction(2, -1, 1).withHistory(-1).withRecord(0, 1),
              new StepBuffers(
                  x,
                  fixture.createInput(floatCount),
                  x,
                  List.of(fixture.createInput(floatCount)),
                  record));
          return List.of(x, record);
        });
  }

  @ParameterizedTest
  @MethodSource("listLayouts")
  void daeLossMatchesTheReference(BatchLayout layout) {
    assertMatchesReference(
        layout,
        fixture -> {
          long floatCount = layout.createBatch(false).size();
          Buffer noiseLosses = fixture.createOutput(layout.sampleCount);
          Buffer vLosses = fixture.createOutput(layout.sampleCount);
          // The noisy states are NaN, to verify that they are not read.
          fixture.kernels.daeLoss(
              layout.createBatch(false),
              0,
              fixture.createOutput(floatCount),
              1,
              fixture.createInput(floatCount),
              noiseLosses);
          fixture.kernels.daeLoss(
              layout.createBatch(true),
              0.6,
              fixture.createInput(floatCount),
              0.8,
              fixture.createInput(2 * floatCount),
              vLosses);
          return List.of(noiseLosses, vLosses);
        });
  }

  @Test
  void noiseAndLossAreIndependentOfBatching() {
    int elementCount = 1001;
    Batch batch = new Batch(elementCount).moveTo(SEED, 3, 7);
    Buffer batchNoise = backend.allocate(batch.size());
    Buffer losses = backend.allocate(7);
    backend.kernels().normal(batch, Purpose.START, 0, batchNoise);
    backend.kernels().daeLoss(batch, 0, batchNoise, 1, batchNoise, losses);

    Buffer sampleNoise = backend.allocate(elementCount);
    Buffer loss = backend.allocate(1);
    backend.kernels().normal(batch.moveTo(SEED, 8, 1), Purpose.START, 0, sampleNoise);
    backend.kernels().daeLoss(batch, 0, sampleNoise, 1, sampleNoise, loss);

    assertThat(sampleNoise.toArray())
        .isEqualTo(batchNoise.slice(5L * elementCount, elementCount).toArray());
    assertThat(loss.toArray()[0]).isEqualTo(losses.toArray()[5]);
  }

  @Test
  void daeLossRegeneratesDaeNoise() {
    Batch batch = new Batch(784).moveTo(SEED, 0, 2);
    Buffer z = backend.allocate(batch.size());
    Buffer losses = backend.allocate(2);
    backend.kernels().normal(batch, Purpose.DAE, 0, z);
    backend.kernels().daeLoss(batch, 0, z, 1, z, losses);
    assertThat(losses.toArray()).containsExactly(new float[2], within(1e-12f));
  }

  @Test
  void noiseIsStandardNormalAndUncorrelated() {
    int elementCount = 1 << 19;
    float[] z = generateNoise(elementCount, SEED, Purpose.STEP, 0, 0);
    double tolerance = 4.5 / Math.sqrt(elementCount);
    assertThat(computeMean(z, x -> x)).isCloseTo(0, within(tolerance));
    assertThat(computeMean(z, x -> x * x)).isCloseTo(1, within(tolerance * Math.sqrt(2)));
    assertThat(computeMean(z, x -> x * x * x)).isCloseTo(0, within(tolerance * Math.sqrt(15)));
    assertThat(computeMean(z, x -> x * x * x * x)).isCloseTo(3, within(tolerance * Math.sqrt(96)));
    double[] tailProbabilities = {0.31731051, 0.04550026, 0.00269980, 0.00006334};
    for (int i = 0; i < tailProbabilities.length; i++) {
      int sigmaThreshold = i + 1;
      assertThat(computeMean(z, x -> Math.abs(x) > sigmaThreshold ? 1.0 : 0.0))
          .isCloseTo(tailProbabilities[i], within(tolerance * Math.sqrt(tailProbabilities[i])));
    }
    List<float[]> independentStreams = new ArrayList<>();
    independentStreams.add(generateNoise(elementCount, SEED + 1, Purpose.STEP, 0, 0));
    independentStreams.add(generateNoise(elementCount, SEED, Purpose.DAE, 0, 0));
    independentStreams.add(generateNoise(elementCount, SEED, Purpose.STEP, 1, 0));
    independentStreams.add(generateNoise(elementCount, SEED, Purpose.STEP, 0, 1));
    for (int lag = 1; lag <= 4; lag++) {
      independentStreams.add(Arrays.copyOfRange(z, lag, elementCount + lag));
    }
    for (float[] stream : independentStreams) {
      double sum = 0;
      for (int i = 0; i < elementCount; i++) {
        sum += z[i] * stream[i];
      }
      assertThat(sum / elementCount).isCloseTo(0, within(tolerance));
    }
  }

  @Test
  void clippingPropagatesNonFiniteValues() {
    Buffer x = backend.allocate(3);
    Buffer output = backend.allocate(3);
    x.write(new float[3]);
    output.write(new float[] {Float.NaN, Float.POSITIVE_INFINITY, 5});
    StepRow row = StepRow.of(0, 0, 1).withPrediction(0, 1, 1);
    backend.kernels().step(new Batch(3), row, StepBuffers.inPlace(x, output));
    assertThat(x.toArray()).isEqualTo(new float[] {Float.NaN, Float.NaN, 1});
  }

  @Test
  void copiesStartAtHostBufferPosition() {
    Buffer buffer = backend.allocate(4);
    buffer.write(new float[4]);
    buffer.write(1, FloatBuffer.wrap(new float[] {9, 9, 1, 2}).position(1).slice().position(1));
    FloatBuffer directBuffer =
        ByteBuffer.allocateDirect(20).order(ByteOrder.nativeOrder()).asFloatBuffer().position(2);
    buffer.slice(1, 3).read(0, directBuffer);
    float[] actual = new float[5];
    directBuffer.flip().get(actual);
    assertThat(actual).containsExactly(0, 0, 1, 2, 0);
  }

  @Test
  void rejectsInvalidBuffersBeforeLaunch() {
    Batch batch = new Batch(8);
    Buffer closedBuffer = backend.allocate(8);
    closedBuffer.close();
    closedBuffer.close();
    assertThatThrownBy(() -> backend.kernels().normal(batch, Purpose.START, 0, closedBuffer))
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("closed");
    assertThatThrownBy(() -> backend.kernels().normal(batch, Purpose.START, 0, backend.allocate(7)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("at least 8 floats; got 7");
    Buffer foreignBuffer = new JavaBackend().allocate(8);
    assertThatThrownBy(() -> backend.kernels().normal(batch, Purpose.START, 0, foreignBuffer))
        .hasMessageContaining("another device");
    assertThatThrownBy(() -> backend.allocate(-1)).isInstanceOf(BadInputException.class);
    Buffer openBuffer = backend.allocate(8);
    backend.close();
    assertThatThrownBy(openBuffer::toArray).isInstanceOf(IllegalStateException.class);
  }

  private float[] generateNoise(
      int elementCount, long seed, Purpose purpose, long sampleIndex, int step) {
    try (Buffer result = backend.allocate(elementCount)) {
      backend
          .kernels()
          .normal(new Batch(elementCount).moveTo(seed, sampleIndex, 1), purpose, step, result);
      return result.toArray();
    }
  }

  private static double computeMean(float[] values, DoubleUnaryOperator function) {
    double sum = 0;
    for (float value : values) {
      sum += function.applyAsDouble(value);
    }
    return sum / values.length;
  }

  private void assertMatchesReference(
      BatchLayout layout, Function<KernelFixture, List<Buffer>> launch) {
    KernelFixture fixture = new KernelFixture(backend, layout.offset);
    List<Buffer> actual = launch.apply(fixture);
    List<Buffer> expected = launch.apply(new KernelFixture(new JavaBackend(), 0));
    for (int i = 0; i < expected.size(); i++) {
      assertClose(actual.get(i).toArray(), expected.get(i).toArray(), TOLERANCE);
    }
    for (Buffer guard : fixture.guards) {
      assertThat(guard.toArray()).containsOnly(GUARD_VALUE);
    }
  }

  /**
   * Creates the same seeded inputs on any backend, with guard values on both sides of each buffer.
   */
  private static final class KernelFixture {
    private static final int GUARD_FLOATS = 64;

    final Kernels kernels;
    final List<Buffer> guards = new ArrayList<>();
    private final Backend backend;
    private final int offset;
    private final Random random = new Random(1);

    KernelFixture(Backend backend, int offset) {
      this.backend = backend;
      this.kernels = backend.kernels();
      this.offset = offset;
    }

    Buffer createInput(long floatCount) {
      float[] values = new float[(int) floatCount];
      for (int i = 0; i < values.length; i++) {
        values[i] = (float) random.nextGaussian();
      }
      return allocateWithGuards(values);
    }

    Buffer createOutput(long floatCount) {
      float[] values = new float[(int) floatCount];
      Arrays.fill(values, Float.NaN);
      return allocateWithGuards(values);
    }

    private Buffer allocateWithGuards(float[] values) {
      int startOffset = GUARD_FLOATS + offset;
      float[] paddedValues = new float[startOffset + values.length + GUARD_FLOATS];
      Arrays.fill(paddedValues, GUARD_VALUE);
      System.arraycopy(values, 0, paddedValues, startOffset, values.length);
      Buffer buffer = backend.allocate(paddedValues.length);
      buffer.write(paddedValues);
      guards.add(buffer.slice(0, startOffset));
      guards.add(buffer.slice(paddedValues.length - GUARD_FLOATS, GUARD_FLOATS));
      return buffer.slice(startOffset, values.length);
    }
  }
}
