package adastep.cuda;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.graph.fusion.OpCost;
import adastep.spi.DeviceNetwork;

/** A graph's weights on a GPU, and the sizing of its programs. */
final class CudaNetwork implements DeviceNetwork {
  /**
   * The pixel count per batch that saturates the largest GPUs: 512 images of 32x32, or 8 of
   * 256x256.
   */
  private static final long SATURATION_PIXEL_COUNT = 1 << 19;

  /**
   * The work per batch beyond which a larger one gains no throughput: 8 calls of SD 1.5's U-Net.
   */
  private static final long SATURATION_FLOPS = 1L << 43;

  private static final int MAX_SUGGESTED_BATCH_SIZE = 1024;

  private final CudaBackend backend;
  private final TensorLayout layout;
  private final DeviceWeights weights;
  private final Lifetime lifetime;

  CudaNetwork(CudaBackend backend, TensorLayout layout, ResourceStack cleanup) {
    this.backend = backend;
    this.layout = layout;
    this.weights = new DeviceWeights(layout.graph(), backend.getStream(), cleanup);
    this.lifetime = backend.getLifetime().createChild("network", cleanup::close);
  }

  @Override
  public Lifetime getLifetime() {
    return lifetime;
  }

  @Override
  public int suggestBatchSize() {
    lifetime.beginUse();
    try {
      long pixelCount =
          layout.graph().getImports().stream()
              .mapToLong(input -> input.tensor().getPixelCount())
              .reduce(1, Math::max);
      long flops = layout.graph().getOps().stream().mapToLong(op -> OpCost.of(op, 1).flops()).sum();
      long saturatingBatchSize =
          Math.min(
              Math.min(SATURATION_PIXEL_COUNT / pixelCount, SATURATION_FLOPS / Math.max(flops, 1)),
              MAX_SUGGESTED_BATCH_SIZE);
      int batchSize =
          Integer.highestOneBit((int) Math.min(saturatingBatchSize, layout.getMaxBatchSize()));
      // 50% of the free memory is reserved for the sampler's buffers and for other programs.
      long availableBytes = backend.getStream().getAllocator().getFreeBytes() / 2;
      while (batchSize > 1
          && ProgramMemory.of(layout, batchSize).getTotalBytes() > availableBytes) {
        batchSize /= 2;
      }
      return Math.max(batchSize, 1);
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public CudaProgram program(int batchSize) {
    if (batchSize < 1) {
      throw new BadInputException("batch size must be at least 1; got " + batchSize);
    }
    lifetime.beginUse();
    try {
      if (batchSize > layout.getMaxBatchSize()) {
        throw createOutOfMemoryException(batchSize, "has a tensor of 2^31 elements or more");
      }
      try {
        return ResourceStack.buildOrRelease(
            cleanup -> new CudaProgram(backend, layout, batchSize, weights, lifetime, cleanup));
      } catch (OutOfDeviceMemoryException e) {
        throw createOutOfMemoryException(
            batchSize,
            "needs "
                + DeviceAllocator.formatMebibytes(
                    ProgramMemory.of(layout, batchSize).getTotalBytes()));
      }
    } finally {
      lifetime.endUse();
    }
  }

  private OutOfDeviceMemoryException createOutOfMemoryException(int batchSize, String reason) {
    long freeBytes = backend.getStream().getAllocator().getFreeBytes();
    // 10% is reserved for the libraries and the captured graph.
    long availableBytes = freeBytes / 10 * 9;
    int fittingSize = 0;
    int exceedingSize = (int) Math.min(batchSize, layout.getMaxBatchSize() + 1L);
    while (exceedingSize - fittingSize > 1) {
      int middleSize = fittingSize + (exceedingSize - fittingSize) / 2;
      if (ProgramMemory.of(layout, middleSize).getTotalBytes() <= availableBytes) {
        fittingSize = middleSize;
      } else {
        exceedingSize = middleSize;
      }
    }
    String remedy =
        fittingSize == 0
            ? "a batch of 1 would not fit"
            : "a batch of " + fittingSize + " would fit";
    return new OutOfDeviceMemoryException(
        "a batch of %s %s, and %s has %s free: %s"
            .formatted(
                batchSize,
                reason,
                backend.getName(),
                DeviceAllocator.formatMebibytes(freeBytes),
                remedy),
        fittingSize);
  }
}
