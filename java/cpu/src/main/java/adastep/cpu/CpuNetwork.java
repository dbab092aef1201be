package adastep.cpu;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.graph.fusion.Elementwise;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import adastep.graph.fusion.MemoryPlan;
import adastep.graph.fusion.Transfer;
import adastep.spi.DeviceNetwork;
import adastep.spi.DeviceProgram;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/** The native layers of a graph, with their weights packed into one memory block. */
final class CpuNetwork implements DeviceNetwork {
  /** The limit on activation memory for {@link #suggestBatchSize}. */
  private static final long MAX_BATCH_BYTES = 256 << 20;

  private static final int MAX_IMAGES_PER_THREAD = 32;

  private final CpuBackend backend;
  private final FusedGraph graph;
  private final Lifetime lifetime;
  private final MemoryPlan memoryPlan;

  /** One layer for each import, operation and export, in that order. */
  private final List<NativeLayer> layers = new ArrayList<>();

  private final NativeMemory memory;
  private final long packedFloatCount;

  CpuNetwork(CpuBackend backend, FusedGraph graph, LayerFactory layerFactory) {
    this.backend = backend;
    this.graph = graph;
    this.memory = new NativeMemory(backend.memory());
    this.memoryPlan =
        new MemoryPlan(
            graph.getOps(),
            graph.getExportedTensors(),
            List.of(),
            graph.getOps().stream()
                .filter(CpuNetwork::isView)
                .collect(Collectors.toMap(FusedOp::output, op -> op.inputs().getFirst())),
            tensor -> tensor.getElementCount() * Float.BYTES);
    this.lifetime = backend.getLifetime().createChild("network", this::freeResources);
    lifetime.beginUse();
    try {
      for (Transfer input : graph.getImports()) {
        layers.add(layerFactory.createImport(input));
      }
      for (FusedOp op : graph.getOps()) {
        layers.add(layerFactory.createLayer(op));
      }
      for (Transfer output : graph.getExports()) {
        layers.add(layerFactory.createExport(output));
      }
      WeightPacker packer = new WeightPacker(layers, backend);
      this.packedFloatCount = packer.getPackedFloatCount();
      packer.packLayers(memory.allocateFloats(packedFloatCount));
    } catch (RuntimeException | Error e) {
      lifetime.close();
      throw e;
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public Lifetime getLifetime() {
    return lifetime;
  }

  @Override
  public int suggestBatchSize() {
    long maxImageCount = Math.max(1, MAX_BATCH_BYTES / memoryPlan.getArenaBytes());
    return (int)
        Math.min(
            Long.highestOneBit(maxImageCount),
            MAX_IMAGES_PER_THREAD * (long) getWorkerPool().getThreadCount());
  }

  @Override
  public DeviceProgram program(int batchSize) {
    if (batchSize < 1) {
      throw new BadInputException("batchSize must be at least 1; got " + batchSize);
    }
    return new CpuProgram(this, batchSize);
  }

  CpuBackend getBackend() {
    return backend;
  }

  WorkerPool getWorkerPool() {
    return backend.getWorkerPool();
  }

  FusedGraph getGraph() {
    return graph;
  }

  /** Returns the memory plan for one image. Its offsets scale with the image count. */
  MemoryPlan getMemoryPlan() {
    return memoryPlan;
  }

  List<NativeLayer> getLayers() {
    return layers;
  }

  long getWeightBytes() {
    return packedFloatCount * Float.BYTES;
  }

  /** Returns whether {@code op} needs no kernel, because its output is a view of its input. */
  static boolean isView(FusedOp op) {
    return op instanceof Elementwise elementwise && elementwise.isCopy();
  }

  private void freeResources() {
    layers.forEach(NativeLayer::freeHandle);
    memory.close();
  }
}
