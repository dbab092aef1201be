package adastep.cuda;

import static org.bytedeco.cuda.global.cublas.*;
import static org.bytedeco.cuda.global.cudart.CUDA_R_16F;
import static org.bytedeco.cuda.global.cudart.CUDA_R_32F;

import adastep.cuda.EngineLibraries.Engine;
import adastep.cuda.EngineLibraries.EngineProvider;
import adastep.cuda.EngineLibraries.Epilogue;
import adastep.cuda.EngineLibraries.Operands;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToIntFunction;
import org.bytedeco.cuda.cublas.cublasLtContext;
import org.bytedeco.cuda.cublas.cublasLtMatmulAlgo_t;
import org.bytedeco.cuda.cublas.cublasLtMatmulDescOpaque_t;
import org.bytedeco.cuda.cublas.cublasLtMatmulHeuristicResult_t;
import org.bytedeco.cuda.cublas.cublasLtMatmulPreferenceOpaque_t;
import org.bytedeco.cuda.cublas.cublasLtMatrixLayoutOpaque_t;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;

/**
 * 1x1 convolutions as matrix products. cuBLASLt is column-major, so a pixel is a column, and {@code
 * output = filter' input + scale residual + bias} with one bias for each row.
 */
final class CublasLt implements EngineProvider {
  private static final int MAX_ENGINE_COUNT = 8;

  private final cublasLtContext handle = new cublasLtContext();
  private final CUstream_st stream;
  private final ResourceStack cleanup;

  CublasLt(long streamHandle, ResourceStack cleanup) {
    this.stream = new CUstream_st(Pointers.ofAddress(streamHandle));
    this.cleanup = cleanup;
    checkStatus(cublasLtCreate(handle));
    cleanup.addReleaseAction(() -> GraphCapture.runOutsideCapture(() -> cublasLtDestroy(handle)));
  }

  static String getVersion() {
    long version = cublasLtGetVersion();
    return version / 10_000 + "." + version / 100 % 100 + "." + version % 100;
  }

  @Override
  public List<Engine> listEngines(ConvolutionShape convolution, Epilogue epilogue) {
    return new MatrixProduct(convolution, epilogue).listEngines();
  }

  private static void checkStatus(int status) {
    if (status == CUBLAS_STATUS_ALLOC_FAILED) {
      throw new OutOfDeviceMemoryException();
    }
    if (status != CUBLAS_STATUS_SUCCESS) {
      throw new CudaException("cuBLASLt", status, cublasLtGetStatusString(status).getString());
    }
  }

  /**
   * Calls a cuBLASLt create {@code createFunction}, and returns the handle in its output parameter.
   */
  private static Pointer createHandle(ToIntFunction<PointerPointer<Pointer>> createFunction) {
    ByteBuffer handleBytes = Pointers.allocateBytes(Long.BYTES);
    checkStatus(createFunction.applyAsInt(new PointerPointer<>(Pointers.ofBuffer(handleBytes))));
    return Pointers.ofAddress(handleBytes.getLong(0));
  }

  private final class MatrixProduct {
    private final ConvolutionShape shape;
    private final Epilogue epilogue;
    private final cublasLtMatrixLayoutOpaque_t filterLayout;
    private final cublasLtMatrixLayoutOpaque_t inputLayout;
    private final cublasLtMatrixLayoutOpaque_t outputLayout;

    MatrixProduct(ConvolutionShape shape, Epilogue epilogue) {
      this.shape = shape;
      this.epilogue = epilogue;
      int dataType = shape.isHalfPrecision() ? CUDA_R_16F : CUDA_R_32F;
      filterLayout = createMatrixLayout(dataType, shape.channels(), shape.outputChannels());
      inputLayout = createMatrixLayout(dataType, shape.channels(), shape.getOutputPixelCount());
      outputLayout =
          createMatrixLayout(dataType, shape.outputChannels(), shape.getOutputPixelCount());
    }

