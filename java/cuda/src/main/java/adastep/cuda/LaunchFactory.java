package adastep.cuda;

import adastep.cuda.EngineLibraries.Epilogue;
import adastep.cuda.EngineLibraries.Operands;
import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_block_args;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_group_norm_args;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_layer;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_tensor;
import adastep.graph.Node;
import adastep.graph.Tensor;
import adastep.graph.fusion.Elementwise;
import adastep.graph.fusion.FusedOp;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;

/**
 * Creates the launch of each operation or fused block, on its addresses in {@link ProgramMemory}.
 */
final class LaunchFactory {
  private final CudaStream stream;
  private final long queueHandle;
  private final ProgramMemory memory;
  private final long scratchAddress;
  private final DeviceWeights weights;
  private final EngineChooser chooser;
  private final TransformerLaunches transformerLaunches;
  private final ResourceStack cleanup;

  /** The addresses of the statistics that this stream's preceding launches compute. */
  private final Map<Tensor, Long> statisticsAddresses = new HashMap<>();

  /** The statistics that this stream's fused kernels write. */
  private final Map<Tensor, Statistics> tileSums = new HashMap<>();

  /** A tensor's statistics: per-tile sums, or means and variances if {@code tileCount} is 0. */
  record Statistics(long address, int tileCount) {}

  LaunchFactory(
      CudaStream stream,
      ProgramMemory memory,
      long scratchAddress,
      DeviceWeights weights,
      EngineChooser chooser,
      ResourceStack cleanup) {
    this.stream = stream;
    this.queueHandle = stream.getQueueHandle();
    this.memory = memory;
    this.scratchAddress = scratchAddress;
    this.weights = weights;
    this.chooser = chooser;
    this.transformerLaunches =
        new TransformerLaunches(queueHandle, memory, scratchAddress, weights, chooser);
    this.cleanup = cleanup;
  }

  /** Returns the launch of a {@link FusedOp}, {@link FusedBlock} or {@link DeferredGate}. */
  Runnable createLaunch(Node step) {
    return switch (step) {
      case FusedBlock fusedBlock -> createLaunch(fusedBlock, cleanup);
      case FusedOp.Convolution convolution -> createConvolution(convolution);
      case FusedOp.GroupNorm norm -> createGroupNorm(norm);
      case FusedOp.Attention attention when MatrixAttention.isApplicable(attention) ->
          new MatrixAttention(attention).createLaunch(queueHandle, memory, scratchAddress, chooser);
      case FusedOp.Attention attention ->
          chooser.getAttentionChooser().chooseLaunch(attention, memory, scratchAddress);
      case FusedOp.Linear linear -> transformerLaunches.createLinear(linear);
      case FusedOp.LayerNorm norm -> transformerLaunches.createLayerNorm(norm);
      case FusedOp.ModulatedLayerNorm norm -> transformerLaunches.createModulatedNorm(norm);
      case DeferredGate deferredGate -> transformerLaunches.createDeferredGate(deferredGate);
      case Elementwise view when TensorLayout.isView(view) -> () -> {};
      default -> new SimpleLaunches(queueHandle, memory, weights).createLaunch((FusedOp) step);
    };
  }

  /**
   * Packs the block's weights and allocates its statistics, in memory that {@code blockCleanup}
   * frees.
   */
  Runnable createLaunch(FusedBlock fusedBlock, ResourceStack blockCleanup) {
    Block block = fusedBlock.block();
    boolean writesSums = memory.layout().findNorms(block.output()).findAny().isPresent();
    long weightBytes = TensorLayout.alignBytes(fusedBlock.weightBytes());
    long weightAddress =
        stream
            .getAllocator()
            .allocateDeviceMemory(
                weightBytes + (writesSums ? fusedBlock.sumBytes() : 0), blockCleanup);
    adastep_cuda_block_args arguments =
        fusedBlock.createArguments(memory.batchSize(), memory::getAddress).weights(weightAddress);
    if (writesSums) {
      arguments.sums(weightAddress + weightBytes);
      tileSums.put(
          fusedBlock.output(), new Statistics(weightAddress + weightBytes, fusedBlock.tileCount()));
    }
    List<Runnable> launches = new ArrayList<>();
    FusedOp.GroupNorm norm = block.norm();
    if (norm != null) {
      Statistics firstStatistics = findStatistics(norm.sources().getFirst(), launches);
      Statistics secondStatistics = findStatistics(norm.sources().getLast(), launches);
      bindParameters(norm, arguments.norm())
          .first_statistics(firstStatistics.address())
          .first_tile_count(firstStatistics.tileCount())
          .second_statistics(secondStatistics.address())
          .second_tile_count(secondStatistics.tileCount());
      long tileCount =
          Math.max(1, Math.max(firstStatistics.tileCount(), secondStatistics.tileCount()));
      if (tileCount * norm.output().getChannelCount()
          > fusedBlock.kernel().getMaxInlineSumCount()) {
        arguments.coefficients(scratchAddress);
      }
    }
    IntFunction<adastep_cuda_layer> layerLookup =
        layerIndex ->
            layerIndex < block.layers().size()
                ? weights.describeLayer(block.layers().get(layerIndex))
                : new adastep_cuda_layer(Pointers.allocateStructs(adastep_cuda_layer.class, 1));
    CudaStream.checkStatus(
        CudaLibrary.adastep_cuda_pack_block(
            queueHandle,
            arguments,
            layerLookup.apply(0),
            layerLookup.apply(1),
            layerLookup.apply(2)));
    // The kernel reads its weights before it waits for the stream's previous kernel.
    stream.synchronizeStream();
    launches.add(
        () -> CudaStream.checkStatus(CudaLibrary.adastep_cuda_run_block(queueHandle, arguments)));
    return () -> launches.forEach(Runnable::run);
  }

