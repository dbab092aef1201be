package adastep.cuda;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.backend.Kernels;
import adastep.backend.MemoryMeter;
import adastep.backend.Precision;
import adastep.graph.Graph;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusionPattern;
import adastep.spi.DeviceMemory;
import adastep.spi.NetworkLoader;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;
import java.util.stream.Stream;

/** One GPU and one stream, on which all kernels, copies and networks run in order. */
public final class CudaBackend implements Backend {
  private static final long MAX_FLOAT_COUNT = Long.MAX_VALUE / Float.BYTES;
  private static final int NO_KERNEL_IMAGE = 209;
  private static final Set<FusionPattern> FUSION_PATTERNS =
      Set.of(
          FusionPattern.LINEAR_ACTIVATION,
          FusionPattern.GATED_ACTIVATION,
          FusionPattern.GATED_RESIDUAL,
          FusionPattern.MODULATED_LAYER_NORM);

  private final DeviceProperties properties;
  private final CudaStream stream;
  private final EngineLibraries libraries;
  private final EngineCache engineCache;
  private final String kernelSelection;
  private final Lifetime lifetime;
  private final Kernels kernels;

  private CudaBackend(
      DeviceProperties properties,
      CudaStream stream,
      EngineLibraries libraries,
      EngineCache engineCache,
      String kernelSelection,
      ResourceStack cleanup) {
    this.properties = properties;
    this.stream = stream;
    this.libraries = libraries;
    this.engineCache = engineCache;
    this.kernelSelection = kernelSelection;
    if (!kernelSelection.equals(BlockTuner.LIBRARY_SELECTION)) {
      stream.enableLowLatency();
    }
    this.lifetime = Lifetime.createRoot("device", cleanup::close);
    this.kernels = new CudaKernels(this, stream.getQueueHandle(), 0);
  }

  /**
   * Opens a GPU on a new non-blocking stream.
   *
   * @param ordinal the CUDA device index, from 0
   * @return the back end, which the caller must close
   * @throws BadInputException if the device, driver or kernels are unavailable
   */
  public static CudaBackend open(int ordinal) {
    return openWithHostLibraries(ordinal, OptionalLong.empty());
  }

  /**
   * Opens a GPU on the caller's stream, so that launches are ordered with the caller's.
   *
   * @param ordinal the CUDA device index, from 0
   * @param streamHandle a {@code cudaStream_t} of the device's primary context that outlives the
   *     back end, or 0 for the default stream
   * @return the back end, which the caller must close; closing it does not destroy the stream
   * @throws BadInputException if the device, driver or kernels are unavailable
   */
  public static CudaBackend onStream(int ordinal, long streamHandle) {
    return openWithHostLibraries(ordinal, OptionalLong.of(streamHandle));
  }

  /** Opens a GPU with explicit dependencies. See {@link BlockTuner} for {@code kernelSelection}. */
  static CudaBackend open(
      int ordinal,
      OptionalLong streamHandle,
      EngineLibraries libraries,
      EngineCache engineCache,
      String kernelSelection) {
    BlockTuner.checkSelection(kernelSelection);
    DeviceProperties properties = DeviceProperties.of(ordinal).requireSupported();
    try {
      return ResourceStack.buildOrRelease(cleanup -> {
        CudaStream stream =
            streamHandle.isPresent()
                ? CudaStream.borrowStream(ordinal, streamHandle.getAsLong(), cleanup)
                : CudaStream.openStream(ordinal, new MemoryMeter(), cleanup);
        return new CudaBackend(
            properties, stream, libraries, engineCache, kernelSelection, cleanup);
      });
    } catch (CudaException e) {
      if (e.getStatus() != NO_KERNEL_IMAGE) {
        throw e;
      }
      throw new BadInputException(
          "this build has no kernels for cuda:%s (%s): build with -Dadastep.cuda.architectures=%s%s"
              .formatted(ordinal, properties, properties.majorVersion(), properties.minorVersion()),
          e);
    }
  }

