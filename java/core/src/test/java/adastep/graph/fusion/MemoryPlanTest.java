package adastep.graph.fusion;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.graph.DataType;
import adastep.graph.Node;
import adastep.graph.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class MemoryPlanTest {
  private record TestNode(List<Tensor> inputs, Tensor output) implements Node {}

  @Test
  void noNodeOverwritesLiveTensor() {
    Random random = new Random(3);
    for (int trial = 0; trial < 100; trial++) {
      List<Tensor> tensors = new ArrayList<>(List.of(new Tensor(DataType.FLOAT32, 300)));
      List<Node> nodes = new ArrayList<>();
      for (int index = 1; index < 30; index++) {
        Tensor output = new Tensor(DataType.FLOAT32, 1 + random.nextInt(3000));
        nodes.add(createNode(tensors.get(index - 1), tensors.get(random.nextInt(index)), output));
        tensors.add(output);
      }
      MemoryPlan plan = new MemoryPlan(nodes, List.of(), List.of(), Tensor::getElementCount);
      for (int i = 0; i < nodes.size(); i++) {
        Tensor writtenTensor = nodes.get(i).output();
        assertThat(plan.getOffset(writtenTensor) + writtenTensor.getElementCount())
            .isLessThanOrEqualTo(plan.getArenaBytes());
        assertThat(nodes.subList(i, nodes.size()).stream().flatMap(node -> node.inputs().stream()))
            .filteredOn(liveTensor -> tensors.indexOf(liveTensor) < tensors.indexOf(writtenTensor))
            .noneMatch(liveTensor -> sharesMemory(plan, liveTensor, writtenTensor));
      }
    }
  }

  @Test
  void branchSharesNoWrittenMemoryWithConcurrentNodes() {
    Random random = new Random(4);
    int pairCount = 0;
    for (int trial = 0; trial < 100; trial++) {
      List<Tensor> tensors = new ArrayList<>(List.of(new Tensor(DataType.FLOAT32, 300)));
      List<Node> nodes = new ArrayList<>();
      for (int index = 1; index < 30; index++) {
        Tensor output = new Tensor(DataType.FLOAT32, 1 + random.nextInt(3000));
        Tensor input = tensors.get(random.nextInt(3) == 0 ? random.nextInt(index) : index - 1);
        nodes.add(createNode(input, tensors.get(random.nextInt(index)), output));
        tensors.add(output);
      }
      List<Branch> branches = Branch.findBranches(nodes);
      MemoryPlan plan = new MemoryPlan(nodes, List.of(), branches, Tensor::getElementCount);
      int previousEnd = 0;
      for (Branch branch : branches) {
        assertThat(branch.forkIndex()).isBetween(previousEnd, branch.startIndex() - 1);
        previousEnd = branch.endIndex();
        for (Node concurrentNode : nodes.subList(branch.forkIndex(), branch.startIndex())) {
          for (Node branchNode : nodes.subList(branch.startIndex(), branch.endIndex())) {
            assertThat(sharesMemory(plan, branchNode.output(), concurrentNode.output())).isFalse();
            assertThat(branchNode.inputs())
                .noneMatch(readTensor -> sharesMemory(plan, readTensor, concurrentNode.output()));
            assertThat(concurrentNode.inputs())
                .noneMatch(readTensor -> sharesMemory(plan, readTensor, branchNode.output()));
            pairCount++;
          }
        }
      }
    }
    assertThat(pairCount).isGreaterThan(1000);
  }

  @Test
  void chainAllocatesTwoTensorsPlusOnePerOutput() {
    List<Tensor> tensors =
        Stream.generate(() -> new Tensor(DataType.FLOAT32, 256)).limit(20).toList();
    List<TestNode> nodes =
        IntStream.range(1, 20)
            .mapToObj(i -> new TestNode(List.of(tensors.get(i - 1)), tensors.get(i)))
            .toList();
    assertThat(new MemoryPlan(nodes, List.of(), List.of(), Tensor::getElementCount).getArenaBytes())
        .isEqualTo(512);
    assertThat(
            new MemoryPlan(nodes, List.of(tensors.get(3)), List.of(), Tensor::getElementCount)
                .getArenaBytes())
        .isEqualTo(768);
  }

  private static boolean sharesMemory(MemoryPlan plan, Tensor firstTensor, Tensor secondTensor) {
    return plan.getOffset(firstTensor)
            < plan.getOffset(secondTensor) + secondTensor.getElementCount()
        && plan.getOffset(secondTensor)
            < plan.getOffset(firstTensor) + firstTensor.getElementCount();
  }

  private static Node createNode(Tensor firstInput, Tensor secondInput, Tensor output) {
    return new TestNode(List.of(firstInput, secondInput), output);
  }
}
