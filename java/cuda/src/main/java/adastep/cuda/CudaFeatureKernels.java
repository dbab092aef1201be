package adastep.cuda;

import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.cuda.jni.CudaLibrary;
import adastep.spi.FeatureKernels;

/** Launches {@code resize.cu} and {@code outer_products.cu}. */
final class CudaFeatureKernels extends FeatureKernels {
  private final long queueHandle;

  CudaFeatureKernels(Backend backend, long queueHandle) {
    super(backend);
    this.queueHandle = queueHandle;
  }

  @Override
  protected void launchResize(
      ResizeSpec spec, Buffer taps, float[] affine, int imageCount, Buffer source, Buffer output) {
    int[] sizes = {
      spec.sourceHeight(), spec.sourceWidth(), spec.height(), spec.width(), spec.tapCount()
    };
    int roundToBytes = spec.roundsToBytes() ? 1 : 0;
    CudaStream.checkStatus(
        CudaLibrary.adastep_cuda_resize_images(
            queueHandle,
            source.address(),
            imageCount,
            sizes,
            taps.address(),
            roundToBytes,
            affine,
            output.address()));
  }

  @Override
  protected void launchOuterProducts(
      int rowCount, Buffer rows, Buffer origin, boolean accumulate, Buffer sums) {
    int width = (int) origin.size();
    CudaStream.checkStatus(
        CudaLibrary.adastep_cuda_add_outer_products(
            queueHandle,
            rows.address(),
            rowCount,
            width,
            origin.address(),
            accumulate ? 1 : 0,
            sums.address()));
  }
}
