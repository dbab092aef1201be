package adastep.cuda;

import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.spi.AsyncReadback;
import java.nio.FloatBuffer;

/** A float32 buffer in device memory. */
final class CudaBuffer extends Buffer implements AsyncReadback.Source {
  private final CudaStream stream;
  private final long address;

  CudaBuffer(Backend backend, CudaStream stream, Lifetime lifetime, long address, long size) {
    super(backend, lifetime, size);
    this.stream = stream;
    this.address = address;
  }

  @Override
  public long address() {
    return address;
  }

  @Override
  public AsyncReadback createReadback() {
    getLifetime().beginUse();
    try {
      return ResourceStack.buildOrRelease(cleanup -> new CudaReadback(stream, this, cleanup));
    } finally {
      getLifetime().endUse();
    }
  }

  @Override
  protected Buffer createView(long offset, long length) {
    return new CudaBuffer(
        getBackend(), stream, getLifetime(), address + offset * Float.BYTES, length);
  }

  @Override
  protected void copyFromHost(long offset, FloatBuffer source) {
    stream.uploadFloats(source, address + offset * Float.BYTES);
  }

  @Override
  protected void copyToHost(long offset, FloatBuffer target) {
    stream.downloadFloats(address + offset * Float.BYTES, target);
  }
}