  /**
   * Returns the statistics of {@code tensor}. If none exist, adds their kernel to {@code launches}.
   */
  Statistics findStatistics(Tensor tensor, List<Runnable> launches) {
    Statistics fusedStatistics = tileSums.get(tensor);
    return fusedStatistics != null
        ? fusedStatistics
        : new Statistics(getOrCreateStatistics(tensor, launches), 0);
  }

  private Runnable createConvolution(FusedOp.Convolution op) {
    ConvolutionShape shape = memory.getConvolutionShape(op);
    long inputAddress = memory.getAddress(op.input());
    long filterAddress = weights.getAddresses(op).weightsAddress();
    long biasAddress = weights.getAddresses(op).biasAddress();
    Tensor residualTensor = op.residualScale() == 0 ? null : op.residual();
    long residualAddress = residualTensor == null ? 0 : memory.getAddress(residualTensor);
    float residualScale = residualTensor == null ? 0 : op.residualScale();
    adastep_cuda_tensor output = memory.describeTensor(op.output());
    long sumAddress = op.upsample() ? scratchAddress : memory.getAddress(op.output());
    adastep_cuda_tensor sums =
        TensorLayout.describeTensor(
            sumAddress,
            memory.batchSize(),
            new Tensor(
                op.output().getDataType(),
                shape.getOutputHeight(),
                shape.getOutputWidth(),
                shape.outputChannels()));
    long statisticsAddress =
        op.upsample() && needsStatistics(op.output()) ? allocateStatistics(op.output()) : 0;
    Runnable epilogueKernel =
        () ->
            CudaStream.checkStatus(
                CudaLibrary.adastep_cuda_apply_epilogue(
                    queueHandle,
                    sums,
                    biasAddress,
                    residualAddress,
                    residualScale,
                    op.relu() ? 1 : 0,
                    output,
                    statisticsAddress));
    Operands operands =
        new Operands(
            inputAddress,
            filterAddress,
            biasAddress,
            residualAddress,
            sumAddress,
            scratchAddress + memory.getFoldedOutputBytes(op));
    return op.upsample() || op.relu()
        ? chooser.chooseUnfused(shape, operands, epilogueKernel)
        : chooser.chooseWithEpilogue(
            shape, new Epilogue(biasAddress != 0, residualScale), operands, epilogueKernel);
  }

  private Runnable createGroupNorm(FusedOp.GroupNorm op) {
    adastep_cuda_group_norm_args arguments = createNormArguments(op);
    List<Runnable> launches = new ArrayList<>();
    if (needsStatistics(op)) {
      arguments.first_statistics(getOrCreateStatistics(op.sources().getFirst(), launches));
      arguments.second_statistics(getOrCreateStatistics(op.sources().getLast(), launches));
    }
    launches.add(() ->
        CudaStream.checkStatus(CudaLibrary.adastep_cuda_apply_group_norm(queueHandle, arguments)));
    return () -> launches.forEach(Runnable::run);
  }

  private adastep_cuda_group_norm_args createNormArguments(FusedOp.GroupNorm op) {
    return bindParameters(
            op, TensorLayout.describeNorm(op, op.sources(), memory.batchSize(), memory::getAddress))
        .output(memory.describeTensor(op.output()));
  }

  private adastep_cuda_group_norm_args bindParameters(
      FusedOp.GroupNorm op, adastep_cuda_group_norm_args arguments) {
    return arguments
        .parameters(weights.getAddresses(op).weightsAddress())
        .rows(op.conditioningValues() == null ? 0 : memory.getAddress(op.conditioningValues()));
  }

  private boolean needsStatistics(FusedOp.GroupNorm op) {
    var normArguments = TensorLayout.describeNorm(op, op.sources(), memory.batchSize(), _ -> 0);
    return CudaLibrary.adastep_cuda_needs_statistics(queueHandle, normArguments) != 0;
  }

  private boolean needsStatistics(Tensor tensor) {
    return memory.layout().findNorms(tensor).anyMatch(this::needsStatistics);
  }

  /**
   * Returns the address of the statistics of {@code tensor}. The two norms of a skip connection
   * share them, so only the first call appends to {@code launches}.
   */
  private long getOrCreateStatistics(Tensor tensor, List<Runnable> launches) {
    Long existingAddress = statisticsAddresses.get(tensor);
    if (existingAddress != null) {
      return existingAddress;
    }
    long address = allocateStatistics(tensor);
    adastep_cuda_tensor descriptor = memory.describeTensor(tensor);
    launches.add(() ->
        CudaStream.checkStatus(
            CudaLibrary.adastep_cuda_compute_statistics(queueHandle, descriptor, address)));
    return address;
  }

  private long allocateStatistics(Tensor tensor) {
    long byteCount = CudaLibrary.adastep_cuda_get_statistics_bytes(memory.describeTensor(tensor));
    long address = stream.getAllocator().allocateDeviceMemory(byteCount, cleanup);
    stream.fillBytes(address, 0, byteCount);
    statisticsAddresses.put(tensor, address);
    return address;
  }
}
