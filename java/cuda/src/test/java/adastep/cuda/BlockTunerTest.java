package adastep.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.backend.OpCase;
import adastep.backend.Precision;
import adastep.checkpoint.Checkpoint;
import adastep.graph.Node;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp;
import adastep.graph.fusion.FusedOp.Conditioning;
import adastep.pipeline.Denoiser;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Kernel selection for a graph's blocks, on the emulated device. */
class BlockTunerTest {
  /** One block, whose output a norm reads, so that its statistics are checked too. */
  private static final OpCase GRAPH =
      new OpCase(
          "a block and a norm",
          2,
          3,
          8,
          builder -> {
            Tensor normalized =
                builder.addNorm(2, Conditioning.NONE, UnaryFunction.SILU, builder.input);
            Tensor output =
                builder.addConvolution(normalized, Window.SAME_3X3, 8, builder.input, 1);
            builder.addNorm(2, Conditioning.NONE, UnaryFunction.RELU, output);
          });

  @TempDir Path directory;

  @Test
  void selectsAndCachesFasterMatchingKernel() {
    assertThat(chooseSteps(new SlowLibraries(0)))
        .hasExactlyElementsOfTypes(FusedBlock.class, FusedOp.GroupNorm.class);
    // A second trial would reject the kernel.
    assertThat(chooseSteps(new SlowLibraries(0.05f)))
        .hasExactlyElementsOfTypes(FusedBlock.class, FusedOp.GroupNorm.class);
  }

  @Test
  void rejectsFasterKernelThatDiffersFromLibrary() {
    assertThat(chooseSteps(new SlowLibraries(0.05f)))
        .hasExactlyElementsOfTypes(
            FusedOp.GroupNorm.class, FusedOp.Convolution.class, FusedOp.GroupNorm.class);
  }

  /**
   * The 76 steps are 44 residual block convolutions, 8 other convolutions, and 4 steps for each of
   * 6 attention blocks.
   */
  @Test
  void fusesDdpmCifar10IntoExpectedSteps() throws IOException {
    Files.writeString(
        directory.resolve("config.json"),
        """
        {"sample_size": 8, "block_out_channels": [8, 16, 16, 16], "norm_num_groups": 4,
         "attention_head_dim": null, "downsample_padding": 0,
         "down_block_types": ["DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"],
         "up_block_types": ["UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"]}\
        """);
    Files.writeString(directory.resolve("scheduler_config.json"), "{}");
    try (CudaBackend backend = openBackend(new ReferenceLibraries(true), "mma-2x1-1x1x4")) {
      Denoiser model = Denoiser.load(Checkpoint.seeded(directory, 1), backend, Precision.FLOAT16);
      assertThat(((CudaProgram) model.getNetwork().program(1)).getNetworkSteps())
          .hasSize(76)
          .filteredOn(FusedBlock.class::isInstance)
          .hasSize(64);
    }
  }

  @Test
  void rejectsUnknownKernelName() {
    assertThatThrownBy(() -> openBackend(new ReferenceLibraries(true), "cutlass"))
        .isInstanceOf(BadInputException.class)
        .hasMessageStartingWith("adastep.cuda.kernels must be auto, library or")
        .hasMessageEndingWith("got cutlass");
  }

  private List<Node> chooseSteps(EngineLibraries libraries) {
    try (CudaBackend backend = openBackend(libraries, BlockTuner.AUTOMATIC_SELECTION)) {
      return List.copyOf(
          ((CudaProgram) GRAPH.loadNetwork(backend, Precision.FLOAT16).program(2))
              .getNetworkSteps());
    }
  }

  private CudaBackend openBackend(EngineLibraries libraries, String kernelSelection) {
    EngineCache cache = new EngineCache(directory.resolve("engines"));
    return CudaBackend.open(0, OptionalLong.empty(), libraries, cache, kernelSelection);
  }

  /**
   * An engine that is slower than every fused kernel on small images, and adds {@code scaleError}
   * to the residual scale.
   */
  private record SlowLibraries(float scaleError) implements EngineLibraries {
    @Override
    public String loadLibraries() {
      return "slow loops";
    }

    @Override
    public EngineProvider openEngines(CudaStream stream, ResourceStack cleanup) {
      return (shape, epilogue) -> {
        Epilogue perturbedEpilogue =
            new Epilogue(epilogue.hasBias(), epilogue.residualScale() + scaleError);
        Engine engine =
            operands -> {
              Runnable launch =
                  ReferenceLibraries.createEngine(stream, shape, perturbedEpilogue)
                      .bindOperands(operands);
              return () -> {
                for (int i = 0; i < 20; i++) {
                  stream.fillBytes(operands.workspaceAddress(), i, shape.getWorkspaceBytes());
                }
                launch.run();
              };
            };
        return epilogue.equals(Epilogue.NONE) ? List.of() : List.of(engine);
      };
    }
  }
}
