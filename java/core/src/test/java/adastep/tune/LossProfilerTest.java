package adastep.tune;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.withinPercentage;

import adastep.AdastepException;
import adastep.Progress;
import adastep.backend.Backend;
import adastep.backend.JavaBackend;
import adastep.data.SampleSource;
import adastep.model.HostModel;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.schedule.LossProfile;
import adastep.schedule.Spacing;
import adastep.tune.LossProfiler.Sums;
import adastep.tune.internal.ProfileKnots;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.function.LongPredicate;
import java.util.function.LongToIntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class LossProfilerTest {
  private static final Shape SHAPE = Shape.of(50);
  private static final double DATA_VARIANCE = 0.25;
  private static final double[] TIMESTEPS = {0, 3, 30, 100, 200, 300, 400, 500, 600, 800, 999};
  private static final NoiseScale SCALE =
      NoiseScale.ofAlphaBars(
          Arrays.stream(Spacing.computeLinearBetaTimes())
              .skip(1)
              .map(t -> Math.exp(-2 * t))
              .toArray());

  private final Backend backend = new JavaBackend();

  @ParameterizedTest
  @EnumSource(Prediction.class)
  void optimalGaussianModelHasAnalyticLoss(Prediction prediction) {
    double[] losses =
        measureProfile(createOptimalModel(prediction), createGaussianData(400)).getLosses();
    double[] noiseModelLosses =
        measureProfile(createOptimalModel(Prediction.NOISE), createGaussianData(400)).getLosses();
    for (int i = 0; i < TIMESTEPS.length; i++) {
      // The mean of 20,000 squared normal variates has a standard error of 1%.
      assertThat(losses[i]).isCloseTo(computeOptimalLoss(TIMESTEPS[i]), withinPercentage(4));
      assertThat(losses[i]).isCloseTo(noiseModelLosses[i], withinPercentage(0.01));
    }
  }

  @Test
  void usesSameNoiseAtEveryTimestep() {
    double[] losses =
        measureProfile(
                createModel(Prediction.NOISE, (x, level, firstIndex, sampleCount, output) -> {}),
                createGaussianData(3))
            .getLosses();
    for (int i = 0; i < TIMESTEPS.length; i++) {
      assertThat(losses[i] * Math.pow(SCALE.getLevel(TIMESTEPS[i]).sigma(), 2))
          .isCloseTo(losses[0] * Math.pow(SCALE.getLevel(0).sigma(), 2), withinPercentage(1e-9));
    }
  }

  @Test
  void producesSameResultForAnyCheckpointAndBatch() {
    ScoreModel model = createOptimalModel(Prediction.V);
    LossProfiler profiler = new LossProfiler(model, createGaussianData(30), 11, TIMESTEPS, 5, 4);
    List<Sums> checkpoints = new ArrayList<>();
    double[] expected =
        profiler.measureLoss(Sums.createEmpty(11), checkpoints::add, Progress.NONE).getLosses();
    assertThat(checkpoints).hasSize(6);
    for (int i = 0; i < checkpoints.size(); i++) {
      List<Sums> laterCheckpoints = new ArrayList<>();
      assertThat(
              profiler
                  .measureLoss(checkpoints.get(i), laterCheckpoints::add, Progress.NONE)
                  .getLosses())
          .containsExactly(expected);
      assertThat(laterCheckpoints).isEqualTo(checkpoints.subList(i + 1, checkpoints.size()));
    }
    assertThat(
            LossProfiler.computeProfile(
                    model, createGaussianData(30), 11, TIMESTEPS, 5, Progress.NONE)
                .getLosses())
        .containsExactly(expected);
    assertThat(new LossProfiler(model, createGaussianData(30), 11, TIMESTEPS, 6, 4).getChecksum())
        .isNotEqualTo(profiler.getChecksum());
  }

  @Test
  void passesImageLabelsToConditionalModel() {
    int[] labels = IntStream.range(0, 60).map(i -> i / 20).toArray();
    assertThat(
            measureProfile(new ConditionalModel(imageIndex -> 0), new LabelledSource(labels), 9)
                .getLosses()[5])
        .isLessThan(1e-9);
    assertThatThrownBy(() ->
            measureProfile(
                new ConditionalModel(imageIndex -> 0), new LabelledSource(new int[] {0, 3})))
        .hasMessageContaining("class 3");
  }

  @Test
  void measuresZeroSnrAndRejectsNonFiniteLoss() {
    ModelSpec spec =
        new ModelSpec(SHAPE, NoiseScale.ofAlphaBars(new double[] {0.5, 0}), Prediction.NOISE);
    HostModel identityModel =
        new HostModel(
            spec,
            backend,
            "",
            (x, level, firstIndex, sampleCount, output) ->
                System.arraycopy(x, 0, output, 0, x.length));
    assertThat(
            LossProfiler.computeProfile(
                    identityModel, createGaussianData(2), 2, new double[] {1}, 0, Progress.NONE)
                .getLosses()[0])
        .isLessThan(1e-12);
    ScoreModel nonFiniteModel =
        createModel(
            Prediction.NOISE, (x, level, firstIndex, sampleCount, output) -> output[0] = Float.NaN);
    assertThatThrownBy(() -> measureProfile(nonFiniteModel, createGaussianData(2)))
        .isInstanceOf(AdastepException.class)
        .hasMessageContaining("float32");
  }

  @Test
  void interpolatesLossBetweenKnots() {
    double[] knots = ProfileKnots.selectTimesteps(createOptimalModel(Prediction.NOISE).spec());
    double[] losses = Arrays.stream(knots).map(LossProfilerTest::computeOptimalLoss).toArray();
    double[] interpolatedLosses =
        ProfileKnots.interpolateProfile(LossProfile.of(knots, losses), SCALE).getLosses();
    assertThat(knots).hasSizeLessThanOrEqualTo(48);
    for (int timestep = 0; timestep < 1000; timestep++) {
      assertThat(interpolatedLosses[timestep])
          .isCloseTo(computeOptimalLoss(timestep), withinPercentage(0.5));
    }
  }

  /** Returns the variance of z given x, over s^2. */
  private static double computeOptimalLoss(double timestep) {
    Level level = SCALE.getLevel(timestep);
    double signalVariance = level.alpha() * level.alpha() * DATA_VARIANCE;
    double noiseVariance = level.sigma() * level.sigma();
    return signalVariance / (signalVariance + noiseVariance) / noiseVariance;
  }

  private ScoreModel createOptimalModel(Prediction prediction) {
    return createModel(
        prediction,
        (x, level, firstIndex, sampleCount, output) -> {
          double a = level.alpha();
          double s = level.sigma();
          double z = s / (a * a * DATA_VARIANCE + s * s);
          double x0 = a * DATA_VARIANCE / (a * a * DATA_VARIANCE + s * s);
          double gain =
              switch (prediction) {
                case NOISE -> z;
                case SAMPLE -> x0;
                case V -> a * z - s * x0;
                case VELOCITY -> z - x0;
                case SCORE -> -z / s;
              };
          for (int i = 0; i < sampleCount * SHAPE.elements(); i++) {
            output[i] = (float) (gain * x[i]);
          }
        });
  }

  private ScoreModel createModel(Prediction prediction, HostModel.Function function) {
    return new HostModel(new ModelSpec(SHAPE, SCALE, prediction), backend, "", function);
  }

  private static SampleSource createGaussianData(int sampleCount) {
    Random random = new Random(1);
    float[] samples = new float[sampleCount * SHAPE.elements()];
    for (int i = 0; i < samples.length; i++) {
      samples[i] = (float) (Math.sqrt(DATA_VARIANCE) * random.nextGaussian());
    }
    return SampleSource.of(SHAPE, samples);
  }

  private static LossProfile measureProfile(ScoreModel model, SampleSource sampleSource) {
    return measureProfile(model, sampleSource, Long.MAX_VALUE);
  }

  private static LossProfile measureProfile(
      ScoreModel model, SampleSource sampleSource, long maxImages) {
    return LossProfiler.computeProfile(model, sampleSource, maxImages, TIMESTEPS, 0, Progress.NONE);
  }

  /** A source in which every element of sample {@code i} equals {@code labels[i]}. */
  private static final class LabelledSource implements SampleSource {
    private final int[] labels;

    LabelledSource(int[] labels) {
      this.labels = labels;
    }

    @Override
    public Shape shape() {
      return SHAPE;
    }

    @Override
    public long size() {
      return labels.length;
    }

    @Override
    public void readSamples(LongPredicate indexFilter, Visitor visitor) {
      float[] sample = new float[SHAPE.elements()];
      for (int i = 0; i < labels.length; i++) {
        if (indexFilter.test(i)) {
          Arrays.fill(sample, (float) labels[i]);
          visitor.accept(i, sample);
        }
      }
    }

    @Override
    public Optional<int[]> readLabels() {
      return Optional.of(labels);
    }
  }

  /** Predicts the label for every element, which is exact if it receives the correct label. */
  private final class ConditionalModel implements ScoreModel {
    private final ScoreModel delegate;

    ConditionalModel(LongToIntFunction labelFunction) {
      delegate =
          createModel(
              Prediction.SAMPLE,
              (x, level, firstIndex, sampleCount, output) -> {
                for (int i = 0; i < sampleCount * SHAPE.elements(); i++) {
                  output[i] = (float) labelFunction.applyAsInt(firstIndex + i / SHAPE.elements());
                }
              });
    }

    @Override
    public ModelSpec spec() {
      return delegate.spec();
    }

    @Override
    public Backend backend() {
      return backend;
    }

    @Override
    public String fingerprint() {
      return "";
    }

    @Override
    public int suggestBatchSize() {
      return 4;
    }

    @Override
    public Predictor createPredictor(int batchSize) {
      return delegate.createPredictor(batchSize);
    }

    @Override
    public int getClassCount() {
      return 3;
    }

    @Override
    public ScoreModel withLabels(LongToIntFunction labelFunction) {
      return new ConditionalModel(labelFunction);
    }
  }
}
