package adastep.io;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteOrder;
import java.util.List;
import java.util.stream.Collectors;

/** Describes the row-major array that follows the header in a stream. */
public record ArrayHeader(ElementType type, ByteOrder order, List<Long> dimensions) {
  /** Larger than any data set, and small enough that byte counts do not overflow. */
  public static final long MAX_ELEMENTS = 1L << 48;

  /** NumPy's limit. */
  public static final int MAX_AXES = 64;

  public ArrayHeader {
    dimensions = List.copyOf(dimensions);
  }

  /**
   * Creates a header from untrusted values, and checks {@link #MAX_AXES} and {@link #MAX_ELEMENTS}.
   */
  static ArrayHeader createValidated(ElementType type, ByteOrder order, List<Long> dimensions)
      throws IOException {
    if (dimensions.size() > MAX_AXES) {
      throw new IOException(
          "the array must have at most " + MAX_AXES + " axes; got " + dimensions.size());
    }
    ArrayHeader header = new ArrayHeader(type, order, dimensions);
    double elementCount = 1;
    for (long dimension : dimensions) {
      elementCount *= (double) Math.max(1, dimension);
    }
    if (elementCount > (double) MAX_ELEMENTS) {
      throw new IOException("shape " + header + " exceeds the limit of 2^48 elements");
    }
    return header;
  }

  public long getElementCount() {
    return dimensions.stream().reduce(1L, (a, b) -> a * b);
  }

  public long getByteCount() {
    return getElementCount() * type.getByteCount();
  }

  /** Fills {@code values} with the next elements of {@code in}. */
  public void readElements(InputStream in, float[] values) throws IOException {
    byte[] bytes = new byte[values.length * type.getByteCount()];
    if (in.readNBytes(bytes, 0, bytes.length) < bytes.length) {
      throw new EOFException();
    }
    type.decodeElements(bytes, order, values);
  }

  /**
   * Calls {@link #readElements}, and throws if an element of {@code values} is not finite. The
   * message names {@code sampleIndex}.
   */
  public void readFiniteElements(InputStream in, float[] values, long sampleIndex)
      throws IOException {
    readElements(in, values);
    for (int i = 0; type.isFloat() && i < values.length; i++) {
      if (!Float.isFinite(values[i])) {
        throw new IOException("sample " + sampleIndex + " contains " + values[i]);
      }
    }
  }

  @Override
  public String toString() {
    return dimensions.stream().map(String::valueOf).collect(Collectors.joining(", ", "(", ")"));
  }
}
