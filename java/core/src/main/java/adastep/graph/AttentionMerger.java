package adastep.graph;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Merges the four projections of single-head attention into two linear layers.
 *
 * <p>With a context X whose width equals the head width, the block equals {@code softmax(Q X') X W'
 * + b}. The key's weights are folded into the query layer, and the value's weights and bias into
 * the output layer. The key's bias adds a constant to each query's scores, so it has no effect.
 */
final class AttentionMerger {
  private AttentionMerger() {}

  /**
   * Returns the operations of {@code graph} with merged layers. The key and value layers remain,
   * but are unused.
   */
  static List<Op> mergeProjections(Graph graph) {
    Dataflow<Op> dataflow = new Dataflow<>(graph.getOps(), graph.getOutputs().values());
    Map<Tensor, Op> replacements = new HashMap<>();
    for (Op op : graph.getOps()) {
      if (op instanceof Op.Linear output
          && dataflow.findExclusiveWriter(output.input()) instanceof Op.Attention attention
          && attention.heads() == 1
          && dataflow.findExclusiveWriter(attention.query()) instanceof Op.Linear query
          && dataflow.findExclusiveWriter(attention.key()) instanceof Op.Linear key
          && dataflow.findExclusiveWriter(attention.value()) instanceof Op.Linear value
          && key.input() == value.input()
          && key.input().getChannelCount() == key.output().getChannelCount()
          && Stream.of(query, key, value)
              .noneMatch(layer -> replacements.containsKey(layer.output()))) {
        Tensor context = key.input();
        int width = context.getChannelCount();
        Weights transposedKey = transposeMatrix(key.weights(), width);
        Weights zeroBias = Weights.createFilled(width, 0);
        Weights projectedBias =
            multiplyMatrices(output.weights(), value.bias(), width, output.bias());
        for (Op mergedOp :
            List.of(
                new Op.Linear(
                    query.input(),
                    multiplyMatrices(
                        transposedKey,
                        query.weights(),
                        width,
                        Weights.createFilled(query.weights().getSize(), 0)),
                    multiplyMatrices(transposedKey, query.bias(), width, zeroBias),
                    query.output()),
                new Op.Attention(
                    query.output(),
                    context,
                    context,
                    1,
                    attention.scale(),
                    attention.causal(),
                    attention.output()),
                new Op.Linear(
                    output.input(),
                    multiplyMatrices(
                        output.weights(),
                        value.weights(),
                        width,
                        Weights.createFilled(output.weights().getSize(), 0)),
                    projectedBias,
                    output.output()))) {
          replacements.put(mergedOp.output(), mergedOp);
        }
      }
    }
    return graph.getOps().stream().map(op -> replacements.getOrDefault(op.output(), op)).toList();
  }

  private static Weights transposeMatrix(Weights squareMatrix, int size) {
    return Weights.createLazy(
        squareMatrix.getSize(),
        () -> {
          float[] values = squareMatrix.readValues();
          float[] transposed = new float[values.length];
          for (int i = 0; i < values.length; i++) {
            transposed[i % size * size + i / size] = values[i];
          }
          return transposed;
        });
  }

  /** Returns {@code left * right + addend}, where {@code right} has {@code innerDimension} rows. */
  private static Weights multiplyMatrices(
      Weights left, Weights right, int innerDimension, Weights addend) {
    return Weights.createLazy(
        addend.getSize(),
        () -> {
          float[] leftValues = left.readValues();
          float[] rightValues = right.readValues();
          float[] result = addend.readValues();
          int columnCount = rightValues.length / innerDimension;
          // The JIT vectorizes a loop over separate arrays at equal indices.
          float[][] rightRows = new float[innerDimension][];
          Arrays.setAll(
              rightRows,
              k -> Arrays.copyOfRange(rightValues, k * columnCount, (k + 1) * columnCount));
          for (int row = 0; row < leftValues.length / innerDimension; row++) {
            float[] sums = Arrays.copyOfRange(result, row * columnCount, (row + 1) * columnCount);
            for (int k = 0; k < innerDimension; k++) {
              addScaledRow(sums, leftValues[row * innerDimension + k], rightRows[k]);
            }
            System.arraycopy(sums, 0, result, row * columnCount, columnCount);
          }
          return result;
        });
  }

  private static void addScaledRow(float[] sums, float factor, float[] row) {
    for (int i = 0; i < sums.length; i++) {
      sums[i] += factor * row[i];
    }
  }
}
