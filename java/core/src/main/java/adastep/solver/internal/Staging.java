package adastep.solver.internal;

import adastep.data.ImageSink;
import adastep.solver.StartingNoise;
import adastep.spi.AsyncReadback;
import java.nio.FloatBuffer;
import org.jspecify.annotations.Nullable;

/**
 * Uploads the caller's noise, and reads completed batches back to {@code sink}. Both transfers are
 * chunked, so that heap usage is independent of the batch size.
 */
public final class Staging {
  private static final int FLOATS_PER_CHUNK = 1 << 21;

  private final BatchRunner runner;
  private final @Nullable AsyncReadback readback;
  private final ImageSink sink;
  private final int elementCount;
  private final int samplesPerChunk;
  private final FloatBuffer hostBuffer;

  private long pendingFirstIndex;
  private int pendingSampleCount;

  /**
   * Creates a host buffer for batches of up to {@code maxBatchSize} samples of {@code elementCount}
   * floats.
   */
  public Staging(
      BatchRunner runner,
      @Nullable AsyncReadback readback,
      int elementCount,
      int maxBatchSize,
      ImageSink sink) {
    this.runner = runner;
    this.readback = readback;
    this.sink = sink;
    this.elementCount = elementCount;
    samplesPerChunk = Math.min(maxBatchSize, Math.max(1, FLOATS_PER_CHUNK / elementCount));
    hostBuffer = FloatBuffer.allocate(samplesPerChunk * elementCount);
  }

  public void uploadNoise(StartingNoise noise) {
    for (int offset = 0; offset < runner.getSampleCount(); offset += samplesPerChunk) {
      int sampleCount = Math.min(samplesPerChunk, runner.getSampleCount() - offset);
      noise.readNoise(
          runner.getFirstIndex() + offset,
          sampleCount,
          hostBuffer.clear().limit(sampleCount * elementCount));
      runner.getX().write((long) offset * elementCount, hostBuffer.rewind());
    }
  }

  /**
   * Queues the current batch for the sink. With an asynchronous readback, it is delivered by the
   * next {@code enqueueBatch} or {@link #flushPendingBatch}.
   */
  public void enqueueBatch() {
    flushPendingBatch();
    pendingFirstIndex = runner.getFirstIndex();
    pendingSampleCount = runner.getSampleCount();
    if (readback == null) {
      flushPendingBatch();
    } else {
      readback.startCopy((long) pendingSampleCount * elementCount);
    }
  }

  public void flushPendingBatch() {
    for (int offset = 0; offset < pendingSampleCount; offset += samplesPerChunk) {
      int sampleCount = Math.min(samplesPerChunk, pendingSampleCount - offset);
      hostBuffer.clear().limit(sampleCount * elementCount);
      if (readback == null) {
        runner.getX().read((long) offset * elementCount, hostBuffer);
      } else {
        readback.readFloats((long) offset * elementCount, hostBuffer);
      }
      sink.accept(pendingFirstIndex + offset, sampleCount, hostBuffer.rewind());
    }
    pendingSampleCount = 0;
  }
}
