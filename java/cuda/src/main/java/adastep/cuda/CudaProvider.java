package adastep.cuda;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.cuda.jni.CudaLibrary;
import adastep.spi.BackendProvider;
import adastep.spi.NativeKernels;
import java.io.File;
import java.util.ArrayList;
import java.util.List;

/**
 * The provider of NVIDIA GPUs. It loads no native code if the driver or the kernels are missing.
 */
@SuppressWarnings("exports") // It is public only for ServiceLoader.
public final class CudaProvider implements BackendProvider {
  private static final String NO_DRIVER_MESSAGE =
      "no NVIDIA driver was found: a GPU needs Linux and driver 580 or later";
  private static final String NO_KERNELS_MESSAGE =
      "this build has no CUDA kernels: put nvcc 13.5 on the PATH or set CUDACXX to its path, "
          + "and run ./mvnw package -DskipTests";

  /** Creates the provider. {@link java.util.ServiceLoader} calls this constructor. */
  public CudaProvider() {}

  @Override
  public String getKind() {
    return "cuda";
  }

  @Override
  public Backend openBackend(int ordinal, int threadCount) {
    // Checked before other classes load, because --device auto calls this at every start.
    requireDriver();
    return CudaBackend.open(ordinal);
  }

  @Override
  public List<String> describeDevices() {
    List<String> lines = new ArrayList<>();
    if (!hasDriver()) {
      lines.add("cuda: " + NO_DRIVER_MESSAGE);
    }
    if (!hasKernels()) {
      lines.add("cuda: " + NO_KERNELS_MESSAGE);
    }
    if (!lines.isEmpty()) {
      lines.add("cuda: " + LibraryPath.ofHost().describeStatus());
      return lines;
    }
    try {
      requireKernels();
      for (int ordinal = 0; ordinal < DeviceProperties.countDevices(); ordinal++) {
        lines.add("cuda:" + ordinal + ": " + DeviceProperties.of(ordinal));
      }
      lines.add("cuda: networks run on " + NvidiaLibraries.HOST.loadLibraries());
    } catch (BadInputException | CudaException e) {
      lines.add("cuda: " + e.getMessage());
    }
    return lines;
  }

  /** Loads the kernel library, or throws a {@link BadInputException} with instructions. */
  static void requireKernels() {
    requireDriver();
    if (!hasKernels()) {
      throw new BadInputException(NO_KERNELS_MESSAGE);
    }
    try {
      NativeKernels.checkSourceHash(
          CudaLibrary.ADASTEP_SOURCE_HASH, CudaLibrary.adastep_get_source_hash());
      DeviceProperties.countDevices();
    } catch (LinkageError e) {
      throw new BadInputException("cannot load the CUDA kernel library: " + e.getMessage(), e);
    }
  }

  private static void requireDriver() {
    if (!hasDriver()) {
      throw new BadInputException(NO_DRIVER_MESSAGE);
    }
  }

  /** Checks for the driver's control device, its /proc entry, or the WSL GPU device. */
  private static boolean hasDriver() {
    return fileExists("/dev/nvidiactl")
        || fileExists("/proc/driver/nvidia")
        || fileExists("/dev/dxg");
  }

  private static boolean hasKernels() {
    // Uses the class loader, because on the module path the kernels are in a separate module.
    String resourcePath = "adastep/cuda/jni/linux-x86_64/libjniCudaLibrary.so";
    return CudaProvider.class.getClassLoader().getResource(resourcePath) != null;
  }

  private static boolean fileExists(String path) {
    return new File(path).exists();
  }
}
