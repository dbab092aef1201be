package adastep.cuda;

import java.util.List;

/** Replaces cuDNN and cuBLASLt with the reference convolution of the emulated library. */
final class ReferenceLibraries implements EngineLibraries {
  private final boolean supportsFusion;

  /** If {@code supportsFusion} is false, the epilogue kernel adds every bias and residual. */
  ReferenceLibraries(boolean supportsFusion) {
    this.supportsFusion = supportsFusion;
  }

  @Override
  public String loadLibraries() {
    return "reference loops";
  }

  @Override
  public EngineProvider openEngines(CudaStream stream, ResourceStack cleanup) {
    return (shape, epilogue) ->
        supportsFusion || epilogue.equals(Epilogue.NONE)
            ? List.of(createEngine(stream, shape, epilogue))
            : List.of();
  }

  static Engine createEngine(CudaStream stream, ConvolutionShape shape, Epilogue epilogue) {
    return operands -> {
      long[] shapeAndAddresses = {
        shape.batchSize(),
        shape.height(),
        shape.width(),
        shape.channels(),
        shape.outputChannels(),
        shape.filterHeight(),
        shape.filterWidth(),
        shape.stride(),
        shape.padTop(),
        shape.padLeft(),
        operands.inputAddress(),
        operands.filterAddress(),
        operands.biasAddress(),
        operands.residualAddress(),
        operands.outputAddress()
      };
      for (int i = 10; i < shapeAndAddresses.length; i++) {
        if (shapeAndAddresses[i] % 256 != 0) {
          throw new AssertionError("operands must be aligned to 256 bytes; got " + operands);
        }
      }
      return () -> {
        // Overwrites both ends of the workspace, as a real engine may.
        stream.fillBytes(operands.workspaceAddress(), 0xff, 4096);
        stream.fillBytes(operands.workspaceAddress() + shape.getWorkspaceBytes() - 1, 0, 1);
        CudaStream.checkStatus(
            computeConvolution(
                stream.getStreamHandle(),
                shape.isHalfPrecision(),
                shapeAndAddresses,
                epilogue.residualScale(),
                epilogue.hasTanhGelu()));
      };
    };
  }

  private static native int computeConvolution(
      long streamHandle,
      boolean isHalf,
      long[] shapeAndAddresses,
      float residualScale,
      boolean hasTanhGelu);
}
