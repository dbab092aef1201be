package adastep.cuda;

import static adastep.cuda.jni.CudaLibrary.ADASTEP_MMA_CONVOLUTION;
import static adastep.cuda.jni.CudaLibrary.ADASTEP_WGMMA_ATTENTION;
import static adastep.cuda.jni.CudaLibrary.ADASTEP_WGMMA_CONVOLUTION;

import adastep.graph.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * A fused kernel and its tile configuration, as {@code adastep_cuda_block_args} takes them. The
 * tile configuration is all zeros for the wgmma kernels.
 */
record BlockKernel(
    int kind, int warpRows, int warpFragments, int rowWarps, int outputWarps, int inputWarps) {
  /** All kernels, in descending order of expected throughput on a large batch. */
  static final List<BlockKernel> ALL_KERNELS = listKernels();

  /** The maximum {@code warpRows} of a latency-optimised tile. Larger tiles optimise throughput. */
  private static final int MAX_LATENCY_ROW_COUNT = 4;

  private static final int MAX_LATENCY_BLOCK_COUNT = 2048;
  private static final int MIN_THROUGHPUT_BLOCK_COUNT = 64;

  /** Tiles with less than this fraction of the best tile's utilisation are not timed. */
  private static final double MIN_RELATIVE_UTILISATION = 0.85;

  /** Returns a name such as {@code wgmma-convolution} or {@code mma-8x2-2x2x1}. */
  String getName() {
    return switch (kind) {
      case ADASTEP_WGMMA_ATTENTION -> "wgmma-attention";
      case ADASTEP_WGMMA_CONVOLUTION -> "wgmma-convolution";
      default ->
          "mma-%sx%s-%sx%sx%s"
              .formatted(warpRows, warpFragments, rowWarps, outputWarps, inputWarps);
    };
  }

  boolean supportsBlockKind(Block block) {
    return (kind == ADASTEP_WGMMA_ATTENTION) == (block.attention() != null);
  }

  /** Returns the maximum number of a norm's tile sums that a thread block reduces inline. */
  int getMaxInlineSumCount() {
    int threadCount = 32 * rowWarps * outputWarps * inputWarps;
    return threadCount * (warpRows <= MAX_LATENCY_ROW_COUNT ? 32 : 8);
  }

  /**
   * Returns whether the autotuner should time this kernel on {@code block} at {@code batchSize}.
   */
  boolean isTuningCandidate(Block block, int batchSize) {
    if (kind != ADASTEP_MMA_CONVOLUTION) {
      return true;
    }
    Tensor shape = getTiledShape(block);
    long blockCount =
        batchSize
            * (block.output().getPixelCount() / shape.getPixelCount())
            * Math.ceilDiv(shape.getWidth(), 8)
            * Math.ceilDiv(shape.getHeight(), warpRows * rowWarps)
            * Math.ceilDiv(shape.getChannelCount(), 16 * warpFragments * outputWarps);
    int inputFragmentCount = Math.ceilDiv(block.layers().getFirst().input().getChannelCount(), 16);
    boolean isLatencyTile = warpRows <= MAX_LATENCY_ROW_COUNT;
    double bestUtilisation =
        ALL_KERNELS.stream()
            .filter(otherKernel ->
                otherKernel.kind == kind
                    && (otherKernel.warpRows <= MAX_LATENCY_ROW_COUNT) == isLatencyTile)
            .mapToDouble(otherKernel -> otherKernel.getUtilisation(shape))
            .max()
            .orElseThrow();
    return getUtilisation(shape) >= MIN_RELATIVE_UTILISATION * bestUtilisation
        && inputWarps <= Math.max(4, 2 * inputFragmentCount - 1)
        && (isLatencyTile
            ? blockCount <= MAX_LATENCY_BLOCK_COUNT
            : blockCount >= MIN_THROUGHPUT_BLOCK_COUNT);
  }

  /**
   * Returns the output shape of {@code block} that the kernel tiles. A folded upsample is tiled at
   * its input size, once per parity.
   */
  private static Tensor getTiledShape(Block block) {
    Tensor output = block.output();
    int upsampleFactor = block.getOutputLayer().upsample() ? 2 : 1;
    return new Tensor(
        output.getDataType(),
        output.getHeight() / upsampleFactor,
        output.getWidth() / upsampleFactor,
        output.getChannelCount());
  }

  private double getUtilisation(Tensor shape) {
    return getFilledFraction(shape.getHeight(), warpRows * rowWarps)
        * getFilledFraction(shape.getChannelCount(), 16 * warpFragments * outputWarps);
  }

  private static double getFilledFraction(int size, int tileSize) {
    return (double) size / (Math.ceilDiv(size, tileSize) * tileSize);
  }

  private static List<BlockKernel> listKernels() {
    List<BlockKernel> kernels = new ArrayList<>();
    kernels.add(new BlockKernel(ADASTEP_WGMMA_ATTENTION, 0, 0, 0, 0, 0));
    kernels.add(new BlockKernel(ADASTEP_WGMMA_CONVOLUTION, 0, 0, 0, 0, 0));
    int[][] throughputWarpCounts = {
      {2, 2, 1}, {4, 1, 1}, {1, 4, 1}, {2, 3, 1}, {1, 3, 1}, {2, 1, 1}, {1, 2, 1}, {1, 2, 2},
      {2, 1, 2}, {1, 1, 4}
    };
    int[][] latencyWarpCounts = {
      {1, 1, 8},
      {1, 1, 16},
      {1, 2, 4},
      {1, 2, 8},
      {2, 1, 4},
      {2, 1, 8},
      {2, 2, 2},
      {2, 2, 4},
      {1, 4, 2},
      {1, 4, 4},
      {1, 8, 1},
      {2, 4, 1},
      {1, 1, 4},
      {2, 2, 1},
      {4, 1, 1}
    };
    for (int[] tile : new int[][] {{8, 2}, {7, 2}, {8, 1}, {4, 1}, {2, 1}}) {
      for (int[] warpCounts :
          tile[0] <= MAX_LATENCY_ROW_COUNT ? latencyWarpCounts : throughputWarpCounts) {
        kernels.add(
            new BlockKernel(
                ADASTEP_MMA_CONVOLUTION,
                tile[0],
                tile[1],
                warpCounts[0],
                warpCounts[1],
                warpCounts[2]));
      }
    }
    return List.copyOf(kernels);
  }
}
