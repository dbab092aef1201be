package adastep.checkpoint.format;

import java.nio.ByteBuffer;
import java.nio.ShortBuffer;

/** The element type of stored weights, named as in safetensors. */
enum StorageType {
  F32(4),
  F16(2),
  BF16(2),
  /** Only for tensors that are not weights, such as a batch norm's counter or a LoRA's alpha. */
  I64(8);

  /** Reused, because garbage of the size of a checkpoint would grow the heap by as much. */
  private static final ThreadLocal<short[]> HALF_BLOCKS =
      ThreadLocal.withInitial(() -> new short[8192]);

  final int elementBytes;

  StorageType(int elementBytes) {
    this.elementBytes = elementBytes;
  }

  /**
   * Converts all of {@code source} to float32, and stores it in {@code target} at {@code
   * targetOffset}.
   */
  void decodeElements(ByteBuffer source, float[] target, int targetOffset) {
    int elementCount = source.remaining() / elementBytes;
    switch (this) {
      case F32 -> source.asFloatBuffer().get(target, targetOffset, elementCount);
      case F16, BF16 -> decodeHalves(source.asShortBuffer(), target, targetOffset);
      case I64 -> {
        for (int i = 0; i < elementCount; i++) {
          target[targetOffset + i] = (float) source.getLong();
        }
      }
    }
  }

  private void decodeHalves(ShortBuffer source, float[] target, int targetOffset) {
    short[] halfBits = HALF_BLOCKS.get();
    while (source.hasRemaining()) {
      int offset = targetOffset + source.position();
      int count = Math.min(halfBits.length, source.remaining());
      source.get(halfBits, 0, count);
      if (this == F16) {
        convertFloat16(halfBits, count, target, offset);
      } else {
        convertBfloat16(halfBits, count, target, offset);
      }
    }
  }

  private static void convertFloat16(short[] halfBits, int count, float[] target, int offset) {
    for (int i = 0; i < count; i++) {
      target[offset + i] = Float.float16ToFloat(halfBits[i]);
    }
  }

  private static void convertBfloat16(short[] halfBits, int count, float[] target, int offset) {
    for (int i = 0; i < count; i++) {
      target[offset + i] = Float.intBitsToFloat(halfBits[i] << 16);
    }
  }
}
