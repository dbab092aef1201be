package adastep.cuda;

import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_tensor;
import java.nio.FloatBuffer;

/** Compares float16 tensors on the device, for the autotuners. */
final class TensorComparator {
  /** The maxima of {@code |actual - expected|} and {@code |expected|}. NaN propagates. */
  record Comparison(double maxDifference, double maxMagnitude) {
    double getRelativeError() {
      return maxDifference / maxMagnitude;
    }
  }

  private final CudaStream stream;
  private final long maximaAddress;

  TensorComparator(CudaStream stream, ResourceStack cleanup) {
    this.stream = stream;
    maximaAddress = stream.getAllocator().allocateDeviceMemory(2 * Float.BYTES, cleanup);
  }

  Comparison compareTensors(adastep_cuda_tensor actual, adastep_cuda_tensor expected) {
    stream.fillBytes(maximaAddress, 0, 2 * Float.BYTES);
    CudaStream.checkStatus(
        CudaLibrary.adastep_cuda_compare_tensors(
            stream.getQueueHandle(), actual, expected, maximaAddress));
    float[] maxima = new float[2];
    stream.downloadFloats(maximaAddress, FloatBuffer.wrap(maxima));
    return new Comparison(maxima[0], maxima[1]);
  }
}
