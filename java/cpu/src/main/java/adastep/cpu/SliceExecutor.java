package adastep.cpu;

import adastep.cpu.jni.CpuLibrary;
import adastep.graph.Tensor;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import adastep.graph.fusion.FusedOp.ChannelView;
import adastep.graph.fusion.Transfer;
import adastep.spi.Bindings;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Runs one slice of a batch through all layers of a network, and holds the memory for it. */
final class SliceExecutor implements WorkerPool.ParallelTask {
  /** A layer and its tensor addresses. An address is 0 if the tensor is absent. */
  private record BoundLayer(
      NativeLayer layer,
      long firstInputAddress,
      long secondInputAddress,
      long thirdInputAddress,
      long outputAddress,
      boolean isView) {}

  private final CpuNetwork network;
  private final FusedGraph graph;
  private final DuplicateTracker duplicateTracker;
  private final int maxImageCount;
  private final long arenaAddress;
  private final long sharedScratchAddress;
  private final long threadScratchAddress;
  private final long threadScratchFloatCount;
  private final List<BoundLayer> boundLayers = new ArrayList<>();
  private long @Nullable [] threadNanos;

  // The arguments of the current phase.
  private BoundLayer currentLayer;
  private int imageCount;
  private int threadCount;
  private int phaseIndex;
  private int partCount;
  private long firstInputAddress;
  private long firstInputStride;
  private long outputAddress;

  /**
   * Allocates from {@code memory} for slices of up to {@code maxImageCount} images, run by 1 or
   * {@code maxThreads} threads.
   */
  SliceExecutor(CpuNetwork network, NativeMemory memory, int maxImageCount, int maxThreadCount) {
    this.network = network;
    this.graph = network.getGraph();
    this.duplicateTracker = new DuplicateTracker(graph);
    this.maxImageCount = maxImageCount;
    long sharedScratchFloatCount = 0;
    long maxThreadScratchFloatCount = 0;
    for (NativeLayer layer : network.getLayers()) {
      maxThreadScratchFloatCount =
          Math.max(maxThreadScratchFloatCount, layer.getThreadScratchFloatCount());
      for (int sliceSize = 1; sliceSize <= maxImageCount; sliceSize++) {
        long requiredFloatCount =
            Math.max(
                layer.getSharedScratchFloatCount(sliceSize, 1),
                layer.getSharedScratchFloatCount(sliceSize, maxThreadCount));
        sharedScratchFloatCount = Math.max(sharedScratchFloatCount, requiredFloatCount);
      }
    }
    this.threadScratchFloatCount = NativeMemory.roundUpToCacheLine(maxThreadScratchFloatCount);
    this.arenaAddress =
        memory.allocateFloats(
            network.getMemoryPlan().getArenaBytes() / Float.BYTES * maxImageCount);
    this.sharedScratchAddress = memory.allocateFloats(sharedScratchFloatCount);
    this.threadScratchAddress = memory.allocateFloats(threadScratchFloatCount * maxThreadCount);
    bindLayers(network.getLayers());
    this.currentLayer = boundLayers.getFirst();
  }

  /**
   * Makes later runs add each layer's elapsed nanoseconds times the thread count to {@code
   * totalNanos}; null disables timing.
   */
  void setTimingTotals(long @Nullable [] totalNanos) {
    threadNanos = totalNanos;
  }

