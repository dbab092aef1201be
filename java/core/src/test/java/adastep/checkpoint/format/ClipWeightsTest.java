package adastep.checkpoint.format;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.Progress;
import adastep.graph.DataType;
import adastep.nn.clip.ClipTextConfig;
import adastep.nn.clip.ClipTextGraph;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the tensor names that different versions of transformers save. */
class ClipWeightsTest {
  private static final String CONFIG =
      """
      {"vocab_size": 2, "hidden_size": 1, "intermediate_size": 1, "num_hidden_layers": 1,
       "num_attention_heads": 1, "max_position_embeddings": 2}\
      """;

  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(strings = {"", "text_model."})
  void readsFileWithPrefix(String prefix) throws IOException {
    TensorFiles file =
        createFile(prefix)
            .addTensor(prefix + "embeddings.position_ids", StorageType.I64, new float[2], 1, 2)
            .addTensor("text_projection.weight", StorageType.F32, new float[1], 1, 1);
    assertThat(readTokenTable(file)).containsExactly(3, 4);
  }

  @Test
  void rejectsLayerThatConfigLacks() {
    TensorFiles file =
        createFile("").addTensor("encoder.layers.1.mlp.fc1.bias", StorageType.F32, new float[1], 1);
    assertThatThrownBy(() -> readTokenTable(file)).hasMessageContaining("encoder.layers.1.mlp");
  }

  private static TensorFiles createFile(String prefix) {
    TensorFiles file = new TensorFiles();
    for (String table : List.of("token", "position")) {
      String name = prefix + "embeddings." + table + "_embedding.weight";
      file.addTensor(name, StorageType.F16, new float[] {3, 4}, 2, 1);
    }
    for (String projection : List.of("q", "k", "v", "out")) {
      addLayer(file, prefix + "encoder.layers.0.self_attn." + projection + "_proj", 1, 1);
    }
    for (int i = 1; i <= 2; i++) {
      addLayer(file, prefix + "encoder.layers.0.mlp.fc" + i, 1, 1);
      addLayer(file, prefix + "encoder.layers.0.layer_norm" + i, 1);
    }
    addLayer(file, prefix + "final_layer_norm", 1);
    return file;
  }

  private static void addLayer(TensorFiles file, String name, int... weightShape) {
    file.addTensor(name + ".weight", StorageType.F32, new float[1], weightShape)
        .addTensor(name + ".bias", StorageType.F32, new float[1], 1);
  }

  private float[] readTokenTable(TensorFiles file) throws IOException {
    ClipTextConfig config = new ClipTextConfig(Config.parse("config.json", CONFIG.getBytes(UTF_8)));
    try (TensorStore store =
        WeightsFile.open(file.writeFile(directory), _ -> false, Progress.NONE)) {
      return ClipTextGraph.of(config, store, 2, ClipTextGraph.Output.LAST, DataType.FLOAT32)
          .tokenTable()
          .readValues();
    }
  }
}
