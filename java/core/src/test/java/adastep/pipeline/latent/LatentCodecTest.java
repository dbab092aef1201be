package adastep.pipeline.latent;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.DeviceFullException;
import adastep.backend.Precision;
import adastep.backend.ReferenceBackend;
import adastep.checkpoint.format.SeededTensors;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.model.Shape;
import adastep.nn.vae.AutoencoderConfig;
import adastep.nn.vae.AutoencoderGraph;
import adastep.pipeline.CodecFixture;
import adastep.spi.DeviceNetwork;
import adastep.spi.DeviceProgram;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** {@code CodecCases} tests the values of whole images. */
class LatentCodecTest {
  private static final String CONFIG =
      """
      {"block_out_channels": [2, 2], "norm_num_groups": 1, "latent_channels": 1, "sample_size": 16,
       "in_channels": 1, "out_channels": 1,
       "down_block_types": ["DownEncoderBlock2D", "DownEncoderBlock2D"],
       "up_block_types": ["UpDecoderBlock2D", "UpDecoderBlock2D"]}\
      """;

  /** The smallest tiles are 4x4, so they start at rows 0 and 3. */
  private static final Shape LATENT_SHAPE = Shape.of(1, 7, 4);

  private static final Shape TILE_SHAPE = Shape.of(1, 4, 4);

  private final AutoencoderConfig config = parseConfig("{}");
  private final float[] latents = CodecFixture.generateInput(0, "latents", 2 * 28);

  @Test
  void decodesInTilesAboveMemoryLimit() {
    LatentCodec codec = createCodec(config, new ReferenceBackend(), Precision.FLOAT32);
    LatentCodec.MemoryEstimate estimate =
        LatentCodec.estimateDecoderMemory(
            config, new SeededTensors(0), LATENT_SHAPE, new ReferenceBackend(), Precision.FLOAT32);
    assertThat(estimate.tiledActivationBytes()).isLessThan(estimate.activationBytes());
    codec.setMemoryLimit(estimate.activationBytes());
    assertThat(codec.isTiled(LATENT_SHAPE)).isFalse();
    codec.setMemoryLimit(estimate.tiledActivationBytes());
    assertThat(codec.isTiled(LATENT_SHAPE)).isTrue();

    float[] images = codec.decodeLatents(LATENT_SHAPE, latents);
    float[] lastTile = codec.decodeLatents(TILE_SHAPE, takeLast(latents, 16));
    // The last 6 rows of 8 pixels are outside the overlap.
    assertClose(takeLast(images, 48), takeLast(lastTile, 48), 1e-6);
  }

  @Test
  void encodesInTilesAboveMemoryLimit() {
    LatentCodec codec = createCodec(config, new ReferenceBackend(), Precision.FLOAT32);
    codec.setMemoryLimit(1);
    float[] image = CodecFixture.generateInput(0, "image", 14 * 8);
    assertClose(
        takeLast(codec.encodeImages(Shape.of(1, 14, 8), image), 12),
        takeLast(codec.encodeImages(Shape.of(1, 8, 8), takeLast(image, 64)), 12),
        1e-6);
  }

  @ParameterizedTest
  @CsvSource({"1000000, false", "1, true"})
  void unloadsEncoderIfBothNetworksExceedLimit(long maxBytes, boolean expectsUnloaded) {
    LimitedBackend backend = new LimitedBackend(Integer.MAX_VALUE);
    LatentCodec codec = createCodec(config, backend, Precision.FLOAT32);
    codec.setMemoryLimit(maxBytes);
    codec.decodeLatents(TILE_SHAPE, codec.encodeImages(Shape.of(1, 8, 8), new float[64]));
    assertThat(backend.lifetimes).map(Lifetime::isClosed).containsExactly(expectsUnloaded, false);
  }

  @Test
  void reducesBatchAndTilesOnFullDevice() {
    LimitedBackend backend = new LimitedBackend(16);
    LatentCodec codec = createCodec(config, backend, Precision.FLOAT32);
    LatentCodec expectedCodec = createCodec(config, new ReferenceBackend(), Precision.FLOAT32);
    expectedCodec.setMemoryLimit(1);
    assertThat(codec.decodeLatents(LATENT_SHAPE, latents))
        .isEqualTo(expectedCodec.decodeLatents(LATENT_SHAPE, latents));
    assertThat(codec.isTiled(LATENT_SHAPE)).isTrue();
    assertThat(codec.decodeLatents(TILE_SHAPE, takeLast(latents, 48)))
        .isEqualTo(expectedCodec.decodeLatents(TILE_SHAPE, takeLast(latents, 48)));
    codec.close();
    assertThat(backend.lifetimes).isNotEmpty().allMatch(Lifetime::isClosed);
    assertThat(backend.memory().getAllocatedBytes()).isZero();

    assertThatThrownBy(() ->
            createCodec(config, new LimitedBackend(15), Precision.FLOAT32)
                .decodeLatents(LATENT_SHAPE, latents))
        .isInstanceOf(DeviceFullException.class);
  }

