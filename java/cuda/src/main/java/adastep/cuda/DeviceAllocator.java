package adastep.cuda;

import adastep.backend.MemoryMeter;
import adastep.cuda.jni.CudaLibrary;

/** Allocates device and page-locked memory. Freeing first synchronises {@code queueHandle}. */
record DeviceAllocator(int ordinal, long queueHandle, MemoryMeter meter) {
  /** {@code cudaErrorMemoryAllocation}. */
  static final int OUT_OF_MEMORY = 2;

  static String formatMebibytes(long byteCount) {
    return (byteCount >> 20) + " MiB";
  }

  long getFreeBytes() {
    long[] byteCount = new long[1];
    CudaStream.checkStatus(CudaLibrary.adastep_cuda_get_free_bytes(queueHandle, byteCount));
    return byteCount[0];
  }

  /**
   * Returns the address of {@code byteCount} bytes of device memory, aligned to 256 bytes, that
   * {@code cleanup} frees.
   */
  long allocateDeviceMemory(long byteCount, ResourceStack cleanup) {
    long[] address = new long[1];
    int status =
        CudaLibrary.adastep_cuda_allocate_device(queueHandle, Math.max(byteCount, 1), address);
    if (status == OUT_OF_MEMORY) {
      throw new OutOfDeviceMemoryException(
          "cuda:%s has %s free, but %s more are needed"
              .formatted(ordinal, formatMebibytes(getFreeBytes()), formatMebibytes(byteCount)));
    }
    CudaStream.checkStatus(status);
    meter.recordAllocation(byteCount);
    cleanup.addReleaseAction(() -> meter.recordAllocation(-byteCount));
    cleanup.addReleaseAction(() -> CudaLibrary.adastep_cuda_free_device(queueHandle, address[0]));
    return address[0];
  }

  /**
   * Returns the address of {@code byteCount} bytes of page-locked host memory, for asynchronous
   * copies, that {@code cleanup} frees.
   */
  long allocateHostMemory(long byteCount, ResourceStack cleanup) {
    long[] address = new long[1];
    int status =
        CudaLibrary.adastep_cuda_allocate_host(queueHandle, Math.max(byteCount, 1), address);
    if (status == OUT_OF_MEMORY) {
      throw new OutOfDeviceMemoryException(
          "cannot allocate " + formatMebibytes(byteCount) + " of page-locked host memory");
    }
    CudaStream.checkStatus(status);
    cleanup.addReleaseAction(() -> CudaLibrary.adastep_cuda_free_host(queueHandle, address[0]));
    return address[0];
  }

  boolean isAccessible(long address) {
    int[] accessibleFlag = new int[1];
    CudaStream.checkStatus(
        CudaLibrary.adastep_cuda_is_accessible(queueHandle, address, accessibleFlag));
    return accessibleFlag[0] != 0;
  }
}
