package adastep.cuda;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;

/**
 * Pointers whose memory JavaCPP does not own. A caller's {@code PointerScope} cannot free them, and
 * creating one skips JavaCPP's physical memory limit, which a process with cuDNN loaded exceeds.
 */
final class Pointers {
  private Pointers() {}

  static ByteBuffer allocateBytes(int byteCount) {
    return ByteBuffer.allocateDirect(byteCount).order(ByteOrder.nativeOrder());
  }

  /**
   * Returns a pointer to the start of the direct buffer {@code bytes}, which it keeps reachable.
   */
  static Pointer ofBuffer(ByteBuffer bytes) {
    return new BytePointer(bytes.duplicate().clear());
  }

  /** Returns zeroed memory for {@code structCount} instances of {@code structClass}. */
  static Pointer allocateStructs(Class<? extends Pointer> structClass, int structCount) {
    return ofBuffer(allocateBytes(structCount * Loader.sizeof(structClass)));
  }

  static Pointer ofInt(int value) {
    return ofBuffer(allocateBytes(Integer.BYTES).putInt(value));
  }

  static Pointer ofFloat(float value) {
    return ofBuffer(allocateBytes(Float.BYTES).putFloat(value));
  }

  static Pointer ofLongs(long... values) {
    ByteBuffer bytes = allocateBytes(values.length * Long.BYTES);
    bytes.asLongBuffer().put(values);
    return ofBuffer(bytes);
  }

  static Pointer ofAddress(long address) {
    return new Address(address);
  }

  /** Returns a view of {@code floatCount} floats of host memory at {@code address}. */
  static FloatBuffer viewFloats(long address, int floatCount) {
    return new FloatPointer(ofAddress(address)).capacity(floatCount).asBuffer();
  }

  private static final class Address extends Pointer {
    Address(long value) {
      address = value;
    }
  }
}
