package adastep.backend;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.Progress;
import adastep.checkpoint.Checkpoint;
import adastep.checkpoint.format.CheckpointContents;
import adastep.checkpoint.format.TensorStore;
import adastep.features.FeatureKind;
import adastep.features.SeededWeights;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.fusion.Elementwise;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import adastep.graph.fusion.FusionPattern;
import adastep.nn.DenoiserGraph;
import adastep.nn.TextShape;
import adastep.nn.unet.UNetConfig;
import java.util.EnumSet;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Asserts kernel counts, to detect fusion regressions. {@link OpCases} checks the results. */
class FusionTest {
  @Test
  void fusesEachOperationCaseIntoItsExpectedKernels() {
    for (OpCase opCase : OpCaseList.createCases()) {
      Graph graph = opCase.buildGraph(Precision.FLOAT16);
      assertThat(FusedGraph.of(graph).getOps()).as(opCase.name).hasSize(opCase.getKernelCount());
      assertThat(FusedGraph.of(graph, EnumSet.allOf(FusionPattern.class)).getOps())
          .as(opCase.name)
          .hasSize(opCase.getKernelCount() - opCase.kernelsSavedByPatterns);
    }
  }

  @ParameterizedTest
  @CsvSource({"INCEPTION, 94, 14, 35", "RESNET18, 20, 2, 0"})
  void foldsBatchNormsResidualsAndRelus(
      FeatureKind kind, int convolutionCount, int poolCount, int concatCount) {
    FusedGraph fusedGraph =
        FusedGraph.of(SeededWeights.buildGraph(kind, kind.getImageSize(), Precision.FLOAT16));

    assertThat(fusedGraph.getOps())
        .filteredOn(FusedOp.Convolution.class::isInstance)
        .hasSize(convolutionCount);
    assertThat(fusedGraph.getOps()).hasSize(convolutionCount + poolCount + concatCount);
  }

  @Test
  void unetNeedsNoElementwiseKernel() {
    CheckpointContents checkpoint = CheckpointContents.of(Checkpoint.open("mnist", Progress.NONE));
    try (TensorStore store = checkpoint.openWeights()) {
      DenoiserGraph graph =
          new UNetConfig(checkpoint.networkConfig(), false)
              .buildGraph(store, DataType.FLOAT16, TextShape.DEFAULT);

      assertThat(FusedGraph.of(graph.denoiser()).getOps())
          .hasSize(80)
          .noneMatch(Elementwise.class::isInstance);
      assertThat(FusedGraph.of(graph.embedding()).getOps()).hasSize(9);
    }
  }
}