  /** {@return the {@code cudaStream_t} on which all work is launched} */
  public long getStreamHandle() {
    lifetime.beginUse();
    try {
      return stream.getStreamHandle();
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public String getName() {
    return "cuda:" + properties.ordinal();
  }

  @Override
  public String getDescription() {
    return properties.toString();
  }

  @Override
  public Lifetime getLifetime() {
    return lifetime;
  }

  @Override
  public Buffer allocate(long size) {
    checkBufferSize(size);
    lifetime.beginUse();
    try {
      ResourceStack cleanup = new ResourceStack();
      long address = stream.getAllocator().allocateDeviceMemory(size * Float.BYTES, cleanup);
      return new CudaBuffer(
          this, stream, lifetime.createChild("buffer", cleanup::close), address, size);
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public Buffer wrap(long address, long size) {
    checkBufferSize(size);
    lifetime.beginUse();
    try {
      // An invalid address in a kernel would corrupt the CUDA context for the whole process.
      long lastAddress = address + Math.max(size - 1, 0) * Float.BYTES;
      if (address % Float.BYTES != 0
          || !stream.getAllocator().isAccessible(address)
          || !stream.getAllocator().isAccessible(lastAddress)) {
        throw new BadInputException(
            "address and size must specify aligned memory of %s; got address=0x%x, size=%s floats"
                .formatted(getName(), address, size));
      }
      return new CudaBuffer(this, stream, lifetime.createChild("buffer", () -> {}), address, size);
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public Kernels kernels() {
    return kernels;
  }

  @Override
  public <T> Optional<T> findExtension(Class<T> type) {
    NetworkLoader loader = this::loadGraph;
    DeviceMemory deviceMemory = () -> stream.getAllocator().getFreeBytes();
    return Stream.of(loader, deviceMemory, new CudaFeatureKernels(this, stream.getQueueHandle()))
        .filter(type::isInstance)
        .map(type::cast)
        .findFirst();
  }

  @Override
  public Precision getDefaultPrecision() {
    return Precision.FLOAT16;
  }

  @Override
  public void requireNetworkSupport() {
    libraries.loadLibraries();
  }

  private CudaNetwork loadGraph(Graph graph) {
    lifetime.beginUse();
    try {
      TensorLayout layout = new TensorLayout(FusedGraph.of(graph, FUSION_PATTERNS));
      return ResourceStack.buildOrRelease(cleanup -> new CudaNetwork(this, layout, cleanup));
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public void synchronize() {
    lifetime.beginUse();
    try {
      stream.synchronizeStream();
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public double time(Runnable task) {
    lifetime.beginUse();
    try {
      return EventTimer.measureSeconds(stream, task);
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public MemoryMeter memory() {
    return stream.getAllocator().meter();
  }

  CudaStream getStream() {
    return stream;
  }

  /**
   * Returns a chooser of engines that launch on {@code captureStream}. {@code cleanup} owns them.
   */
  EngineChooser createEngineChooser(CudaStream captureStream, ResourceStack cleanup) {
    String platform = properties.modelName() + ", " + libraries.loadLibraries();
    return new EngineChooser(
        captureStream, libraries.openEngines(captureStream, cleanup), engineCache, platform);
  }

  EngineCache getEngineCache() {
    return engineCache;
  }

  BlockTuner createBlockTuner(ProgramContext context) {
    return new BlockTuner(context, engineCache, kernelSelection);
  }

  private static CudaBackend openWithHostLibraries(int ordinal, OptionalLong streamHandle) {
    CudaProvider.requireKernels();
    try {
      return open(
          ordinal,
          streamHandle,
          NvidiaLibraries.HOST,
          EngineCache.USER_CACHE,
          System.getProperty(BlockTuner.SELECTION_PROPERTY, BlockTuner.DEFAULT_SELECTION));
    } catch (CudaException e) {
      throw new BadInputException("cannot open cuda:" + ordinal + ": " + e.getMessage(), e);
    }
  }

  private static void checkBufferSize(long size) {
    if (size < 0 || size > MAX_FLOAT_COUNT) {
      throw new BadInputException(
          "size must be in [0, %s] floats; got %s".formatted(MAX_FLOAT_COUNT, size));
    }
  }
}
