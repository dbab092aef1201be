package adastep.graph.fusion;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.backend.OpCase;
import adastep.backend.Precision;
import adastep.graph.DataType;
import adastep.graph.Tensor;
import adastep.graph.Weights;
import adastep.graph.Window;
import org.junit.jupiter.api.Test;

class OpCostTest {
  @Test
  void countsConvolutionWeightsOncePerBatch() {
    Tensor input = new Tensor(DataType.FLOAT16, 4, 4, 16);
    Tensor output = new Tensor(DataType.FLOAT16, 8, 8, 32);
    Weights filter = Weights.createFilled(9 * 16 * 32, 0);
    FusedOp op =
        new FusedOp.Convolution(
            input, true, Window.SAME_3X3, filter, Weights.of(), output, 1, false, output);

    assertThat(OpCost.of(op, 10))
        .isEqualTo(
            new OpCost(
                "convolution",
                "convolution 3x3 +residual, 4x4x16 to 8x8x32",
                10 * 64 * 2 * 9 * 16 * 32,
                2 * (10 * (256 + 2048 + 2048) + 9 * 16 * 32)));
  }

  @Test
  void countsTwoProductsForAttention() {
    OpCase attentionCase =
        new OpCase("attention", 7, 7, 192, opCase -> opCase.addAttention(opCase.input, 2));

    OpCost cost =
        OpCost.of(
            FusedGraph.of(attentionCase.buildGraph(Precision.FLOAT32)).getOps().getFirst(), 1);

    assertThat(cost.flops()).isEqualTo(2 * 2 * 49 * 49 * 64);
    assertThat(cost.bytes()).isEqualTo(4 * 49 * (192 + 64));
  }
}
