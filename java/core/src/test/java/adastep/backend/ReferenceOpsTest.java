package adastep.backend;

import static adastep.testing.FloatAssertions.assertClose;

import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checks the reference against values derived from each operation's definition. The diffusers
 * fixtures check the operations that a U-Net uses.
 */
class ReferenceOpsTest {
  private final GraphBuilder graph = new GraphBuilder();
  private final Tensor matrix =
      graph.addConstant(Weights.of(1, 2, 3, 4, 6, 8), DataType.FLOAT32, 2, 3);

  @ParameterizedTest
  @CsvSource({
    "GELU, 0.8413447",
    "TANH_GELU, 0.8411920",
    "QUICK_GELU, 0.8457958",
    "MISH, 0.8650984",
    "COS, 0.5403023"
  })
  void computesUnaryFunctionAtOne(UnaryFunction function, float expected) {
    assertValues(
        graph.addUnary(graph.addConstant(Weights.of(1), DataType.FLOAT32, 1), function), expected);
  }

  @Test
  void rearrangesElements() {
    assertValues(graph.addPermute(graph.addReshape(matrix, 2, 3, 1), 1, 2, 0), 1, 4, 2, 6, 3, 8);
    assertValues(graph.addSlice(matrix, -1, 1, 2), 2, 3, 6, 8);
    assertValues(
        graph.addConcat(List.of(graph.addSlice(matrix, 0, 1, 1), matrix), 0),
        4,
        6,
        8,
        1,
        2,
        3,
        4,
        6,
        8);
    assertValues(graph.addResizeNearest(graph.addReshape(matrix, 2, 3, 1), 1, 5), 1, 1, 2, 2, 3);
    assertValues(
        graph.addSum(graph.addSlice(matrix, 1, 0, 1), graph.addSlice(matrix, 0, 1, 1)),
        5,
        7,
        9,
        8,
        10,
        12);
  }

  @Test
  void normalizesEachRow() {
    float normalizedMagnitude = (float) Math.sqrt(1.5);
    assertValues(
        graph.addLayerNorm(matrix, 0, null, Weights.of(0, 1, 0)),
        -normalizedMagnitude,
        1,
        normalizedMagnitude,
        -normalizedMagnitude,
        1,
        normalizedMagnitude);
  }

  @Test
  void causalAttentionMasksLaterKeys() {
    Tensor zeros = graph.addConstant(Weights.createFilled(6, 0), DataType.FLOAT32, 2, 3);
    assertValues(graph.addAttention(zeros, matrix, matrix, 1, 1, true), 1, 2, 3, 2.5f, 4, 5.5f);
  }

  private void assertValues(Tensor tensor, float... expected) {
    Graph builtGraph = graph.build(Map.of("output", tensor));
    assertClose(ReferenceOps.evaluateGraph(builtGraph, 1, Map.of()).get("output"), expected, 1e-6);
  }
}
