package adastep.cuda;

import adastep.graph.DataType;
import adastep.graph.Tensor;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp;

/**
 * A convolution in the form that the libraries optimise: dense, channels last, with channel counts
 * in multiples of eight and symmetric padding. The filter's layout is {@code [outputChannels,
 * filterHeight, filterWidth, channels]}.
 *
 * @param allowsTf32 whether tensor cores may round float32 factors to TF32
 */
record ConvolutionShape(
    int elementBytes,
    boolean allowsTf32,
    int batchSize,
    int height,
    int width,
    int channels,
    int outputChannels,
    int filterHeight,
    int filterWidth,
    int stride,
    int padTop,
    int padLeft) {
  private static final long BASE_WORKSPACE_BYTES = 32L << 20;

  static ConvolutionShape of(FusedOp.Convolution op, int batchSize) {
    Tensor input = op.input();
    Window window = op.window();
    int outputChannels = TensorLayout.padChannels(op.output().getChannelCount());
    int filterHeight = window.rows();
    int filterWidth = window.columns();
    int extraPadding = 0;
    if (op.upsample()) {
      // Four 2x2 filters on the input need 4/9 of the FLOPs of a 3x3 filter on the upsampled image.
      outputChannels *= 4;
      filterHeight = 2;
      filterWidth = 2;
    } else if (computeOutputSize(input.getHeight(), filterHeight, window.stride(), window.padTop())
            < op.output().getHeight()
        || computeOutputSize(input.getWidth(), filterWidth, window.stride(), window.padLeft())
            < op.output().getWidth()) {
      // Few engines support asymmetric padding. A zero-extended filter with symmetric padding is
      // equivalent.
      extraPadding = 1;
    }
    int channels = TensorLayout.padChannels(input.getChannelCount());
    return new ConvolutionShape(
        input.getDataType().getElementBytes(),
        input.getDataType() == DataType.BFLOAT16,
        batchSize,
        input.getHeight(),
        input.getWidth(),
        channels,
        outputChannels,
        filterHeight + extraPadding,
        filterWidth + extraPadding,
        window.stride(),
        window.padTop() + extraPadding,
        window.padLeft() + extraPadding);
  }

  /**
   * Returns the product of {@code [rowCount, channels]} and a transposed {@code [outputChannels,
   * channels]}.
   */
  static ConvolutionShape ofProduct(
      DataType dataType, int rowCount, int channels, int outputChannels) {
    return new ConvolutionShape(
        dataType.getElementBytes(),
        dataType == DataType.BFLOAT16,
        1,
        1,
        rowCount,
        channels,
        outputChannels,
        1,
        1,
        1,
        0,
        0);
  }

  boolean isHalfPrecision() {
    return elementBytes == 2;
  }

  boolean isMatrixProduct() {
    return filterHeight * filterWidth == 1 && stride == 1 && padTop == 0 && padLeft == 0;
  }

  int getOutputHeight() {
    return computeOutputSize(height, filterHeight, stride, padTop);
  }

  int getOutputWidth() {
    return computeOutputSize(width, filterWidth, stride, padLeft);
  }

  long getOutputPixelCount() {
    return (long) batchSize * getOutputHeight() * getOutputWidth();
  }

  long getOutputBytes() {
    return getOutputPixelCount() * outputChannels * elementBytes;
  }

  long getFilterBytes() {
    return (long) outputChannels * filterHeight * filterWidth * channels * elementBytes;
  }

  /**
   * Returns an engine's workspace limit. Float32 engines transpose their operands in the workspace.
   */
  long getWorkspaceBytes() {
    long inputBytes = (long) batchSize * height * width * channels * elementBytes;
    return BASE_WORKSPACE_BYTES
        + (isHalfPrecision() ? 0 : inputBytes + getFilterBytes() + getOutputBytes());
  }

  private static int computeOutputSize(int inputSize, int filterSize, int stride, int padding) {
    return Math.floorDiv(inputSize + 2 * padding - filterSize, stride) + 1;
  }
}
