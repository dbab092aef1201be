package adastep.cuda;

import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.cuda.jni.CudaLibrary;
import adastep.spi.NativeKernels;
import java.nio.ByteBuffer;

/** Launches the sampling kernels. A launch retains its buffers, which keeps the stream open. */
final class CudaKernels extends NativeKernels {
  private final long queueHandle;
  private final long originAddress;

  /** If {@code originAddress} is not 0, the step kernel reads its seed and first index from it. */
  CudaKernels(Backend backend, long queueHandle, long originAddress) {
    super(backend);
    this.queueHandle = queueHandle;
    this.originAddress = originAddress;
  }

  @Override
  protected void launchCopy(Buffer source, Buffer target) {
    long byteCount = source.size() * Float.BYTES;
    CudaStream.checkStatus(
        CudaLibrary.adastep_cuda_start_copy(
            queueHandle, target.address(), source.address(), byteCount));
  }

  @Override
  protected void callNormal(ByteBuffer arguments) {
    CudaStream.checkStatus(CudaLibrary.adastep_cuda_normal(queueHandle, arguments));
  }

  @Override
  protected void callStep(ByteBuffer arguments) {
    CudaStream.checkStatus(CudaLibrary.adastep_cuda_step(queueHandle, arguments, originAddress));
  }

  @Override
  protected void callDaeLoss(ByteBuffer arguments) {
    CudaStream.checkStatus(CudaLibrary.adastep_cuda_dae_loss(queueHandle, arguments));
  }

  @Override
  protected void callPath(ByteBuffer arguments) {
    CudaStream.checkStatus(CudaLibrary.adastep_cuda_path(queueHandle, arguments));
  }
}
