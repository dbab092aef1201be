package adastep.backend;

import adastep.BadInputException;
import adastep.Lifetime;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;

/**
 * An array of float32 values in device memory. Every access is bounds-checked, and an access to a
 * closed buffer throws {@link IllegalStateException}.
 */
public abstract class Buffer implements AutoCloseable {
  private final Backend backend;
  private final Lifetime lifetime;
  private final long size;

  /**
   * Creates a buffer.
   *
   * @param backend the device that owns the memory
   * @param lifetime frees the memory when it is closed
   * @param size the number of floats
   */
  protected Buffer(Backend backend, Lifetime lifetime, long size) {
    this.backend = backend;
    this.lifetime = lifetime;
    this.size = size;
  }

  /** {@return the number of floats} */
  public final long size() {
    return size;
  }

  /** {@return the device that owns the memory} */
  public final Backend getBackend() {
    return backend;
  }

  /** {@return the lifetime of the memory, which slices share} */
  public final Lifetime getLifetime() {
    return lifetime;
  }

  /** {@return the device address of the first float} It is valid until the buffer is closed. */
  public abstract long address();

  /**
   * {@return a view of a range} The view shares this buffer's lifetime: closing either closes both.
   *
   * @param offset the index of the first float
   * @param length the number of floats
   */
  public final Buffer slice(long offset, long length) {
    checkRange(offset, length);
    return createView(offset, length);
  }

  /**
   * Copies the remaining floats of {@code source} to this buffer, and advances its position.
   *
   * @param offset the index of the first float to write
   * @param source an array-backed buffer, or a direct buffer in native byte order
   */
  public final void write(long offset, FloatBuffer source) {
    checkRange(offset, source.remaining());
    checkAccessible(source);
    lifetime.beginUse();
    try {
      copyFromHost(offset, source);
    } finally {
      lifetime.endUse();
    }
    source.position(source.limit());
  }

  /**
   * Copies an array to the start of this buffer.
   *
   * @param source at most {@link #size} floats
   */
  public final void write(float[] source) {
    write(0, FloatBuffer.wrap(source));
  }

  /**
   * Fills the remaining floats of {@code target} from this buffer, and advances its position.
   *
   * @param offset the index of the first float to read
   * @param target an array-backed buffer, or a direct buffer in native byte order
   */
  public final void read(long offset, FloatBuffer target) {
    checkRange(offset, target.remaining());
    checkWritable(target);
    lifetime.beginUse();
    try {
      copyToHost(offset, target);
    } finally {
      lifetime.endUse();
    }
    target.position(target.limit());
  }

  /** {@return a copy of the contents} */
  public final float[] toArray() {
    float[] values = new float[Math.toIntExact(size)];
    read(0, FloatBuffer.wrap(values));
    return values;
  }

  /**
   * Checks that {@link #read} accepts {@code target}.
   *
   * @param target the host buffer
   * @throws BadInputException if it is read-only, has the wrong byte order or is inaccessible
   */
  public static void checkWritable(FloatBuffer target) {
    if (target.isReadOnly()) {
      throw new BadInputException("target must be writable; got a read-only FloatBuffer");
    }
    checkAccessible(target);
  }

  @Override
  public final void close() {
    lifetime.close();
  }

  /**
   * Implements {@link #slice} for a validated range.
   *
   * @param offset the index of the first float
   * @param length the number of floats
   * @return a buffer that shares this buffer's memory and lifetime
   */
  protected abstract Buffer createView(long offset, long length);

  /**
   * Copies the remaining floats of {@code source} to the device, without changing its position.
   *
   * @param offset the validated index of the first float to write
   * @param source a direct or array-backed buffer
   */
  protected abstract void copyFromHost(long offset, FloatBuffer source);

  /**
   * Fills the remaining floats of {@code target} from the device, without changing its position.
   *
   * @param offset the validated index of the first float to read
   * @param target a direct or array-backed buffer
   */
  protected abstract void copyToHost(long offset, FloatBuffer target);

  private static void checkAccessible(FloatBuffer hostBuffer) {
    if (hostBuffer.isDirect()
        ? !hostBuffer.order().equals(ByteOrder.nativeOrder())
        : !hostBuffer.hasArray()) {
      throw new BadInputException(
          "a FloatBuffer must wrap a float[], or be direct and in ByteOrder.nativeOrder()");
    }
    try {
      if (hostBuffer.hasRemaining()) {
        hostBuffer.get(hostBuffer.position());
      }
    } catch (IllegalStateException | WrongThreadException e) {
      throw new BadInputException(
          "the FloatBuffer's Arena is closed, or is confined to another thread", e);
    }
  }

  private void checkRange(long offset, long length) {
    if (offset < 0 || length < 0 || length > size - offset) {
      throw new BadInputException(
          "the range must be within the buffer; got offset=%s, length=%s, size=%s"
              .formatted(offset, length, size));
    }
  }
}
