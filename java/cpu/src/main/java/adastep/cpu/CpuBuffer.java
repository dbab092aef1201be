package adastep.cpu;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.cpu.jni.CpuLibrary;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;

/** A float32 buffer in native memory. */
final class CpuBuffer extends Buffer {
  private static final long MAX_FLOAT_COUNT = Long.MAX_VALUE / Float.BYTES;
  private static final int STAGING_FLOAT_COUNT = 8192;

  /**
   * Direct buffers are copied through this staging buffer. Another thread could close a caller's
   * {@code Arena} during a native copy, and only the JDK's accessors detect that.
   */
  private static final ThreadLocal<FloatBuffer> STAGING_BUFFER =
      ThreadLocal.withInitial(() ->
          ByteBuffer.allocateDirect(STAGING_FLOAT_COUNT * Float.BYTES)
              .order(ByteOrder.nativeOrder())
              .asFloatBuffer());

  private final long address;

  private CpuBuffer(Backend backend, Lifetime lifetime, long address, long size) {
    super(backend, lifetime, size);
    this.address = address;
  }

  static Buffer allocate(Backend backend, long size) {
    checkSize(size);
    NativeMemory memory = new NativeMemory(backend.memory());
    long address = memory.allocateFloats(size);
    return new CpuBuffer(
        backend, backend.getLifetime().createChild("buffer", memory::close), address, size);
  }

  static Buffer wrap(Backend backend, long address, long size) {
    checkSize(size);
    if (address == 0 || address % Float.BYTES != 0) {
      throw new BadInputException(
          "address must be a nonzero multiple of 4; got 0x" + Long.toHexString(address));
    }
    return new CpuBuffer(
        backend, backend.getLifetime().createChild("buffer", () -> {}), address, size);
  }

  @Override
  public long address() {
    return address;
  }

  @Override
  protected Buffer createView(long offset, long length) {
    return new CpuBuffer(getBackend(), getLifetime(), getElementAddress(offset), length);
  }

  @Override
  protected void copyFromHost(long offset, FloatBuffer source) {
    if (!source.isDirect()) {
      CpuLibrary.adastep_cpu_write(getElementAddress(offset), source, source.remaining());
      return;
    }
    FloatBuffer stagingBuffer = STAGING_BUFFER.get();
    for (long copiedCount = 0;
        copiedCount < source.remaining();
        copiedCount += STAGING_FLOAT_COUNT) {
      int chunkFloatCount = (int) Math.min(STAGING_FLOAT_COUNT, source.remaining() - copiedCount);
      stagingBuffer.put(0, source, source.position() + (int) copiedCount, chunkFloatCount);
      CpuLibrary.adastep_cpu_write(
          getElementAddress(offset + copiedCount), stagingBuffer, chunkFloatCount);
    }
  }

  @Override
  protected void copyToHost(long offset, FloatBuffer target) {
    if (!target.isDirect()) {
      CpuLibrary.adastep_cpu_read(getElementAddress(offset), target, target.remaining());
      return;
    }
    FloatBuffer stagingBuffer = STAGING_BUFFER.get();
    for (long copiedCount = 0;
        copiedCount < target.remaining();
        copiedCount += STAGING_FLOAT_COUNT) {
      int chunkFloatCount = (int) Math.min(STAGING_FLOAT_COUNT, target.remaining() - copiedCount);
      CpuLibrary.adastep_cpu_read(
          getElementAddress(offset + copiedCount), stagingBuffer, chunkFloatCount);
      target.put(target.position() + (int) copiedCount, stagingBuffer, 0, chunkFloatCount);
    }
  }

  private long getElementAddress(long offset) {
    return address + offset * Float.BYTES;
  }

  private static void checkSize(long size) {
    if (size < 0 || size > MAX_FLOAT_COUNT) {
      throw new BadInputException(
          "size must be in [0, " + MAX_FLOAT_COUNT + "] floats; got " + size);
    }
  }
}
