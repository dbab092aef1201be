package adastep.solver;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.AdastepException;
import adastep.BadInputException;
import adastep.data.ImageSink;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.ScoreModel;
import adastep.testing.ToyModels;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SamplerTest {
  private static final int ELEMENT_COUNT = 64;

  private final ScoreModel model = ToyModels.createImageModel(ToyModels.BIMODAL_DENOISER);
  private final Schedule schedule = Schedule.of(model, Solver.DDIM, 800, 450, 200, 5).withEta(1);
  private final Sampler sampler = Sampler.of(model, schedule, 3);

  @Test
  void producesSameSamplesForAnyBatchOrShard() {
    float[] allSamples = sampler.sample(1, 10, 7);
    assertThat(Sampler.of(model, schedule, 1).sample(1, 15, 2))
        .isEqualTo(Arrays.copyOfRange(allSamples, 5 * ELEMENT_COUNT, 7 * ELEMENT_COUNT));
    FloatBuffer streamedSamples = FloatBuffer.allocate(allSamples.length);
    sampler.sample(
        1,
        10,
        7,
        (firstIndex, sampleCount, samples) ->
            streamedSamples.put(
                (int) (firstIndex - 10) * ELEMENT_COUNT,
                samples,
                samples.position(),
                sampleCount * ELEMENT_COUNT));
    assertThat(streamedSamples.array()).isEqualTo(allSamples);
    assertThat(sampler.sample(2, 10, 7)).isNotEqualTo(allSamples);
  }

  @Test
  void usesCallerSuppliedNoise() {
    Schedule oneStepSchedule = Schedule.of(model, Solver.DDIM, 300).withClip(model, false);
    float[] noise = new float[4 * ELEMENT_COUNT];
    Arrays.fill(noise, 0.5f);
    float[] expected = new float[noise.length];
    Arrays.fill(
        expected,
        (float) ToyModels.BIMODAL_DENOISER.denoise(0.5, oneStepSchedule.levels().getFirst()));
    FloatBuffer actualSamples = FloatBuffer.allocate(noise.length);
    Sampler.of(model, oneStepSchedule, 3)
        .sample(
            1,
            0,
            4,
            (firstIndex, sampleCount, targetBuffer) ->
                targetBuffer.put(noise, 0, sampleCount * ELEMENT_COUNT),
            (firstIndex, sampleCount, samples) -> actualSamples.put(samples));
    assertClose(actualSamples.array(), expected, 1e-6);
  }

  @Test
  void sampleIntoPreservesBufferPosition() {
    FloatBuffer targetBuffer =
        ByteBuffer.allocateDirect(4 * (ELEMENT_COUNT + 2))
            .order(ByteOrder.nativeOrder())
            .asFloatBuffer()
            .position(2);
    sampler.sampleInto(1, 4, targetBuffer);
    float[] actual = new float[targetBuffer.remaining()];
    targetBuffer.get(actual);
    assertThat(actual).isEqualTo(sampler.sample(1, 4, 1));
  }

  @Test
  void rejectsInvalidBuffersAndRanges() {
    assertThatThrownBy(() -> sampler.sampleInto(1, 0, FloatBuffer.allocate(65)))
        .hasMessageContaining("65 floats");
    assertThatThrownBy(() -> sampler.sampleInto(1, 0, FloatBuffer.allocate(64).asReadOnlyBuffer()))
        .hasMessageContaining("read-only");
    assertThatThrownBy(
            () -> sampler.sampleInto(1, 0, ByteBuffer.allocateDirect(256).asFloatBuffer()))
        .hasMessageContaining("nativeOrder");
    assertThatThrownBy(() -> sampler.sample(1, -1, 1)).isInstanceOf(BadInputException.class);
  }

  @Test
  void rejectsNonFiniteSampleAndLeavesNoFile(@TempDir Path directory) {
    ScoreModel nonFiniteModel = ToyModels.createImageModel((x, level) -> Double.POSITIVE_INFINITY);
    assertThatThrownBy(() ->
            Sampler.of(nonFiniteModel, schedule, 2)
                .sample(1, 3, 2, ImageSink.ofNpyFile(directory.resolve("x.npy"))))
        .isInstanceOf(AdastepException.class)
        .hasMessageContainingAll("sample 3 is not finite", "float32");
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void lastPreviewEqualsResult() {
    List<Integer> stepIndices = new ArrayList<>();
    FloatBuffer prediction = FloatBuffer.allocate(2 * ELEMENT_COUNT);
    sampler.setListener((step, preview) -> {
      stepIndices.add(step);
      preview.readPredictions(prediction.clear());
    });
    assertThat(sampler.sample(1, 0, 2)).isEqualTo(prediction.array());
    assertThat(stepIndices).containsExactly(0, 1, 2, 3);
  }

  @Test
  void cancellationAndTimeoutStopOnlyCurrentCall() {
    float[] expected = sampler.sample(1, 0, 1);
    sampler.setListener((step, preview) -> sampler.cancel());
    assertThatThrownBy(() -> sampler.sample(1, 0, 1))
        .isExactlyInstanceOf(CancellationException.class);
    sampler.setListener(null);
    sampler.setTimeout(Duration.ZERO);
    assertThatThrownBy(() -> sampler.sample(1, 0, 1))
        .isInstanceOf(SamplingTimeoutException.class)
        .hasMessageContaining("timeout");
    sampler.setTimeout(Duration.ofSeconds(Long.MAX_VALUE));
    assertThat(sampler.sample(1, 0, 1)).isEqualTo(expected);
    sampler.setTimeout(null);
    assertThat(sampler.sample(1, 0, 1)).isEqualTo(expected);
  }

  @Test
  void rejectsConcurrentCallAndCompletesFirstCall() {
    float[] expected = sampler.sample(1, 0, 1);
    sampler.setListener((step, preview) ->
        assertThatThrownBy(CompletableFuture.runAsync(() -> sampler.sample(2, 0, 1))::join)
            .hasMessageContaining("already sampling"));
    assertThat(sampler.sample(1, 0, 1)).isEqualTo(expected);
  }

  @Test
  void throwsWhenClosedDuringCall() {
    sampler.setListener((step, preview) -> sampler.close());
    assertThatThrownBy(() -> sampler.sample(1, 0, 1))
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("closed");
    sampler.close();
    assertThatThrownBy(sampler::warmUp).hasMessage("the sampler is closed");
  }

  @Test
  void rejectsScheduleForOtherNoiseLevels() {
    NoiseScale otherScale =
        NoiseScale.ofAlphaBars(
            IntStream.range(0, 1000).mapToDouble(i -> 1 - (i + 1) / 1001.0).toArray());
    ScoreModel otherModel =
        ToyModels.of(
            new ModelSpec(model.spec().shape(), otherScale, Prediction.NOISE),
            ToyModels.BIMODAL_DENOISER);
    assertThatThrownBy(() -> Sampler.of(otherModel, schedule, 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("other noise levels", "timestep 800");
  }

  @Test
  void logsStabilityAndFingerprintWarnings() {
    List<String> loggedMessages = new ArrayList<>();
    Logger logger = Logger.getLogger(Sampler.class.getName());
    logger.setFilter(record -> !loggedMessages.add(record.getMessage()));
    try {
      Sampler.of(model, Schedule.of(model, Solver.EULER_MARUYAMA, 999, 799, 599, 399, 199), 1)
          .close();
      assertThat(loggedMessages).isEmpty();
      Sampler.of(model, Schedule.of(model, Solver.EULER_MARUYAMA, 999, 200), 1).close();
      Sampler.of(model, new Schedule(schedule.levels(), Solver.DDIM, 0, 1, List.of(), "another"), 1)
          .close();
    } finally {
      logger.setFilter(null);
    }
    assertThat(loggedMessages).hasSize(2);
    assertThat(loggedMessages.get(0)).contains("timestep 999 is too long to be stable");
    assertThat(loggedMessages.get(1)).contains("another model");
  }
}
