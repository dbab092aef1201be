package adastep.graph;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.backend.ReferenceOps;
import adastep.testing.FloatAssertions;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.BiFunction;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class GraphBuilderTest {
  private final GraphBuilder graph = new GraphBuilder().layer("block.0");
  private final Tensor image = graph.addInput("image", DataType.FLOAT32, 4, 4, 6);
  private final Tensor row = graph.addInput("row", DataType.FLOAT32, 5);
  private final Tensor index = graph.addInput("index", DataType.INDEX, 1);

  @Test
  void rejectsMismatchedOperandsWithLayerNameAndTypes() {
    Weights filter = Weights.createFilled(6 * 9, 1);
    assertRejected(
        () -> graph.addGroupNorm(image, 0, 1e-5f, null, null),
        "groups must divide the channels; got [0, FLOAT32[4, 4, 6]]");
    assertRejected(() -> graph.addGroupNorm(image, 4, 1e-5f, null, null), "groups must divide");
    assertRejected(() -> graph.addLayerNorm(image, 1e-5f, filter, null), "got [54, 6]");
    assertRejected(() -> graph.addSum(image, row), "broadcast; got [FLOAT32[4, 4, 6], FLOAT32[5]]");
    assertRejected(() -> graph.addSum(image, graph.addCast(image, DataType.FLOAT16)), "data types");
    assertRejected(() -> graph.addLinear(image, 8, filter, null), "got [54, 48]");
    assertRejected(
        () -> graph.addConv2d(image, Window.createSquare(3, 0, 1), 1, filter, null), "stride=0");
    assertRejected(
        () -> graph.addConv2d(image, Window.createSquare(3, 1, 3), 1, filter, null), "padTop=3");
    assertRejected(
        () -> graph.addConv2d(image, new Window(3, 3, 1, 1, 1, 0, 0), 1, filter, null),
        "symmetric");
    assertRejected(
        () -> graph.addPool2d(image, Window.createSquare(5, 1, 0), Pooling.MAX), "must fit");
    assertRejected(
        () -> graph.addPool2d(image, Window.createSamePadded(65537, 65537), Pooling.MAX),
        "2^30 taps");
    assertRejected(() -> graph.addAttention(image, image, image, 4, 1, false), "heads must divide");
    assertRejected(() -> graph.addAttention(image, image, row, 1, 1, false), "one shape");
    Tensor keys = graph.addSlice(image, 0, 0, 1);
    assertRejected(() -> graph.addAttention(image, keys, keys, 1, 1, true), "as many keys");
    assertRejected(() -> graph.addReshape(image, 5, 19), "element counts");
    assertRejected(() -> graph.addPermute(image, 0, 1, 1), "permutation");
    assertRejected(() -> graph.addSlice(image, -1, 4, 3), "range");
    assertRejected(() -> graph.addSlice(image, 3, 0, 1), "axis");
    assertRejected(() -> graph.addConcat(List.of(image, keys), -1), "other dimensions");
    assertRejected(() -> graph.addGather(image, row), "INDEX");
    assertRejected(() -> graph.addUnary(index, UnaryFunction.SIN), "INDEX");
    assertRejected(() -> graph.addResizeNearest(row, 2, 2), "[height, width, channels]");
    assertRejected(
        () -> graph.addUnary(new Tensor(DataType.FLOAT32, 1), UnaryFunction.SIN), "this graph");
  }

  @Test
  void rejectsEmptyTensorsAndInvalidBoundaries() {
    assertThatThrownBy(() -> graph.addInput("wide", DataType.FLOAT32, Integer.MAX_VALUE))
        .hasMessageContaining("at most 2^30");
    assertThatThrownBy(() -> graph.addResizeNearest(image, 0, 2))
        .hasMessageContaining("positive dimensions");
    assertThatThrownBy(() -> graph.build(Map.of("output", graph.addCast(image, DataType.FLOAT16))))
        .hasMessageContaining("must be FLOAT32");
    Graph builtGraph = graph.build(Map.of("output", graph.addUnary(image, UnaryFunction.SIN)));
    assertThatThrownBy(
            () -> builtGraph.extractSubgraph(Map.of("row", row), builtGraph.getOutputs()))
        .hasMessageContaining("depend on [FLOAT32[4, 4, 6]]");
  }

  @Test
  void mergesLinearLayersAndRemovesUnusedOperations() {
    Tensor firstOutput = graph.addLinear(row, 1, Weights.createFilled(5, 1), null);
    graph.addLinear(row, 7, Weights.createFilled(35, 1), null);
    Tensor secondOutput = graph.addLinear(row, 2, Weights.createFilled(10, 2), Weights.of(3, 4));

    List<Op> ops = graph.build(Map.of("first", firstOutput, "second", secondOutput)).getOps();

    assertThat(ops).hasExactlyElementsOfTypes(Op.Linear.class, Op.Slice.class, Op.Slice.class);
    assertThat(((Op.Linear) ops.getFirst()).bias().readValues()).containsExactly(0, 3, 4);
  }

  @Test
  void mergesSingleHeadProjectionsWithoutChangingTheResult() {
    Random random = new Random(1);
    IntFunction<Weights> generateWeights =
        elementCount -> {
          float[] values = new float[elementCount];
          IntStream.range(0, elementCount)
              .forEach(i -> values[i] = (float) random.nextGaussian() / 2);
          return Weights.of(values);
        };
    BiFunction<Tensor, Integer, Tensor> addLinear =
        (x, channels) ->
            graph.addLinear(
                x,
                channels,
                generateWeights.apply(channels * x.getChannelCount()),
                generateWeights.apply(channels));
    Tensor queries = graph.addConstant(generateWeights.apply(12), DataType.FLOAT32, 3, 4);
    Tensor context = graph.addConstant(generateWeights.apply(30), DataType.FLOAT32, 5, 6);
    Tensor attentionOutput =
        graph.addAttention(
            addLinear.apply(queries, 6),
            addLinear.apply(context, 6),
            addLinear.apply(context, 6),
            1,
            0.7f,
            false);
    Tensor output = addLinear.apply(attentionOutput, 2);

    Graph mergedGraph = graph.build(Map.of("output", output));
    // A second reader of the attention's output prevents the merge.
    Graph unmergedGraph = graph.build(Map.of("output", output, "attended", attentionOutput));

    assertThat(mergedGraph.getOps())
        .hasExactlyElementsOfTypes(
            Op.Constant.class,
            Op.Constant.class,
            Op.Linear.class,
            Op.Attention.class,
            Op.Linear.class);
    assertThat(unmergedGraph.getOps()).hasSize(8);
    Map<String, float[]> inputs =
        Map.of("image", new float[96], "row", new float[5], "index", new float[1]);
    FloatAssertions.assertClose(
        ReferenceOps.evaluateGraph(mergedGraph, 1, inputs).get("output"),
        ReferenceOps.evaluateGraph(unmergedGraph, 1, inputs).get("output"),
        1e-6);
  }

  private static void assertRejected(Runnable operation, String expectedCause) {
    assertThatThrownBy(operation::run)
        .isInstanceOf(BadInputException.class)
        .hasMessageStartingWith("block.0: ")
        .hasMessageContaining(expectedCause);
  }
}
