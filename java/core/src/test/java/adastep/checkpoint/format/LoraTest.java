package adastep.checkpoint.format;

import static adastep.checkpoint.format.StorageType.F32;
import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.Progress;
import adastep.graph.Weights;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LoraTest {
  private static final int OUTPUTS = 5;
  private static final int INPUTS = 3;
  private static final int RANK = 4;
  private static final String DOWN_KEY = "unet.mid.to_q.lora_A.weight";
  private static final String UP_KEY = "unet.mid.to_q.lora_B.weight";

  @TempDir Path directory;
  private final List<Lora> openLoras = new ArrayList<>();

  @AfterEach
  void closeLoras() {
    openLoras.forEach(Lora::close);
  }

  @ParameterizedTest
  @CsvSource({
    "unet, a.attn1.to_q, unet.a.attn1.to_q.lora_%s.weight, A, B",
    "unet, a.attn1.to_q, a.attn1.to_q.lora_%s.default.weight, A, B",
    "unet, a.attn1.to_out.0, unet.a.attn1.to_out.0.lora.%s.weight, down, up",
    "unet, a.attn1.to_out.0, a.attn1.processor.to_out_lora.%s.weight, down, up",
    "unet, a.0.ff.net.2, lora_unet_a_0_ff_net_2.lora_%s.weight, down, up",
    "transformer, a.to_v, transformer.a.to_v.lora_%s.weight, A, B",
    "text_encoder, text_model.a.self_attn.k_proj, text_encoder.text_model.a.self_attn.to_k_lora.%s.weight, down, up",
    "text_encoder, a.self_attn.out_proj, text_encoder.text_model.a.self_attn.to_out_lora.%s.weight, down, up",
    "text_encoder, text_model.a.mlp.fc1, text_encoder.a.mlp.fc1.lora_linear_layer.%s.weight, down, up",
    "text_encoder_2, text_model.a.mlp.fc1, lora_te2_text_model_a_mlp_fc1.lora_%s.weight, down, up",
  })
  void mergesFactorsOfEachConvention(
      String component, String layerName, String keyFormat, String downName, String upName)
      throws IOException {
    Lora lora =
        openLora(createFactors(keyFormat.formatted(downName), keyFormat.formatted(upName)), 0.5);
    lora.requireComponents(List.of(component));
    TensorStore store = lora.applyUpdates(component, new SeededTensors(0));
    assertMerged(store, layerName, 0.5, OUTPUTS, INPUTS);
    store.requireAllTensorsUsed();
    assertMerged(store, layerName, 0.5, OUTPUTS, INPUTS, 1, 1);
    assertMerged(store, "other", 0, OUTPUTS, INPUTS);
  }

  @Test
  void mergesConvolution() throws IOException {
    TensorFiles file =
        new TensorFiles()
            .addTensor(DOWN_KEY, F32, generateDown(9 * INPUTS), RANK, INPUTS, 3, 3)
            .addTensor(UP_KEY, F32, generateUp(), OUTPUTS, RANK, 1, 1);
    assertMerged(applyLora(file, -2), "mid.to_q", -2, OUTPUTS, INPUTS, 3, 3);
  }

  @ParameterizedTest
  @CsvSource({"unet.mid.to_q.alpha, I64", "unet.mid.to_q.lora.down.weight.alpha, F16"})
  void dividesAlphaByRank(String key, StorageType type) throws IOException {
    TensorFiles file = createFactors(DOWN_KEY, UP_KEY).addTensor(key, type, new float[] {6});
    assertMerged(applyLora(file, 2), "mid.to_q", 3, OUTPUTS, INPUTS);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          {"unet.lora_alpha": 8, "text_encoder.lora_alpha": 1} | 2
          {"lora_alpha": 8, "use_rslora": true} | 4
          {"unet.lora_alpha": 8, "unet.alpha_pattern": {"id.to_q": 2, "mid.to_q": 1}} | 0.25
          """)
  void readsAlphaFromHeader(String settings, double expectedScale) throws IOException {
    TensorFiles file =
        createFactors(DOWN_KEY, UP_KEY).addMetadata("lora_adapter_metadata", settings);
    assertMerged(applyLora(file, 1), "mid.to_q", expectedScale, OUTPUTS, INPUTS);
  }

  @Test
  void addsUpdatesOfSeveralFiles() throws IOException {
    TensorFiles file = createFactors(DOWN_KEY, UP_KEY);
    TensorStore store = openLora(file, 2).applyUpdates("unet", applyLora(file, 1));
    assertMerged(store, "mid.to_q", 3, OUTPUTS, INPUTS);
  }

  @Test
  void fingerprintDependsOnScale() throws IOException {
    TensorFiles file = createFactors(DOWN_KEY, UP_KEY);
    List<String> fingerprints = new ArrayList<>();
    for (TensorStore store :
        List.of(new SeededTensors(0), applyLora(file, 1), applyLora(file, 2), applyLora(file, 2))) {
      store.takeTensor("mid.to_q.weight", OUTPUTS, INPUTS);
      fingerprints.add(store.computeFingerprint(""));
    }
    assertThat(fingerprints.subList(0, 3)).doesNotHaveDuplicates();
    assertThat(fingerprints.get(3)).isEqualTo(fingerprints.get(2));
  }

  @Test
  void rejectsUnmatchedKeysByName() throws IOException {
    TensorFiles file = createFactors(DOWN_KEY, UP_KEY);
    assertThatThrownBy(applyLora(file, 1)::requireAllTensorsUsed)
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(DOWN_KEY, "matches no layer");
    assertThatThrownBy(
            () -> applyLora(file, 1).takeTensor("mid.to_q.weight", OUTPUTS, INPUTS, 3, 3))
        .hasMessageContainingAll(DOWN_KEY, "layer of shape [5, 3, 3, 3]");
    assertThatThrownBy(() -> openLora(file, 1).requireComponents(List.of("transformer")))
        .hasMessageContainingAll(DOWN_KEY, "adapts unet, but the model has only transformer");
  }

  @ParameterizedTest
  @CsvSource({
    "unet.mid.to_q.lora_magnitude_vector, 1, DoRA",
    "unet.mid.to_k.lora_A.weight, 1, needs both",
    "unet.mid.to_k.alpha, 1, needs both",
    "unet.mid.to_q.alpha, 2, must have one element",
    "unet.mid.to_q.lora.up.weight, 1, occurs twice"
  })
  void rejectsInvalidTensorWhenOpened(String key, int size, String expectedMessage) {
    TensorFiles file = createFactors(DOWN_KEY, UP_KEY).addTensor(key, F32, new float[size], size);
    assertThatThrownBy(() -> openLora(file, 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("unet.mid.to_", expectedMessage);
  }

  private static void assertMerged(
      TensorStore store, String layerName, double scale, int... shape) {
    String name = layerName + ".weight";
    float[] expected = new SeededTensors(0).takeTensor(name, shape).readValues();
    int rowLength = expected.length / OUTPUTS;
    float[] down = generateDown(rowLength);
    float[] up = generateUp();
    for (int i = 0; i < expected.length; i++) {
      for (int k = 0; k < RANK; k++) {
        expected[i] +=
            (float) (scale * up[i / rowLength * RANK + k] * down[k * rowLength + i % rowLength]);
      }
    }
    Weights actual = store.takeTensor(name, shape);
    assertClose(actual.readValues(), expected, 1e-6);
    RangeReadTest.assertRangesEqual(actual, actual.readValues());
  }

  private static TensorFiles createFactors(String downKey, String upKey) {
    return new TensorFiles()
        .addTensor(downKey, F32, generateDown(INPUTS), RANK, INPUTS)
        .addTensor(upKey, F32, generateUp(), OUTPUTS, RANK);
  }

  private static float[] generateDown(int rowLength) {
    return new SeededTensors(1).takeTensor("down", RANK, rowLength).readValues();
  }

  private static float[] generateUp() {
    return new SeededTensors(1).takeTensor("up", OUTPUTS, RANK).readValues();
  }

  private TensorStore applyLora(TensorFiles file, double scale) throws IOException {
    return openLora(file, scale).applyUpdates("unet", new SeededTensors(0));
  }

  private Lora openLora(TensorFiles file, double scale) throws IOException {
    openLoras.add(Lora.open(file.writeFile(directory), scale, Progress.NONE));
    return openLoras.getLast();
  }
}
