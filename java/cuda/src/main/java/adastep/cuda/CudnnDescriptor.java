package adastep.cuda;

import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_BACKEND_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_INT64;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.stream.IntStream;
import org.bytedeco.cuda.cudnn.cudnnBackendDescriptor_t;
import org.bytedeco.cuda.global.cudnn;
import org.bytedeco.javacpp.Pointer;

/** A cuDNN back-end descriptor. Set its attributes, finalise it, and then read it. */
final class CudnnDescriptor {
  private static final int TENSOR_ALIGNMENT_BYTES = 16;

  private final cudnnBackendDescriptor_t handle = new cudnnBackendDescriptor_t();
  private final ResourceStack cleanup;

  CudnnDescriptor(int descriptorType, ResourceStack cleanup) {
    this.cleanup = cleanup;
    Cudnn.checkStatus(cudnn.cudnnBackendCreateDescriptor(descriptorType, handle));
    cleanup.addReleaseAction(() -> cudnn.cudnnBackendDestroyDescriptor(handle));
  }

  /** Returns a tensor descriptor that is not yet finalised. */
  static CudnnDescriptor createTensor(
      long tensorId, int dataType, long[] dimensions, long[] strides, ResourceStack cleanup) {
    return new CudnnDescriptor(cudnn.CUDNN_BACKEND_TENSOR_DESCRIPTOR, cleanup)
        .setEnum(cudnn.CUDNN_ATTR_TENSOR_DATA_TYPE, cudnn.CUDNN_TYPE_DATA_TYPE, dataType)
        .setLongs(cudnn.CUDNN_ATTR_TENSOR_DIMENSIONS, dimensions)
        .setLongs(cudnn.CUDNN_ATTR_TENSOR_STRIDES, strides)
        .setLongs(cudnn.CUDNN_ATTR_TENSOR_UNIQUE_ID, tensorId)
        .setLongs(cudnn.CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, TENSOR_ALIGNMENT_BYTES);
  }

  cudnnBackendDescriptor_t getHandle() {
    return handle;
  }

  CudnnDescriptor setAttribute(int attribute, int attributeType, int valueCount, Pointer values) {
    Cudnn.checkStatus(
        cudnn.cudnnBackendSetAttribute(handle, attribute, attributeType, valueCount, values));
    return this;
  }

  CudnnDescriptor setEnum(int attribute, int attributeType, int value) {
    return setAttribute(attribute, attributeType, 1, Pointers.ofInt(value));
  }

  CudnnDescriptor setBoolean(int attribute, boolean value) {
    return setAttribute(attribute, cudnn.CUDNN_TYPE_BOOLEAN, 1, Pointers.ofInt(value ? 1 : 0));
  }

  CudnnDescriptor setLongs(int attribute, long... values) {
    return setAttribute(attribute, CUDNN_TYPE_INT64, values.length, Pointers.ofLongs(values));
  }

  CudnnDescriptor setAttribute(int attribute, CudnnDescriptor value) {
    return setAttribute(attribute, List.of(value));
  }

  CudnnDescriptor setAttribute(int attribute, List<CudnnDescriptor> values) {
    return setAttribute(
        attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, values.size(), toHandleArray(values));
  }

  CudnnDescriptor finalizeDescriptor() {
    Cudnn.checkStatus(cudnn.cudnnBackendFinalize(handle));
    return this;
  }

  long getLong(int attribute) {
    ByteBuffer valueBytes = Pointers.allocateBytes(Long.BYTES);
    getAttribute(attribute, CUDNN_TYPE_INT64, 1, Pointers.ofBuffer(valueBytes));
    return valueBytes.getLong(0);
  }

  IntStream getEnums(int attribute, int attributeType, int maxCount) {
    ByteBuffer valueBytes = Pointers.allocateBytes(maxCount * Integer.BYTES);
    int valueCount =
        getAttribute(attribute, attributeType, maxCount, Pointers.ofBuffer(valueBytes));
    return IntStream.range(0, valueCount).map(i -> valueBytes.getInt(i * Integer.BYTES));
  }

  /** Reads up to {@code maxCount} descriptors, which cuDNN requires the caller to create. */
  List<CudnnDescriptor> getDescriptors(int attribute, int descriptorType, int maxCount) {
    List<CudnnDescriptor> descriptors =
        IntStream.range(0, maxCount)
            .mapToObj(_ -> new CudnnDescriptor(descriptorType, cleanup))
            .toList();
    return descriptors.subList(
        0,
        getAttribute(
            attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, maxCount, toHandleArray(descriptors)));
  }

  private int getAttribute(int attribute, int attributeType, int maxCount, Pointer values) {
    long[] valueCount = new long[1];
    Cudnn.checkStatus(
        cudnn.cudnnBackendGetAttribute(
            handle, attribute, attributeType, maxCount, valueCount, values));
    return (int) Math.min(valueCount[0], maxCount);
  }

  private static Pointer toHandleArray(List<CudnnDescriptor> descriptors) {
    return Pointers.ofLongs(
        descriptors.stream().mapToLong(descriptor -> descriptor.handle.address()).toArray());
  }
}
