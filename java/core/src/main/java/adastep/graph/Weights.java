package adastep.graph;

import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;

/**
 * Constant values in row-major order. They are loaded lazily, so the heap contains one tensor at a
 * time.
 */
public interface Weights {
  int getSize();

  /** Returns a new array of {@link #getSize} values. */
  float[] readValues();

  /**
   * Copies {@code count} values, starting at {@code startIndex}, to {@code destination}. Several
   * threads may call it at once.
   */
  default void readRange(int startIndex, int count, float[] destination, int destinationOffset) {
    System.arraycopy(readValues(), startIndex, destination, destinationOffset, count);
  }

  /** Returns whether {@link #readRange} reads only its range. Otherwise it computes all values. */
  default boolean supportsRangeReads() {
    return false;
  }

  /** Returns the type in which the values are stored, which represents each of them exactly. */
  default DataType getStoredType() {
    return DataType.FLOAT32;
  }

  static Weights of(float... values) {
    return createLazy(values.length, values::clone);
  }

  static Weights createFilled(int size, float value) {
    return createLazy(
        size,
        () -> {
          float[] values = new float[size];
          Arrays.fill(values, value);
          return values;
        });
  }

  static Weights concatenateWeights(List<Weights> parts) {
    return new ConcatenatedWeights(parts);
  }

  /** Returns weights that call {@code supplier} on each read. */
  static Weights createLazy(int size, Supplier<float[]> supplier) {
    return new Weights() {
      @Override
      public int getSize() {
        return size;
      }

      @Override
      public float[] readValues() {
        float[] values = supplier.get();
        if (values.length != size) {
          throw new IllegalStateException("expected " + size + " weights; got " + values.length);
        }
        return values;
      }
    };
  }
}
