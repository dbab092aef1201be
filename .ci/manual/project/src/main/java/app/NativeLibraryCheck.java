package app;

import adastep.api.Device;
import org.bytedeco.javacpp.Loader;

/** Fails unless both back ends' native libraries load from their jars. Needs no GPU. */
public final class NativeLibraryCheck {
  private NativeLibraryCheck() {}

  public static void main(String[] args) throws ClassNotFoundException {
    Device.open("cpu").close();
    Loader.load(Class.forName("adastep.cuda.jni.CudaLibrary"));
    String descriptions = String.join("\n", Device.describeDevices());
    if (!descriptions.contains("cuda") || descriptions.contains("no CUDA kernels")) {
      throw new AssertionError(descriptions);
    }
  }
}
