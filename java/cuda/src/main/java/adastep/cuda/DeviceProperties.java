package adastep.cuda;

import adastep.BadInputException;
import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_device;

/** One GPU, as the driver describes it. */
record DeviceProperties(
    int ordinal, String modelName, int majorVersion, int minorVersion, long memoryBytes) {
  private static final int DRIVER_TOO_OLD = 35;
  private static final int NO_DEVICE = 100;

  /**
   * Returns the number of GPUs, or throws a {@link BadInputException} with the cause if there are
   * none.
   */
  static int countDevices() {
    int[] deviceCount = new int[1];
    int status = CudaLibrary.adastep_cuda_count_devices(deviceCount);
    if (status == DRIVER_TOO_OLD) {
      throw new BadInputException(
          "the NVIDIA driver (libcuda.so.1) is missing or too old: install version 580 or later");
    }
    if (status == NO_DEVICE) {
      throw new BadInputException("the NVIDIA driver reports no GPU: check CUDA_VISIBLE_DEVICES");
    }
    try {
      CudaStream.checkStatus(status);
    } catch (CudaException e) {
      throw new BadInputException("the NVIDIA driver failed to initialise: " + e.getMessage(), e);
    }
    return deviceCount[0];
  }

  static DeviceProperties of(int ordinal) {
    int deviceCount = countDevices();
    if (ordinal < 0 || ordinal >= deviceCount) {
      throw new BadInputException(
          "device must be in cuda:0 to cuda:%s; got cuda:%s".formatted(deviceCount - 1, ordinal));
    }
    adastep_cuda_device device =
        new adastep_cuda_device(Pointers.allocateStructs(adastep_cuda_device.class, 1));
    CudaStream.checkStatus(CudaLibrary.adastep_cuda_get_device_properties(ordinal, device));
    return new DeviceProperties(
        ordinal, device.name().getString(), device.major(), device.minor(), device.memory_bytes());
  }

  /** Returns this object, or throws if CUDA 13 does not support the device. */
  DeviceProperties requireSupported() {
    if (10 * majorVersion + minorVersion < 75) {
      throw new BadInputException(
          "cuda:"
              + ordinal
              + " ("
              + this
              + ") is unsupported: compute capability must be at least 7.5");
    }
    return this;
  }

  @Override
  public String toString() {
    return "%s, compute capability %s.%s, %s"
        .formatted(
            modelName, majorVersion, minorVersion, DeviceAllocator.formatMebibytes(memoryBytes));
  }
}
