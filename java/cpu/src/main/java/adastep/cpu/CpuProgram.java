package adastep.cpu;

import adastep.Lifetime;
import adastep.graph.fusion.FusedGraph;
import adastep.spi.Bindings;
import adastep.spi.DeviceProgram;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Runs a batch in slices. If the weights fit in cache, each thread runs separate slices through the
 * whole network without synchronisation. Otherwise all threads cooperate on each layer of one
 * slice, so the weights are read once. Both modes give bit-identical results.
 */
final class CpuProgram extends DeviceProgram {
  /** The approximate size of a last-level cache. */
  private static final long MAX_CACHED_WEIGHT_BYTES = 32 << 20;

  // Limits on the activation memory of a slice. A slice always holds at least one image.
  private static final long MAX_PER_THREAD_SLICE_BYTES = 2 << 20;
  private static final long MAX_COOPERATIVE_SLICE_BYTES = 64 << 20;

  /** Each slice reads all weights, so a large network may use this fraction of their size. */
  private static final long WEIGHT_TO_SLICE_RATIO = 4;

  private final FusedGraph graph;
  private final int batchSize;
  private final WorkerPool workerPool;
  private final int threadCount;
  private final Lifetime lifetime;

  /** One executor per worker in per-thread mode. Executor 0 also runs the cooperative slices. */
  private final List<SliceExecutor> executors = new ArrayList<>();

  private final boolean isPerThreadMode;
  private final int maxSliceSize;
  private final WorkerPool.ParallelTask perThreadTask =
      (sliceIndex, workerIndex) -> runSlice(sliceIndex, workerIndex, 1);

  // The arguments of the current launch.
  private Bindings bindings = createBindings();
  private int rangeStart;
  private int rangeSize;
  private int sliceCount;

  CpuProgram(CpuNetwork network, int batchSize) {
    super(network.getBackend(), network.getGraph(), batchSize);
    this.graph = network.getGraph();
    this.batchSize = batchSize;
    this.workerPool = network.getWorkerPool();
    this.threadCount = workerPool.getThreadCount();
    this.isPerThreadMode =
        network.getWeightBytes() <= MAX_CACHED_WEIGHT_BYTES && batchSize >= threadCount;
    long sliceBytes =
        isPerThreadMode
            ? MAX_PER_THREAD_SLICE_BYTES
            : Math.max(
                MAX_COOPERATIVE_SLICE_BYTES, network.getWeightBytes() / WEIGHT_TO_SLICE_RATIO);
    this.maxSliceSize =
        Math.clamp(sliceBytes / network.getMemoryPlan().getArenaBytes(), 1, batchSize);
    NativeMemory memory = new NativeMemory(network.getBackend().memory());
    this.lifetime = network.getLifetime().createChild("program", memory::close);
    lifetime.beginUse();
    try {
      for (int i = 0; i < (isPerThreadMode ? threadCount : 1); i++) {
        executors.add(new SliceExecutor(network, memory, maxSliceSize, i == 0 ? threadCount : 1));
      }
    } catch (RuntimeException e) {
      lifetime.close();
      throw e;
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  protected Lifetime getLifetime() {
    return lifetime;
  }

  @Override
  protected void launchBatch(int imageCount, Bindings bindings) {
    this.bindings = bindings;
    int imagesPerThread = isPerThreadMode ? imageCount / threadCount : 0;
    setRange(0, imagesPerThread * threadCount, countSlices(imagesPerThread) * threadCount);
    workerPool.runTask(perThreadTask, sliceCount);

    int remainingCount = imageCount - rangeSize;
    if (isPerThreadMode && 2 * remainingCount > threadCount) {
      setRange(rangeSize, remainingCount, remainingCount);
      workerPool.runTask(perThreadTask, sliceCount);
      return;
    }
    setRange(rangeSize, remainingCount, countSlices(remainingCount));
    for (int sliceIndex = 0; sliceIndex < sliceCount; sliceIndex++) {
      runSlice(sliceIndex, 0, threadCount);
    }
  }

  /** Returns each operation's total thread time divided by the pool's thread count. */
  @Override
  protected double[] launchTimed(Bindings bindings) {
    int importCount = graph.getImports().size();
    int layerCount = importCount + graph.getOps().size() + graph.getExports().size();
    long[][] threadNanos = new long[executors.size()][layerCount];
    try {
      for (int i = 0; i < executors.size(); i++) {
        executors.get(i).setTimingTotals(threadNanos[i]);
      }
      launchBatch(batchSize, bindings);
    } finally {
      executors.forEach(executor -> executor.setTimingTotals(null));
    }
    double[] seconds = new double[graph.getOps().size()];
    Arrays.setAll(
        seconds,
        opIndex ->
            Arrays.stream(threadNanos).mapToLong(nanos -> nanos[importCount + opIndex]).sum()
                * 1e-9
                / threadCount);
    return seconds;
  }

  private int countSlices(int imageCount) {
    return Math.ceilDiv(imageCount, maxSliceSize);
  }

  private void setRange(int rangeStart, int rangeSize, int sliceCount) {
    this.rangeStart = rangeStart;
    this.rangeSize = rangeSize;
    this.sliceCount = sliceCount;
  }

  private void runSlice(int sliceIndex, int workerIndex, int sliceThreadCount) {
    long startIndex = rangeStart + (long) rangeSize * sliceIndex / sliceCount;
    long endIndex = rangeStart + rangeSize * (sliceIndex + 1L) / sliceCount;
    executors
        .get(workerIndex)
        .runSlice(bindings, startIndex, (int) (endIndex - startIndex), sliceThreadCount);
  }
}
