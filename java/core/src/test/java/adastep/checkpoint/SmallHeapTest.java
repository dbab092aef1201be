package adastep.checkpoint;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.backend.Precision;
import adastep.backend.ReferenceBackend;
import adastep.graph.Graph;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import adastep.nn.DenoiserGraph;
import adastep.pipeline.Denoiser;
import adastep.spi.DeviceNetwork;
import adastep.testing.Jvm;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Runs programs in a separate JVM with -Xmx128m. */
class SmallHeapTest {
  @TempDir Path directory;

  @Test
  void rejectsInvalidFilesWithNameAndCause() throws Exception {
    assertThat(runMainClass(InvalidFileChecks.class)).isEmpty();
  }

  @Test
  void loads450MegabyteModel() throws Exception {
    Files.writeString(
        CheckpointFixtures.copyResources(directory, CheckpointFixtures.SCHEDULER_FILE)
            .resolve(CheckpointFixtures.CONFIG_FILE),
        """
        {"sample_size": 256, "block_out_channels": [128, 128, 256, 256, 512, 512],
         "down_block_types": ["DownBlock2D", "DownBlock2D", "DownBlock2D", "DownBlock2D", "AttnDownBlock2D", "DownBlock2D"],
         "up_block_types": ["UpBlock2D", "AttnUpBlock2D", "UpBlock2D", "UpBlock2D", "UpBlock2D", "UpBlock2D"]}
        """);
    assertThat(Long.parseLong(runMainClass(WeightCountingBackend.class)))
        .isGreaterThan(100_000_000);
  }

  private String runMainClass(Class<?> mainClass) throws IOException, InterruptedException {
    Process process =
        Jvm.createProcessBuilder("-Xmx128m", mainClass.getName(), directory.toString()).start();
    String standardError =
        new String(process.getErrorStream().readAllBytes(), StandardCharsets.UTF_8);
    assertThat(process.waitFor()).as(standardError).isZero();
    return new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
  }

  /** Reads a seeded model's convolution weights as a backend does, and prints their count. */
  static final class WeightCountingBackend extends ReferenceBackend {
    public static void main(String[] args) {
      Denoiser.load(
              Checkpoint.seeded(Path.of(args[0]), 0),
              new WeightCountingBackend(),
              Precision.FLOAT32)
          .close();
    }

    @Override
    public DeviceNetwork loadGraph(Graph graph) {
      long weightCount = 0;
      for (FusedOp op : FusedGraph.of(graph).getOps()) {
        weightCount +=
            op instanceof FusedOp.Convolution convolution
                ? convolution.weights().readValues().length
                : 0;
      }
      if (graph.getInputs().containsKey(DenoiserGraph.SAMPLE)) {
        System.out.print(weightCount);
      }
      return super.loadGraph(graph);
    }
  }
}
