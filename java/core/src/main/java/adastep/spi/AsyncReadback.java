package adastep.spi;

import adastep.backend.Buffer;
import java.nio.FloatBuffer;

/**
 * Copies one buffer to the host asynchronously, so that later launches may overwrite the buffer. It
 * is not thread-safe, and is closed with the buffer.
 */
public interface AsyncReadback {
  /** A buffer of a device that runs concurrently with the host. */
  interface Source {
    /** Allocates the memory for reading this buffer asynchronously. */
    AsyncReadback createReadback();
  }

  /** Enqueues a copy of the first {@code floatCount} floats after all previous launches. */
  void startCopy(long floatCount);

  /** Waits for the copy, but not for later launches, and reads it as {@link Buffer#read} does. */
  void readFloats(long offset, FloatBuffer target);
}
