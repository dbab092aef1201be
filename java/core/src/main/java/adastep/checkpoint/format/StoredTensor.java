package adastep.checkpoint.format;

import adastep.BadInputException;
import adastep.graph.DataType;
import java.util.Arrays;
import java.util.Objects;
import java.util.regex.Pattern;

/** A tensor in a file, with validated bounds. */
final class StoredTensor implements StoredWeights {
  /** 1 GiB of floats. The largest tensor of a 550M-parameter U-Net has 19 million elements. */
  static final int MAX_ELEMENTS = 1 << 28;

  static final int MAX_RANK = 8;

  private static final int MAX_NAME_LENGTH = 256;
  private static final int CHUNK_ELEMENTS = 1 << 16;
  private static final int LANE_COUNT = 1024;
  private static final Pattern INTEGER_TENSOR_NAME =
      Pattern.compile(".*\\.(num_batches_tracked|position_ids|alpha)");

  final String name;
  final long[] shape;
  private final MappedFile file;
  private final StorageType type;
  private final long byteOffset;
  private final long[] strides;
  private final boolean isRowMajor;
  private final int size;

  /** The number of stored elements from the first to the last, including gaps. */
  private final int storedElementCount;

  /**
   * Describes a tensor that starts at byte {@code byteOffset}, with strides counted in elements.
   */
  StoredTensor(
      String name,
      MappedFile file,
      StorageType type,
      long byteOffset,
      long[] shape,
      long[] strides) {
    this.name = name;
    this.file = file;
    this.type = type;
    this.byteOffset = byteOffset;
    this.shape = shape;
    this.strides = strides;
    isRowMajor = Arrays.equals(strides, computeRowMajorStrides(shape));
    if (name.length() > MAX_NAME_LENGTH) {
      throw createException(
          "must have a name of at most " + MAX_NAME_LENGTH + " characters; got " + name.length());
    }
    if (type == StorageType.I64 && !INTEGER_TENSOR_NAME.matcher(name).matches()) {
      throw createException("is stored as int64, but weights must be float32, float16 or bfloat16");
    }
    if (shape.length > MAX_RANK || strides.length != shape.length) {
      throw createException(
          "must have at most %d dimensions and one stride per dimension; got %d and %d"
              .formatted(MAX_RANK, shape.length, strides.length));
    }
    double elementCount = 1;
    double lastIndex = 0;
    for (int i = 0; i < shape.length; i++) {
      if (shape[i] < 1 || strides[i] < 0) {
        throw createException(
            "must have size >= 1 and stride >= 0; got size=%d, stride=%d on axis %d"
                .formatted(shape[i], strides[i], i));
      }
      elementCount *= (double) shape[i];
      lastIndex += (shape[i] - 1.0) * (double) strides[i];
    }
    if (elementCount > MAX_ELEMENTS || lastIndex >= MAX_ELEMENTS) {
      throw createException(
          "declares shape "
              + Arrays.toString(shape)
              + ", which exceeds the limit of 2^28 elements");
    }
    size = (int) elementCount;
    storedElementCount = (int) lastIndex + 1;
    if (storedElementCount < size) {
      throw createException("has overlapping elements");
    }
    file.checkRange(byteOffset, getByteCount());
  }

  static long[] computeRowMajorStrides(long[] shape) {
    long[] strides = new long[shape.length];
    double stride = 1;
    for (int i = shape.length - 1; i >= 0; i--) {
      strides[i] = (long) stride;
      stride *= (double) shape[i];
    }
    return strides;
  }

  long getByteCount() {
    return (long) storedElementCount * type.elementBytes;
  }

  @Override
  public int getSize() {
    return size;
  }

  @Override
  public float getElement(int index) {
    float[] singleElement = new float[1];
    type.decodeElements(
        file.readRange(
            byteOffset + computeStorageIndex(index) * type.elementBytes, type.elementBytes),
        singleElement,
        0);
    return singleElement[0];
  }

  @Override
  public DataType getStoredType() {
    return switch (type) {
      case F16 -> DataType.FLOAT16;
      case BF16 -> DataType.BFLOAT16;
      case F32, I64 -> DataType.FLOAT32;
    };
  }

  @Override
  public boolean supportsRangeReads() {
    return isRowMajor;
  }

  @Override
  public void readRange(int startIndex, int count, float[] destination, int destinationOffset) {
    Objects.checkFromIndexSize(startIndex, count, size);
    if (isRowMajor) {
      decodeRange(startIndex, count, destination, destinationOffset);
    } else {
      // A strided tensor, such as a channels-last one.
      float[] storedElements = new float[storedElementCount];
      decodeRange(0, storedElementCount, storedElements, 0);
      for (int i = 0; i < count; i++) {
        destination[destinationOffset + i] =
            storedElements[(int) computeStorageIndex((long) startIndex + i)];
      }
    }
    requireFinite(destination, destinationOffset, destinationOffset + count);
  }

  private void decodeRange(int storageIndex, int count, float[] target, int targetOffset) {
    for (int i = 0; i < count; i += CHUNK_ELEMENTS) {
      int chunkOffset = targetOffset + i;
      file.readRange(
          byteOffset + ((long) storageIndex + i) * type.elementBytes,
          Math.min(CHUNK_ELEMENTS, count - i) * type.elementBytes,
          view -> type.decodeElements(view, target, chunkOffset));
    }
  }

  private void requireFinite(float[] values, int startIndex, int endIndex) {
    // The JIT vectorizes this accumulation in lanes, but not a reduction to one value.
    int[] laneBits = new int[Math.min(LANE_COUNT, endIndex - startIndex)];
    for (int i = startIndex; i < endIndex; i += LANE_COUNT) {
      accumulateCarries(values, i, Math.min(LANE_COUNT, endIndex - i), laneBits);
    }
    int carryBits = 0;
    for (int bits : laneBits) {
      carryBits |= bits;
    }
    for (int i = startIndex; carryBits < 0 && i < endIndex; i++) {
      if (!Float.isFinite(values[i])) {
        throw createException(
            "contains " + values[i] + ": the training diverged, or the file is corrupt");
      }
    }
  }

  /** Sets the sign bit of each lane whose value has an exponent of all ones. */
  private static void accumulateCarries(float[] values, int offset, int count, int[] laneBits) {
    for (int i = 0; i < count; i++) {
      laneBits[i] |= (Float.floatToRawIntBits(values[offset + i]) & 0x7f800000) + 0x00800000;
    }
  }

  BadInputException createException(String reason) {
    return file.createException("tensor " + Config.quoteString(name) + " " + reason);
  }

  private long computeStorageIndex(long index) {
    long storageIndex = 0;
    for (int i = shape.length - 1; i >= 0; i--) {
      storageIndex += index % shape[i] * strides[i];
      index /= shape[i];
    }
    return storageIndex;
  }
}