    List<Engine> listEngines() {
      cublasLtMatmulHeuristicResult_t heuristicResults =
          new cublasLtMatmulHeuristicResult_t(
              Pointers.allocateStructs(cublasLtMatmulHeuristicResult_t.class, MAX_ENGINE_COUNT));
      int[] engineCount = new int[1];
      // The heuristic reads only the alignment of the bias's address.
      int status =
          cublasLtMatmulAlgoGetHeuristic(
              handle,
              createOperation(256),
              filterLayout,
              inputLayout,
              outputLayout,
              outputLayout,
              createPreference(),
              MAX_ENGINE_COUNT,
              heuristicResults,
              engineCount);
      if (status == CUBLAS_STATUS_NOT_SUPPORTED) {
        return List.of();
      }
      checkStatus(status);
      List<Engine> engines = new ArrayList<>();
      for (int i = 0; i < engineCount[0]; i++) {
        cublasLtMatmulAlgo_t algorithm =
            new cublasLtMatmulAlgo_t(Pointers.allocateStructs(cublasLtMatmulAlgo_t.class, 1));
        Pointer.memcpy(algorithm, heuristicResults.position(i).algo(), algorithm.sizeof());
        engines.add(operands -> bindOperands(algorithm, operands));
      }
      return List.copyOf(engines);
    }

    private Runnable bindOperands(cublasLtMatmulAlgo_t algorithm, Operands operands) {
      cublasLtMatmulDescOpaque_t operation = createOperation(operands.biasAddress());
      long addendAddress =
          epilogue.hasResidual() ? operands.residualAddress() : operands.outputAddress();
      return () ->
          checkStatus(
              cublasLtMatmul(
                  handle,
                  operation,
                  Pointers.ofFloat(1),
                  Pointers.ofAddress(operands.filterAddress()),
                  filterLayout,
                  Pointers.ofAddress(operands.inputAddress()),
                  inputLayout,
                  Pointers.ofFloat(epilogue.residualScale()),
                  Pointers.ofAddress(addendAddress),
                  outputLayout,
                  Pointers.ofAddress(operands.outputAddress()),
                  outputLayout,
                  algorithm,
                  Pointers.ofAddress(operands.workspaceAddress()),
                  shape.getWorkspaceBytes(),
                  stream));
    }

    /**
     * Returns the matmul descriptor for {@code biasAddress}. CUBLAS_COMPUTE_32F accumulates in
     * float32, and never rounds float32 operands to TF32.
     */
    private cublasLtMatmulDescOpaque_t createOperation(long biasAddress) {
      cublasLtMatmulDescOpaque_t operation =
          new cublasLtMatmulDescOpaque_t(
              createHandle(handlePointer ->
                  cublasLtMatmulDescCreate(
                      handlePointer,
                      shape.allowsTf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                      CUDA_R_32F)));
      cleanup.addReleaseAction(() -> cublasLtMatmulDescDestroy(operation));
      setAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, Pointers.ofInt(CUBLAS_OP_T));
      if (epilogue.hasBias()) {
        setAttribute(
            operation,
            CUBLASLT_MATMUL_DESC_EPILOGUE,
            Pointers.ofInt(
                epilogue.hasTanhGelu() ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS));
        setAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, Pointers.ofLongs(biasAddress));
      }
      return operation;
    }

    private cublasLtMatmulPreferenceOpaque_t createPreference() {
      cublasLtMatmulPreferenceOpaque_t preference =
          new cublasLtMatmulPreferenceOpaque_t(
              createHandle(handlePointer -> cublasLtMatmulPreferenceCreate(handlePointer)));
      cleanup.addReleaseAction(() -> cublasLtMatmulPreferenceDestroy(preference));
      Pointer workspaceLimit = Pointers.ofLongs(shape.getWorkspaceBytes());
      setAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspaceLimit);
      // The other split-K reduction schemes round partial sums to the output type.
      Pointer reductionScheme = Pointers.ofInt(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
      setAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reductionScheme);
      return preference;
    }

    private cublasLtMatrixLayoutOpaque_t createMatrixLayout(
        int dataType, long rowCount, long columnCount) {
      cublasLtMatrixLayoutOpaque_t matrixLayout =
          new cublasLtMatrixLayoutOpaque_t(
              createHandle(handlePointer ->
                  cublasLtMatrixLayoutCreate(
                      handlePointer, dataType, rowCount, columnCount, rowCount)));
      cleanup.addReleaseAction(() -> cublasLtMatrixLayoutDestroy(matrixLayout));
      return matrixLayout;
    }
  }

  private static void setAttribute(
      cublasLtMatmulDescOpaque_t operation, int attribute, Pointer value) {
    checkStatus(cublasLtMatmulDescSetAttribute(operation, attribute, value, value.capacity()));
  }

  private static void setAttribute(
      cublasLtMatmulPreferenceOpaque_t preference, int attribute, Pointer value) {
    checkStatus(
        cublasLtMatmulPreferenceSetAttribute(preference, attribute, value, value.capacity()));
  }
}
