package adastep.cuda;

import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_rows;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_tensor;
import adastep.graph.Node;
import adastep.graph.Tensor;
import adastep.graph.fusion.Branch;
import adastep.graph.fusion.FusedOp;
import adastep.graph.fusion.MemoryPlan;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * A program's single allocation: its tensors, and one scratch region per stream.
 *
 * @param steps the operations, {@link FusedBlock}s and {@link DeferredGate}s, in execution order
 * @param branches the ranges of {@code steps} that run on the second stream
 */
record ProgramMemory(
    TensorLayout layout,
    int batchSize,
    List<? extends Node> steps,
    List<Branch> branches,
    MemoryPlan tensorPlan,
    long baseAddress) {
  /**
   * The maximum output size of a branch. A larger operation saturates the GPU, so a second stream
   * would only increase memory use.
   */
  private static final long MAX_BRANCH_ELEMENT_COUNT = 1 << 19;

  /** Plans the unfused graph at base address 0, which is the upper bound on memory use. */
  static ProgramMemory of(TensorLayout layout, int batchSize) {
    return of(layout, batchSize, DeferredGate.deferGates(layout.graph().getOps()));
  }

  static ProgramMemory of(TensorLayout layout, int batchSize, List<? extends Node> steps) {
    List<Branch> smallBranches =
        Branch.findBranches(steps).stream()
            .filter(branch ->
                batchSize * TensorLayout.countElements(steps.get(branch.startIndex()).output())
                    <= MAX_BRANCH_ELEMENT_COUNT)
            // A deferred gate modifies its input, which a concurrent step could read.
            .filter(branch ->
                steps.subList(branch.forkIndex(), branch.endIndex()).stream()
                    .noneMatch(DeferredGate.Norm.class::isInstance))
            .toList();
    return of(layout, batchSize, steps, layout.graph().getExportedTensors(), smallBranches);
  }

  static ProgramMemory of(
      TensorLayout layout,
      int batchSize,
      List<? extends Node> steps,
      List<Tensor> outputs,
      List<Branch> branches) {
    Map<Tensor, Tensor> aliases =
        steps.stream()
            .filter(TensorLayout::isView)
            .collect(Collectors.toMap(Node::output, view -> view.inputs().getFirst()));
    MemoryPlan tensorPlan =
        new MemoryPlan(
            steps,
            outputs,
            branches,
            aliases,
            tensor -> batchSize * TensorLayout.countBytes(tensor));
    return new ProgramMemory(layout, batchSize, steps, branches, tensorPlan, 0);
  }

  ProgramMemory withBaseAddress(long address) {
    return new ProgramMemory(layout, batchSize, steps, branches, tensorPlan, address);
  }

  long getTotalBytes() {
    return tensorPlan.getArenaBytes() + getScratchBytes(false) + getScratchBytes(true);
  }

  boolean isOnBranch(int stepIndex) {
    return branches.stream().anyMatch(branch -> branch.containsNode(stepIndex));
  }

  long getAddress(Tensor tensor) {
    return baseAddress + tensorPlan.getOffset(tensor);
  }

  long getAddress(FusedOp.ChannelView view) {
    return getAddress(view.tensor())
        + (long) view.offset() * view.tensor().getDataType().getElementBytes();
  }

  adastep_cuda_tensor describeTensor(Tensor tensor) {
    return TensorLayout.describeTensor(getAddress(tensor), batchSize, tensor);
  }

  adastep_cuda_tensor describeView(FusedOp.ChannelView view) {
    return describeTensor(view.tensor()).data(getAddress(view));
  }

  /** Returns the descriptor of {@code view}, whose tensor is float32 and has one pixel. */
  adastep_cuda_rows describeRows(FusedOp.ChannelView view) {
    return new adastep_cuda_rows(Pointers.allocateStructs(adastep_cuda_rows.class, 1))
        .data(getAddress(view))
        .stride(TensorLayout.padChannels(view.tensor().getChannelCount()));
  }

  /** Returns the size of {@code tensor} for the entire batch. */
  long countBytes(Tensor tensor) {
    return batchSize * TensorLayout.countBytes(tensor);
  }

  long getScratchAddress(boolean forBranchStream) {
    return baseAddress
        + tensorPlan.getArenaBytes()
        + (forBranchStream ? getScratchBytes(false) : 0);
  }

  ConvolutionShape getConvolutionShape(FusedOp.Convolution op) {
    return ConvolutionShape.of(op, batchSize);
  }

  /**
   * Returns the scratch bytes before the workspace, which hold a folded upsample's output before
   * interleaving.
   */
  long getFoldedOutputBytes(FusedOp.Convolution op) {
    return op.upsample() ? TensorLayout.alignBytes(getConvolutionShape(op).getOutputBytes()) : 0;
  }

  /** Returns the scratch bytes before the workspace, which hold both halves of GEGLU's product. */
  long getGatedProductBytes(FusedOp.Linear op) {
    return op.isGated()
        ? TensorLayout.alignBytes(countBytes(TensorLayout.getProduct(op).output()))
        : 0;
  }

  private long getScratchBytes(boolean forBranchStream) {
    long maxBytes = 0;
    for (int i = 0; i < steps.size(); i++) {
      if (isOnBranch(i) == forBranchStream) {
        maxBytes = Math.max(maxBytes, getScratchBytes(steps.get(i)));
      }
    }
    return TensorLayout.alignBytes(maxBytes);
  }

  private long getScratchBytes(Node step) {
    return switch (step) {
      case FusedOp.Convolution op ->
          getFoldedOutputBytes(op) + getConvolutionShape(op).getWorkspaceBytes();
      case FusedOp.Linear op ->
          getGatedProductBytes(op) + getScratchBytes(TensorLayout.getProduct(op));
      case DeferredGate.Product product -> getScratchBytes(product.layer());
      case FusedOp.Attention op when MatrixAttention.isApplicable(op) ->
          new MatrixAttention(op).getScratchBytes();
      case FusedOp.Attention op when AttentionShape.isLibraryCandidate(op) ->
          AttentionShape.WORKSPACE_BYTES;
      case FusedBlock fusedBlock ->
          (long) batchSize
              * TensorLayout.padChannels(
                  fusedBlock.block().layers().getFirst().input().getChannelCount())
              * CudaLibrary.ADASTEP_COEFFICIENT_BYTES;
      default -> 0;
    };
  }
}
