package adastep.cuda;

import static org.bytedeco.cuda.global.cudnn.*;

import adastep.cuda.EngineLibraries.Epilogue;
import adastep.cuda.EngineLibraries.Operands;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * A convolution as cuDNN's operations: convolve, add the residual, add the bias. That is the order
 * which its precompiled fused engines match.
 */
final class CudnnOperations {
  private static final long INPUT_ID = 1;
  private static final long FILTER_ID = 2;
  private static final long BIAS_ID = 3;
  private static final long RESIDUAL_ID = 4;
  private static final long OUTPUT_ID = 5;

  /** The first ID of the virtual tensors, which connect two operations and are never stored. */
  private static final long FIRST_VIRTUAL_ID = 6;

  private final ConvolutionShape shape;
  private final ResourceStack cleanup;

  CudnnOperations(ConvolutionShape shape, ResourceStack cleanup) {
    this.shape = shape;
    this.cleanup = cleanup;
  }

  /** Returns the address of each tensor that {@code operands} has, by ID. */
  static Map<Long, Long> getAddresses(Operands operands) {
    Map<Long, Long> addresses = new HashMap<>();
    addresses.put(INPUT_ID, operands.inputAddress());
    addresses.put(FILTER_ID, operands.filterAddress());
    addresses.put(BIAS_ID, operands.biasAddress());
    addresses.put(RESIDUAL_ID, operands.residualAddress());
    addresses.put(OUTPUT_ID, operands.outputAddress());
    addresses.values().removeIf(address -> address == 0);
    return addresses;
  }

  /** Returns the operations for {@code epilogue}, whose residual scale must be 0 or 1. */
  List<CudnnDescriptor> createOperations(Epilogue epilogue) {
    List<CudnnDescriptor> addends = new ArrayList<>();
    if (epilogue.hasResidual()) {
      addends.add(createOutputTensor(RESIDUAL_ID));
    }
    if (epilogue.hasBias()) {
      addends.add(createTensor(BIAS_ID, 1, shape.outputChannels(), 1, 1));
    }
    CudnnDescriptor sums = createOutputTensor(addends.isEmpty() ? OUTPUT_ID : FIRST_VIRTUAL_ID);
    List<CudnnDescriptor> operations = new ArrayList<>(List.of(createConvolution(sums)));
    for (int i = 1; i <= addends.size(); i++) {
      CudnnDescriptor nextSums =
          createOutputTensor(i == addends.size() ? OUTPUT_ID : FIRST_VIRTUAL_ID + i);
      operations.add(createAddition(sums, addends.get(i - 1), nextSums));
      sums = nextSums;
    }
    return operations;
  }

  private CudnnDescriptor createConvolution(CudnnDescriptor result) {
    CudnnDescriptor convolutionDescriptor =
        new CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, cleanup)
            .setEnum(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .setEnum(
                CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                CUDNN_TYPE_CONVOLUTION_MODE,
                CUDNN_CROSS_CORRELATION)
            .setLongs(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
            .setLongs(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, shape.padTop(), shape.padLeft())
            .setLongs(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, shape.padTop(), shape.padLeft())
            .setLongs(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1, 1)
            .setLongs(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, shape.stride(), shape.stride())
            .finalizeDescriptor();
    CudnnDescriptor input =
        createTensor(INPUT_ID, shape.batchSize(), shape.channels(), shape.height(), shape.width());
    CudnnDescriptor filter =
        createTensor(
            FILTER_ID,
            shape.outputChannels(),
            shape.channels(),
            shape.filterHeight(),
            shape.filterWidth());
    return new CudnnDescriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, cleanup)
        .setAttribute(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, input)
        .setAttribute(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, filter)
        .setAttribute(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result)
        .setAttribute(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolutionDescriptor)
        .setAttribute(
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_TYPE_FLOAT,
            1,
            Pointers.ofFloat(1))
        .setAttribute(
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 1, Pointers.ofFloat(0))
        .finalizeDescriptor();
  }

  private CudnnDescriptor createAddition(
      CudnnDescriptor sums, CudnnDescriptor addend, CudnnDescriptor result) {
    CudnnDescriptor addition =
        new CudnnDescriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, cleanup)
            .setEnum(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_ADD)
            .setEnum(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .finalizeDescriptor();
    return new CudnnDescriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, cleanup)
        .setAttribute(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, addition)
        .setAttribute(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, sums)
        .setAttribute(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, addend)
        .setAttribute(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result)
        .setAttribute(
            CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1, Pointers.ofFloat(1))
        .setAttribute(
            CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1, Pointers.ofFloat(1))
        .finalizeDescriptor();
  }

  private CudnnDescriptor createOutputTensor(long tensorId) {
    return createTensor(
        tensorId,
        shape.batchSize(),
        shape.outputChannels(),
        shape.getOutputHeight(),
        shape.getOutputWidth());
  }

  /**
   * Returns the descriptor of the tensor {@code tensorId}. Dimensions are in NCHW order, as cuDNN
   * requires; the strides define the NHWC layout.
   */
  private CudnnDescriptor createTensor(
      long tensorId, long batchSize, long channels, long height, long width) {
    boolean isVirtual = tensorId >= FIRST_VIRTUAL_ID;
    int dataType = shape.isHalfPrecision() && !isVirtual ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
    long rowStride = width * channels;
    long[] dimensions = {batchSize, channels, height, width};
    long[] strides = {height * rowStride, 1, rowStride, channels};
    return CudnnDescriptor.createTensor(tensorId, dataType, dimensions, strides, cleanup)
        .setBoolean(CUDNN_ATTR_TENSOR_IS_VIRTUAL, isVirtual)
        .finalizeDescriptor();
  }
}
