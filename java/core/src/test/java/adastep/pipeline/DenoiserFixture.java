package adastep.pipeline;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.JavaBackend;
import adastep.backend.Precision;
import adastep.backend.Purpose;
import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.SeededTensors;
import adastep.model.Shape;
import adastep.nn.DenoiserConfig;
import adastep.nn.TextShape;
import com.google.gson.Gson;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.io.InputStream;
import java.util.List;
import java.util.stream.IntStream;

/**
 * One call of a conditional U-Net or a DiT with seeded weights, as {@code
 * bench/peers/denoiser_fixtures.py} records it. The lists have one entry per sample.
 */
record DenoiserFixture(
    JsonObject network,
    long seed,
    int height,
    int width,
    int tokenCount,
    List<Double> timesteps,
    List<Integer> labels,
    List<float[]> timeIds,
    String expected) {
  static final List<String> NAMES = List.of("sd1", "sd2-inpainting", "sdxl", "dit");

  // The noise steps that generate the inputs.
  private static final int HIDDEN_STATES_STEP = 0;
  private static final int POOLED_TEXT_STEP = 1;
  private static final int IMAGE_STEP = 2;

  static DenoiserFixture loadResource(String fixtureName) throws IOException {
    try (InputStream in =
        DenoiserFixture.class.getResourceAsStream(
            "fixtures/conditional/" + fixtureName + ".json")) {
      return parse(new String(in.readAllBytes(), UTF_8));
    }
  }

  static DenoiserFixture parse(String json) {
    return new Gson().fromJson(json, DenoiserFixture.class);
  }

  /** Replaces keys of the config by those of the JSON object {@code overrides}. */
  void overrideNetwork(String overrides) {
    network.asMap().putAll(JsonParser.parseString(overrides).getAsJsonObject().asMap());
  }

  TextShape getTextShape() {
    return new TextShape(tokenCount, timeIds.getFirst().length);
  }

  DenoiserConfig readConfig() {
    Config json = Config.parse("config.json", network.toString().getBytes(UTF_8));
    return Denoiser.readConfig(json.withSampleSize(height, width), true);
  }

  Denoiser loadModel(Backend backend, Precision precision) {
    return Denoiser.load(
        "fixture",
        readConfig(),
        getTextShape(),
        Config.parse("scheduler_config.json", "{\"clip_sample\": false}".getBytes(UTF_8)),
        () -> new SeededTensors(seed),
        backend,
        precision);
  }

  /** Returns the conditions of a sample. Those after the recorded ones have other texts. */
  Conditioning createConditioning(int sampleIndex) {
    DenoiserConfig config = readConfig();
    int recordedIndex = sampleIndex % timesteps.size();
    Conditioning conditioning = Conditioning.NONE;
    if (config.getContextWidth() > 0) {
      int length = tokenCount * config.getContextWidth();
      conditioning = Conditioning.ofText(generateInput(sampleIndex, HIDDEN_STATES_STEP, length));
    }
    int pooledWidth = config.getPooledWidth(getTextShape());
    if (pooledWidth > 0) {
      conditioning =
          conditioning.withPooledText(
              generateInput(sampleIndex, POOLED_TEXT_STEP, pooledWidth),
              timeIds.get(recordedIndex));
    }
    if (config.getImageChannelCount() > 0) {
      int length = Shape.of(config.getImageChannelCount(), height, width).elements();
      conditioning = conditioning.withImage(generateInput(sampleIndex, IMAGE_STEP, length));
    }
    return labels.isEmpty() ? conditioning : conditioning.withLabel(labels.get(recordedIndex));
  }

  /** Runs the recorded call on {@code model}. */
  float[] callModel(Denoiser model) {
    int count = timesteps.size();
    Batch batch = model.spec().newBatch().moveTo(seed, 0, count);
    try (DenoiserPredictor predictor = model.createRawPredictor(count);
        Buffer x = model.backend().allocate(batch.size());
        Buffer output = model.backend().allocate(batch.getOutputSize())) {
      model.backend().kernels().normal(batch, Purpose.START, 0, x);
      predictor.predictSamples(
          count,
          timesteps.stream().mapToDouble(Double::doubleValue).toArray(),
          IntStream.range(0, count).mapToObj(this::createConditioning).toArray(Conditioning[]::new),
          x,
          output);
      return output.toArray();
    }
  }

  private float[] generateInput(int sampleIndex, int step, int length) {
    try (Backend backend = new JavaBackend()) {
      Buffer values = backend.allocate(length);
      backend
          .kernels()
          .normal(new Batch(length).moveTo(seed, sampleIndex, 1), Purpose.STEP, step, values);
      return values.toArray();
    }
  }
}
