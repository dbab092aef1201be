package adastep.cuda;

import adastep.Lifetime;
import adastep.backend.Buffer;
import adastep.spi.AsyncReadback;
import java.nio.FloatBuffer;
import java.util.Objects;

/**
 * Copies the buffer to a snapshot on the device, then copies the snapshot to the host on a second
 * stream. The main stream waits only for the first copy.
 */
final class CudaReadback implements AsyncReadback {
  /** The chunk size of a read. A ByteBuffer view of native memory must be smaller than 2 GiB. */
  private static final int MAX_VIEW_FLOAT_COUNT = 1 << 20;

  private final CudaStream stream;
  private final CudaStream copyStream;
  private final Buffer source;
  private final long snapshotAddress;
  private final long hostAddress;
  private final Lifetime lifetime;
  private long copiedFloatCount;

  CudaReadback(CudaStream stream, Buffer source, ResourceStack cleanup) {
    this.stream = stream;
    this.source = source;
    snapshotAddress =
        stream.getAllocator().allocateDeviceMemory(source.size() * Float.BYTES, cleanup);
    copyStream = stream.openSibling(cleanup);
    hostAddress =
        copyStream.getAllocator().allocateHostMemory(source.size() * Float.BYTES, cleanup);
    lifetime = source.getLifetime().createChild("download", cleanup::close);
  }

  @Override
  public void startCopy(long floatCount) {
    Objects.checkFromIndexSize(0, floatCount, source.size());
    lifetime.beginUse();
    try {
      copiedFloatCount = 0;
      stream.startCopy(snapshotAddress, source.address(), floatCount);
      copyStream.waitForStream(stream);
      copyStream.startCopy(hostAddress, snapshotAddress, floatCount);
      copiedFloatCount = floatCount;
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public void readFloats(long offset, FloatBuffer target) {
    Objects.checkFromIndexSize(offset, target.remaining(), copiedFloatCount);
    lifetime.beginUse();
    try {
      copyStream.synchronizeStream();
      for (long chunkOffset = offset; target.hasRemaining(); chunkOffset += MAX_VIEW_FLOAT_COUNT) {
        int chunkFloatCount = Math.min(MAX_VIEW_FLOAT_COUNT, target.remaining());
        target.put(Pointers.viewFloats(hostAddress + chunkOffset * Float.BYTES, chunkFloatCount));
      }
    } finally {
      lifetime.endUse();
    }
  }
}