  @ParameterizedTest
  @CsvSource({"true, false", "false, true"})
  void honorsForceUpcast(boolean forcesUpcast, boolean expectsFloat16) {
    LimitedBackend backend = new LimitedBackend(Integer.MAX_VALUE);
    createCodec(parseConfig("{force_upcast: " + forcesUpcast + "}"), backend, Precision.FLOAT16)
        .decodeLatents(LATENT_SHAPE, latents);
    assertThat(backend.usesFloat16).isEqualTo(expectsFloat16);
  }

  @Test
  void advancesBuffersByWholeSamples() {
    LatentCodec codec = createCodec(config, new ReferenceBackend(), Precision.FLOAT32);
    FloatBuffer input = FloatBuffer.wrap(latents).position(28);
    FloatBuffer output = FloatBuffer.allocate(120).position(5);
    codec.decodeLatents(LATENT_SHAPE, input, output);
    assertThat(input.hasRemaining()).isFalse();
    assertThat(Arrays.copyOfRange(output.array(), 5, output.position()))
        .isEqualTo(codec.decodeLatents(LATENT_SHAPE, takeLast(latents, 28)));
  }

  @Test
  void rejectsInvalidShapes() {
    LatentCodec codec = createCodec(config, new ReferenceBackend(), Precision.FLOAT32);
    assertThatThrownBy(() -> codec.encodeImages(Shape.of(1, 4, 5), new float[20]))
        .hasMessageContaining("multiples of 2 for this autoencoder; got 5x4");
    assertThatThrownBy(() -> codec.encodeImages(Shape.of(3, 4, 4), new float[48]))
        .hasMessageContaining("images of 1 channels");
    assertThatThrownBy(() -> codec.decodeLatents(Shape.of(2, 2, 2), new float[8]))
        .hasMessageContaining("latents of 1 channels");
    assertThatThrownBy(() -> codec.decodeLatents(TILE_SHAPE, new float[17]))
        .hasMessageContaining("whole samples");
  }

  @Test
  void fingerprintCoversScalingFactor() {
    Backend backend = new ReferenceBackend();
    assertThat(createCodec(config, backend, Precision.FLOAT32).computeFingerprint())
        .isEqualTo(createCodec(config, backend, Precision.FLOAT16).computeFingerprint())
        .isNotEqualTo(
            createCodec(parseConfig("{scaling_factor: 1}"), backend, Precision.FLOAT32)
                .computeFingerprint());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      textBlock =
          """
          {_class_name: AutoencoderTiny}; AutoencoderTiny
          {_class_name: VQModel, norm_type: spatial}; norm_type
          {up_block_types: [UpDecoderBlock2D, UpBlock2D]}; "UpBlock2D" in up_block_types
          {down_block_types: [DownEncoderBlock2D]}; down_block_types
          {norm_num_groups: 3}; norm_num_groups
          {act_fn: tanh}; act_fn
          {scaling_factor: 0}; scaling_factor
          {latents_mean: [0, 0], latents_std: [1]}; latents_mean
          {latents_mean: [0], latents_std: [0]}; latents_std
          {latents_mean: [0], latents_std: [1], shift_factor: 1}; shift_factor
          """)
  void rejectsConfigKeyByName(String overrides, String expectedMessage) {
    assertThatThrownBy(() -> parseConfig(overrides))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(expectedMessage);
  }

  private static AutoencoderConfig parseConfig(String overrides) {
    JsonObject json = JsonParser.parseString(CONFIG).getAsJsonObject();
    json.asMap().putAll(JsonParser.parseString(overrides).getAsJsonObject().asMap());
    return new AutoencoderConfig(CodecFixture.toConfig(json));
  }

  private static LatentCodec createCodec(
      AutoencoderConfig config, Backend backend, Precision precision) {
    return new LatentCodec(config, () -> new SeededTensors(0), backend, precision);
  }

  private static float[] takeLast(float[] values, int count) {
    return Arrays.copyOfRange(values, values.length - count, values.length);
  }

  /** A device whose programs have at most {@code maxInputSize} input values. */
  private static final class LimitedBackend extends ReferenceBackend {
    final List<Lifetime> lifetimes = new ArrayList<>();
    boolean usesFloat16;
    private final int maxInputSize;

    LimitedBackend(int maxInputSize) {
      this.maxInputSize = maxInputSize;
    }

    @Override
    public DeviceNetwork loadGraph(Graph graph) {
      DeviceNetwork network = super.loadGraph(graph);
      lifetimes.add(network.getLifetime());
      usesFloat16 |= graph.usesType(DataType.FLOAT16);
      long inputSize = graph.getInputs().get(AutoencoderGraph.INPUT).getElementCount();
      return new DeviceNetwork() {
        @Override
        public DeviceProgram program(int batchSize) {
          if (batchSize * inputSize > maxInputSize) {
            throw new DeviceFullException("the device is full", 0);
          }
          return network.program(batchSize);
        }

        @Override
        public Lifetime getLifetime() {
          return network.getLifetime();
        }

        @Override
        public int suggestBatchSize() {
          return network.suggestBatchSize();
        }
      };
    }
  }
}