  void runSlice(Bindings bindings, long firstImageIndex, int imageCount, int threadCount) {
    this.threadCount = threadCount;
    int importCount = graph.getImports().size();
    for (int i = 0; i < boundLayers.size(); i++) {
      selectLayer(i, bindings, firstImageIndex);
      boolean isDuplicate = duplicateTracker.propagateDuplicates(i) && !currentLayer.isView;
      this.imageCount = isDuplicate ? imageCount / 2 : imageCount;
      long startNanos = threadNanos == null ? 0 : System.nanoTime();
      int phaseCount =
          currentLayer.isView ? 0 : currentLayer.layer.countPhases(this.imageCount, threadCount);
      for (phaseIndex = 0; phaseIndex < phaseCount; phaseIndex++) {
        partCount = currentLayer.layer.countParts(this.imageCount, threadCount, phaseIndex);
        if (threadCount > 1) {
          network.getWorkerPool().runTask(this, partCount);
        } else {
          WorkerPool.runTaskSerially(this, partCount);
        }
      }
      if (i < importCount) {
        duplicateTracker.compareImport(
            i, outputAddress, imageCount, graph.getImports().get(i).tensor().getElementCount());
      } else if (isDuplicate) {
        long halfCount =
            this.imageCount * graph.getOps().get(i - importCount).output().getElementCount();
        CpuLibrary.adastep_cpu_copy(
            outputAddress + halfCount * Float.BYTES, outputAddress, halfCount);
      }
      if (threadNanos != null) {
        threadNanos[i] += (System.nanoTime() - startNanos) * threadCount;
      }
    }
  }

  @Override
  public void runPart(int partIndex, int workerIndex) {
    CpuLibrary.adastep_cpu_layer_run(
        currentLayer.layer.handle(),
        imageCount,
        threadCount,
        phaseIndex,
        partIndex,
        partCount,
        firstInputAddress,
        currentLayer.secondInputAddress,
        currentLayer.thirdInputAddress,
        firstInputStride,
        outputAddress,
        sharedScratchAddress,
        threadScratchAddress + workerIndex * threadScratchFloatCount * Float.BYTES);
  }

  /**
   * Sets the current layer to {@code layerIndex}. An import or export layer addresses its buffer in
   * {@code bindings} at image {@code firstImageIndex}.
   */
  private void selectLayer(int layerIndex, Bindings bindings, long firstImageIndex) {
    currentLayer = boundLayers.get(layerIndex);
    firstInputAddress = currentLayer.firstInputAddress;
    outputAddress = currentLayer.outputAddress;
    int exportIndex = layerIndex - graph.getImports().size() - graph.getOps().size();
    if (layerIndex < graph.getImports().size()) {
      Transfer transfer = graph.getImports().get(layerIndex);
      firstInputStride =
          bindings.isShared(transfer.bindingIndex()) ? 0 : transfer.tensor().getElementCount();
      firstInputAddress =
          bindings.getInput(transfer.bindingIndex()).address()
              + firstImageIndex * firstInputStride * Float.BYTES;
    } else if (exportIndex >= 0) {
      Transfer transfer = graph.getExports().get(exportIndex);
      firstInputStride = transfer.tensor().getElementCount();
      outputAddress =
          bindings.getOutput(transfer.bindingIndex()).address()
              + firstImageIndex * firstInputStride * Float.BYTES;
    }
  }

  private void bindLayers(List<NativeLayer> layers) {
    for (Transfer input : graph.getImports()) {
      boundLayers.add(
          new BoundLayer(
              layers.get(boundLayers.size()), 0, 0, 0, getTensorAddress(input.tensor()), false));
    }
    for (FusedOp op : graph.getOps()) {
      NativeLayer layer = layers.get(boundLayers.size());
      List<@Nullable ChannelView> inputs = layer.inputs();
      boundLayers.add(
          new BoundLayer(
              layer,
              getViewAddress(inputs.get(0)),
              getViewAddress(inputs.get(1)),
              getViewAddress(inputs.get(2)),
              getTensorAddress(op.output()),
              CpuNetwork.isView(op)));
    }
    for (Tensor tensor : graph.getExportedTensors()) {
      boundLayers.add(
          new BoundLayer(layers.get(boundLayers.size()), getTensorAddress(tensor), 0, 0, 0, false));
    }
  }

  private long getViewAddress(@Nullable ChannelView view) {
    return view == null ? 0 : getTensorAddress(view.tensor()) + (long) view.offset() * Float.BYTES;
  }

  private long getTensorAddress(Tensor tensor) {
    return arenaAddress + network.getMemoryPlan().getOffset(tensor) * maxImageCount;
  }
}
