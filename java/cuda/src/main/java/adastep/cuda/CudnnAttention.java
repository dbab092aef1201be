package adastep.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC;
import static org.bytedeco.cuda.global.cudnn.CUDNN_ATTR_TENSOR_IS_BY_VALUE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_FLOAT;
import static org.bytedeco.cuda.global.cudnn.CUDNN_DATA_HALF;

import adastep.cuda.EngineLibraries.AttentionOperands;
import java.util.Map;
import org.bytedeco.javacpp.Pointer;

/** Attention as one cuDNN operation, which cuDNN 9.13.1 and later support. */
final class CudnnAttention {
  private static final long QUERY_ID = 1;
  private static final long KEY_ID = 2;
  private static final long VALUE_ID = 3;
  private static final long OUTPUT_ID = 4;
  private static final long SCALE_ID = 5;

  private final AttentionShape shape;
  private final ResourceStack cleanup;

  /** Host memory that cuDNN reads at each launch. */
  private final Pointer scale;

  CudnnAttention(AttentionShape shape, ResourceStack cleanup) {
    this.shape = shape;
    this.cleanup = cleanup;
    scale = Pointers.ofFloat(shape.scale());
    cleanup.addReleaseAction(scale::close);
  }

  CudnnDescriptor createOperation() {
    long[] ones = {1, 1, 1, 1};
    return new CudnnDescriptor(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, cleanup)
        .setAttribute(
            CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC,
            createTensor(QUERY_ID, shape.queryCount(), shape.queryStride()))
        .setAttribute(
            CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
            createTensor(KEY_ID, shape.keyCount(), shape.keyStride()))
        .setAttribute(
            CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC,
            createTensor(VALUE_ID, shape.keyCount(), shape.valueStride()))
        .setAttribute(
            CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC,
            createTensor(OUTPUT_ID, shape.queryCount(), shape.getOutputStride()))
        .setAttribute(
            CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
            CudnnDescriptor.createTensor(SCALE_ID, CUDNN_DATA_FLOAT, ones, ones, cleanup)
                .setBoolean(CUDNN_ATTR_TENSOR_IS_BY_VALUE, true)
                .finalizeDescriptor())
        .finalizeDescriptor();
  }

  /** Returns the address of each tensor, by ID. */
  Map<Long, Long> getAddresses(AttentionOperands operands) {
    return Map.of(
        QUERY_ID, operands.queryAddress(),
        KEY_ID, operands.keyAddress(),
        VALUE_ID, operands.valueAddress(),
        OUTPUT_ID, operands.outputAddress(),
        SCALE_ID, scale.address());
  }

  private CudnnDescriptor createTensor(long tensorId, long tokenCount, long tokenStride) {
    long[] dimensions = {shape.batchSize(), shape.headCount(), tokenCount, shape.headWidth()};
    long[] strides = {tokenCount * tokenStride, shape.headWidth(), tokenStride, 1};
    return CudnnDescriptor.createTensor(tensorId, CUDNN_DATA_HALF, dimensions, strides, cleanup)
        .finalizeDescriptor();
  }
}
