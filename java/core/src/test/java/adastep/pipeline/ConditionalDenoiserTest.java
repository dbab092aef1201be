package adastep.pipeline;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Precision;
import adastep.backend.Purpose;
import adastep.backend.ReferenceBackend;
import adastep.checkpoint.format.SeededTensors;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.model.FeatureExtractor;
import adastep.model.Level;
import adastep.model.Predictor;
import adastep.nn.DenoiserGraph;
import adastep.nn.TextShape;
import adastep.spi.Bindings;
import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the configs, caches and features of conditional U-Nets and DiT. */
class ConditionalDenoiserTest {
  private static final int BUFFER_SIZE = 1 << 13;

  private final CountingBackend backend = new CountingBackend();
  private final Buffer x = backend.allocate(BUFFER_SIZE);
  private final Buffer output = backend.allocate(BUFFER_SIZE);

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          sd1 | down_block_types: [SimpleCrossAttnDownBlock2D, DownBlock2D] | "SimpleCrossAttnDownBlock2D" in down_block_types
          sd1 | mid_block_type: UNetMidBlock2DSimpleCrossAttn | "mid_block_type" is
          sd1 | num_attention_heads: 2 | "num_attention_heads" is 2
          sd1 | attention_head_dim: 3 | must divide the 8 channels
          sd1 | attention_head_dim: [2] | lists 2 blocks
          sd1 | cross_attention_dim: [12, 8] | "cross_attention_dim" is [12,8]
          sd1 | dual_cross_attention: true | "dual_cross_attention" is true
          sd1 | class_embeddings_concat: true | "class_embeddings_concat" is true
          sd1 | class_embed_type: projection | "class_embed_type" is
          sd1 | time_cond_proj_dim: 256 | "time_cond_proj_dim" is 256
          sd1 | time_embedding_type: fourier | "time_embedding_type" is
          sd1 | attention_type: gated | "attention_type" is
          sd1 | encoder_hid_dim_type: ip_image_proj | "encoder_hid_dim_type" is
          sd1 | addition_embed_type: image | "addition_embed_type" is
          sd1 | norm_num_groups: null | "norm_num_groups" is null
          sd1 | conv_in_kernel: 2 | "conv_in_kernel" is 2
          sd1 | transformer_layers_per_block: [[1], 1] | no entry for its layer 1
          sdxl | projection_class_embeddings_input_dim: 24 | "projection_class_embeddings_input_dim" is 24
          dit | norm_type: ada_norm_single | "norm_type" is
          dit | _class_name: Transformer2DModel | "norm_type" is missing
          dit | activation_fn: relu | "activation_fn" is
          dit | patch_size: 4 | multiple of patch_size=4
          dit | attention_head_dim: 3 | "attention_head_dim" is 3
          dit | out_channels: 5 | "out_channels" is 5
          """)
  void rejectsConfigAndNamesTheKey(String fixtureName, String overrides, String expectedMessage)
      throws IOException {
    DenoiserFixture fixture = DenoiserFixture.loadResource(fixtureName);
    fixture.overrideNetwork("{" + overrides + "}");
    assertThatThrownBy(() -> fixture.loadModel(backend, Precision.FLOAT32))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("config.json", expectedMessage);
  }

  @Test
  void rejectsConditioningThatDoesNotMatchTheNetwork() throws IOException {
    Conditioning text = DenoiserFixture.loadResource("sd1").createConditioning(0);
    assertRejected("sd1", Conditioning.ofText(new float[7]), "must have 60 values");
    assertRejected("sd1", text.withLabel(0), "takes no label");
    assertRejected("sdxl", text, "text_embeds and time_ids must have 16 values");
    assertRejected("sd2-inpainting", text, "the conditioning image must have 75 values");
    assertRejected("dit", Conditioning.NONE, "label must be in [0, 10] for fixture; got none");
    assertRejected("dit", Conditioning.ofLabel(11), "got 11");
    assertThatThrownBy(() -> loadModel("sd1").createPredictor(1))
        .hasMessageContaining("requires a prompt");
  }

  @Test
  void computesKeysOncePerPromptAndEmbeddingsOncePerTimestep() throws IOException {
    DenoiserFixture fixture = DenoiserFixture.loadResource("sd1");
    Denoiser model =
        loadModel("sd1").withConditioning(i -> fixture.createConditioning((int) i % 3));
    for (int batchSize : new int[] {2, 4}) {
      Predictor predictor = model.createPredictor(batchSize);
      for (int firstIndex = 0; firstIndex < 4; firstIndex++) {
        for (Level level : listLevels(model, 5)) {
          predictor.predict(
              model.spec().newBatch().moveTo(0, firstIndex, batchSize), level, x, output);
        }
      }
    }
    assertThat(backend.launchCounts)
        .containsEntry(DenoiserGraph.KEYS_AND_VALUES, 3)
        .containsEntry(DenoiserGraph.CONDITIONING, 5);
  }

  @Test
  void computesDitEmbeddingsOfSeveralStepsInOneLaunch() throws IOException {
    Denoiser model = loadModel("dit").withConditioning(i -> Conditioning.ofLabel((int) i));
    Predictor predictor = model.createPredictor(2);
    List<Level> levels = listLevels(model, 8);
    predictor.prepare(levels);
    levels.forEach(
        level -> predictor.predict(model.spec().newBatch().moveTo(0, 0, 2), level, x, output));
    assertThat(backend.launchCounts).containsEntry(DenoiserGraph.CONDITIONING, 1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"sd2-inpainting", "sdxl", "dit"})
  void inputsOfSampleAreIndependentOfBatchAndHistory(String fixtureName) throws IOException {
    DenoiserFixture fixture = DenoiserFixture.loadResource(fixtureName);
    Denoiser model = loadModel(fixtureName);
    DenoiserPredictor predictor = model.createRawPredictor(3);
    predictor.prepare(listLevels(model, 3));
    DenoiserPredictor singlePredictor = loadModel(fixtureName).createRawPredictor(1);
    Random random = new Random(1);
    for (int call = 0; call < 20; call++) {
      int count = random.nextInt(1, 4);
      double[] timesteps = random.ints(count, 1, 4).mapToDouble(i -> 100 * i).toArray();
      Conditioning[] conditionings =
          random
              .ints(count, 0, 4)
              .mapToObj(fixture::createConditioning)
              .toArray(Conditioning[]::new);
      predictor.predictSamples(count, timesteps, conditionings, x, output);
      float[][] actual =
          IntStream.range(0, count).mapToObj(backend::readInputs).toArray(float[][]::new);
      for (int i = 0; i < count; i++) {
        singlePredictor.predictSamples(
            1, new double[] {timesteps[i]}, new Conditioning[] {conditionings[i]}, x, output);
        assertThat(actual[i]).isEqualTo(backend.readInputs(0));
      }
    }
  }

  @Test
  void recomputesKeysOfEvictedPrompt() throws IOException {
    DenoiserFixture fixture = DenoiserFixture.loadResource("sd1");
    Denoiser model =
        loadModel("sd1")
            .withConditioning(i -> {
              float[] hiddenStates = new float[fixture.tokenCount() * 12];
              hiddenStates[0] = (float) i;
              return Conditioning.ofText(hiddenStates);
            });
    Predictor predictor = model.createPredictor(1);
    Level level = model.spec().scale().getLevel(1);
    List<float[]> inputs = new ArrayList<>();
    int promptCount = 1030;
    for (int i = 0; i <= promptCount; i++) {
      predictor.predict(
          model.spec().newBatch().moveTo(0, 1 + i % promptCount, 1), level, x, output);
      inputs.add(backend.readInputs(0));
    }
    assertThat(backend.launchCounts).containsEntry(DenoiserGraph.KEYS_AND_VALUES, promptCount + 1);
    assertThat(inputs.getLast()).isEqualTo(inputs.getFirst()).isNotEqualTo(inputs.get(1));
  }

  @Test
  void switchingBetweenKnownPromptsAllocatesNoHeapMemory() throws IOException {
    DenoiserFixture fixture = DenoiserFixture.loadResource("sdxl");
    Conditioning[] prompts = {fixture.createConditioning(0), fixture.createConditioning(1)};
    Denoiser model = loadModel("sdxl").withConditioning(i -> prompts[(int) i % 2]);
    Predictor predictor = model.createPredictor(2);
    Batch batch = model.spec().newBatch();
    Level level = model.spec().scale().getLevel(1);
    ThreadMXBean threadBean = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long minBytes = Long.MAX_VALUE;
    for (int i = 0; i < 10; i++) {
      long startBytes = threadBean.getCurrentThreadAllocatedBytes();
      predictor.predict(batch.moveTo(0, i, 2), level, x, output);
      minBytes = Math.min(minBytes, threadBean.getCurrentThreadAllocatedBytes() - startBytes);
    }
    assertThat(minBytes).isZero();
  }

  @Test
  void estimatesBytesOfFiltersAndTables() throws IOException {
    DenoiserFixture fixture = DenoiserFixture.loadResource("dit");
    long width = 16;
    long embeddingCount = 2 * (256 + width + 11 + 6 * width) * width + 2 * width * width + 128;
    // The patch layer, the positions, two blocks and the output layer, and the constant 1 of 5
    // norms.
    long denoiserCount = (16 + 9 + 2 * 12 * width + 32) * width + 5;
    DenoiserGraph graph =
        fixture.readConfig().buildGraph(new SeededTensors(0), DataType.FLOAT16, TextShape.DEFAULT);
    assertThat(graph.listSamplingGraphs().stream().mapToLong(backend::estimateBytes).sum())
        .isEqualTo(Float.BYTES * embeddingCount + Short.BYTES * denoiserCount);
  }

  @ParameterizedTest
  @CsvSource({"sdxl, 8 16", "dit, 16"})
  void featuresOfSampleUseItsOwnConditioning(String fixtureName, String widths) throws IOException {
    DenoiserFixture fixture = DenoiserFixture.loadResource(fixtureName);
    Denoiser model =
        fixture
            .loadModel(new ReferenceBackend(), Precision.FLOAT32)
            .withConditioning(i -> fixture.createConditioning((int) i));
    Batch batch = model.spec().newBatch();
    Buffer noise = model.backend().allocate(batch.size());
    model.backend().kernels().normal(batch, Purpose.START, 0, noise);
    float[] sample = noise.toArray();
    float[] twoCopies = Arrays.copyOf(sample, 2 * sample.length);
    System.arraycopy(sample, 0, twoCopies, sample.length, sample.length);
    try (FeatureExtractor extractor = model.createFeatureExtractor(2).orElseThrow()) {
      List<float[]> bothSamples = extractor.extractFeatures(batch.moveTo(0, 0, 2), twoCopies);
      List<float[]> secondSample = extractor.extractFeatures(batch.moveTo(0, 1, 1), sample);
      assertThat(secondSample)
          .map(layer -> String.valueOf(layer.length))
          .containsExactly(widths.split(" "));
      for (int i = 0; i < secondSample.size(); i++) {
        float[] expected = secondSample.get(i);
        int width = expected.length;
        assertClose(Arrays.copyOfRange(bothSamples.get(i), width, 2 * width), expected, 1e-6);
        assertThat(Arrays.copyOf(bothSamples.get(i), width)).isNotEqualTo(expected);
      }
    }
  }

  private Denoiser loadModel(String fixtureName) throws IOException {
    return DenoiserFixture.loadResource(fixtureName).loadModel(backend, Precision.FLOAT32);
  }

  private static List<Level> listLevels(Denoiser model, int count) {
    return IntStream.range(0, count)
        .mapToObj(i -> model.spec().scale().getLevel(100.0 * (count - i)))
        .toList();
  }

  private void assertRejected(String fixtureName, Conditioning conditioning, String expectedMessage)
      throws IOException {
    DenoiserPredictor predictor = loadModel(fixtureName).createRawPredictor(1);
    assertThatThrownBy(() ->
            predictor.predictSamples(
                1, new double[1], new Conditioning[] {conditioning}, x, output))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(expectedMessage);
  }

  /**
   * Runs and counts the graphs that do not depend on the sample, and records the other's inputs.
   */
  private static final class CountingBackend extends ReferenceBackend {
    private final Map<String, Integer> launchCounts = new HashMap<>();
    private Graph denoiser;
    private Bindings denoiserBindings;

    @Override
    protected void runGraph(Graph graph, int sampleCount, Bindings bindings) {
      if (graph.getOutputs().containsKey(DenoiserGraph.PREDICTION)) {
        denoiser = graph;
        denoiserBindings = bindings;
      } else {
        launchCounts.merge(graph.getOutputs().firstKey(), 1, Integer::sum);
        super.runGraph(graph, sampleCount, bindings);
      }
    }

    /** Concatenates one sample's inputs in the last denoiser call, apart from its state. */
    float[] readInputs(int sampleIndex) {
      float[] values = {};
      List<String> names = List.copyOf(denoiser.getInputs().keySet());
      for (int i = 0; i < names.size(); i++) {
        if (!names.get(i).equals(DenoiserGraph.SAMPLE)) {
          int length = (int) denoiser.getInputs().get(names.get(i)).getElementCount();
          long offset = denoiserBindings.isShared(i) ? 0 : (long) sampleIndex * length;
          float[] row = denoiserBindings.getInput(i).slice(offset, length).toArray();
          values = Arrays.copyOf(values, values.length + length);
          System.arraycopy(row, 0, values, values.length - length, length);
        }
      }
      return values;
    }
  }
}
