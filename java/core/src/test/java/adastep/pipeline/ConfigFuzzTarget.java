package adastep.pipeline;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.checkpoint.Checkpoint;
import adastep.checkpoint.format.CheckpointContents;
import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.Tensor;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.MemoryPlan;
import adastep.nn.DenoiserConfig;
import adastep.nn.DenoiserGraph;
import adastep.nn.TextShape;
import adastep.testing.Fuzzing;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Parses one JSON object as a network config and a scheduler config, and builds its graph. */
public final class ConfigFuzzTarget {
  private static final Checkpoint SEEDED_CHECKPOINT = createSeededCheckpoint();

  private ConfigFuzzTarget() {}

  public static List<byte[]> createSeeds() throws IOException {
    List<byte[]> seeds = new ArrayList<>();
    for (String fixtureName :
        List.of("original", "improved", "odd-sizes", "learned-time", "random-0")) {
      Fixture fixture = Fixture.loadResource(fixtureName);
      JsonObject mergedConfig = fixture.network();
      mergedConfig.asMap().putAll(fixture.scheduler().asMap());
      seeds.add(mergedConfig.toString().getBytes(UTF_8));
    }
    for (String fixtureName : List.of("sdxl", "dit")) {
      seeds.add(DenoiserFixture.loadResource(fixtureName).network().toString().getBytes(UTF_8));
    }
    return seeds;
  }

  public static void fuzzerTestOneInput(byte[] input) {
    Fuzzing.checkParser(input, ConfigFuzzTarget::parseConfig);
  }

  static void parseConfig(byte[] input) {
    Config config = Config.parse("config", input);
    DenoiserConfig networkConfig = Denoiser.readConfig(config, false);
    boolean namesNetworkClass =
        networkConfig.getContextWidth() > 0 || networkConfig.getNullLabel().isPresent();
    SchedulerConfig.readModelSpec(
        namesNetworkClass ? config.withoutKeys(List.of("_class_name")) : config, networkConfig);
    try (TensorStore store = CheckpointContents.of(SEEDED_CHECKPOINT).openWeights()) {
      DenoiserGraph graph = networkConfig.buildGraph(store, DataType.FLOAT32, TextShape.DEFAULT);
      FusedGraph.of(graph.embedding());
      new MemoryPlan(
          FusedGraph.of(graph.denoiser()).getOps(), List.of(), List.of(), Tensor::getElementCount);
      store.computeFingerprint(networkConfig.describeSettings());
    }
  }

  private static Checkpoint createSeededCheckpoint() {
    try {
      Fuzzing.writeTemporaryFile("scheduler_config.json", "{}".getBytes(UTF_8));
      Path configFile = Fuzzing.writeTemporaryFile("config.json", "{}".getBytes(UTF_8));
      return Checkpoint.seeded(configFile.getParent(), 0);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
