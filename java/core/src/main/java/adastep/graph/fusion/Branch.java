package adastep.graph.fusion;

import adastep.graph.Node;
import adastep.graph.Tensor;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The nodes in {@code [startIndex, endIndex)}, which do not depend on the nodes in {@code
 * [forkIndex, startIndex)} and can run concurrently with them. An example is a residual block's
 * shortcut.
 */
public record Branch(int forkIndex, int startIndex, int endIndex) {
  /**
   * Returns the branches of {@code nodes}, in order. Each {@code endIndex} is at most the next
   * branch's {@code forkIndex}.
   */
  public static List<Branch> findBranches(List<? extends Node> nodes) {
    Map<Tensor, Integer> writerIndices = new HashMap<>();
    for (int i = 0; i < nodes.size(); i++) {
      writerIndices.put(nodes.get(i).output(), i);
    }
    List<List<Integer>> dependencies =
        nodes.stream()
            .map(node ->
                node.inputs().stream().map(input -> writerIndices.getOrDefault(input, -1)).toList())
            .toList();
    List<Branch> branches = new ArrayList<>();
    int previousEndIndex = 0;
    for (int startIndex = 1; startIndex < nodes.size() - 1; startIndex++) {
      int forkIndex =
          dependencies.get(startIndex).stream()
              .map(index -> index + 1)
              .reduce(previousEndIndex, Math::max);
      if (forkIndex < startIndex) {
        Branch branch = new Branch(forkIndex, startIndex, startIndex + 1);
        while (branch.endIndex < nodes.size() - 1
            && branch.canAppendNode(dependencies.get(branch.endIndex))) {
          branch = new Branch(forkIndex, startIndex, branch.endIndex + 1);
        }
        branches.add(branch);
        previousEndIndex = branch.endIndex;
      }
    }
    return branches;
  }

  public boolean containsNode(int nodeIndex) {
    return nodeIndex >= startIndex && nodeIndex < endIndex;
  }

  private boolean canAppendNode(List<Integer> dependencies) {
    return dependencies.contains(endIndex - 1)
        && dependencies.stream().allMatch(index -> index < forkIndex || containsNode(index));
  }
}
