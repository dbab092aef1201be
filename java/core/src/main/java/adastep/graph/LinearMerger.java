package adastep.graph;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Replaces the linear layers that share an input, such as attention's query, key and value
 * projections, by one layer and a slice for each original output.
 */
final class LinearMerger {
  private LinearMerger() {}

  static List<Op> mergeLinears(List<Op> ops) {
    Map<Tensor, List<Op.Linear>> layersByInput = new HashMap<>();
    for (Op op : ops) {
      if (op instanceof Op.Linear linear) {
        layersByInput.computeIfAbsent(linear.input(), _ -> new ArrayList<>()).add(linear);
      }
    }
    List<Op> mergedOps = new ArrayList<>();
    for (Op op : ops) {
      List<Op.Linear> layers =
          op instanceof Op.Linear linear
              ? layersByInput.getOrDefault(linear.input(), List.of())
              : List.of();
      long weightCount = 0;
      for (Op.Linear layer : layers) {
        weightCount += layer.weights().getSize();
      }
      if (layers.size() < 2 || weightCount > GraphBuilder.MAX_MERGED_WEIGHT_COUNT) {
        mergedOps.add(op);
      } else if (op.output() == layers.getFirst().output()) {
        appendMergedLayer(layers, mergedOps);
      }
    }
    return mergedOps;
  }

  private static void appendMergedLayer(List<Op.Linear> layers, List<Op> ops) {
    Tensor input = layers.getFirst().input();
    Weights weights = Weights.concatenateWeights(layers.stream().map(Op.Linear::weights).toList());
    Weights bias = Weights.concatenateWeights(layers.stream().map(Op.Linear::bias).toList());
    Tensor output = input.withChannels(bias.getSize());
    ops.add(new Op.Linear(input, weights, bias, output));
    int channelOffset = 0;
    for (Op.Linear layer : layers) {
      ops.add(new Op.Slice(output, output.getRank() - 1, channelOffset, layer.output()));
      channelOffset += layer.output().getChannelCount();
    }
  }
}
