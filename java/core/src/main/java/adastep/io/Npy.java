package adastep.io;

import static java.nio.ByteOrder.BIG_ENDIAN;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.BufferedInputStream;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** NumPy's array format, versions 1 to 3. A header is matched as text, and never evaluated. */
public final class Npy {
  /** NumPy's default {@code max_header_size}. */
  public static final int MAX_HEADER_BYTES = 10_000;

  private static final byte[] MAGIC = "\u0093NUMPY".getBytes(ISO_8859_1);
  private static final int ALIGNMENT = 64;
  private static final int CHUNK_FLOATS = 1 << 14;
  private static final long MAX_TRANSPOSED_BYTES =
      Math.min(1 << 30, Runtime.getRuntime().maxMemory() / 4);

  /** Thrown if a valid file contains strings, records or Python objects. */
  public static final class NonNumericTypeException extends IOException {
    NonNumericTypeException(String descr) {
      super("dtype must be numeric; got '" + descr + "'");
    }
  }

  private Npy() {}

  /** Returns whether {@code prefix} is the start of a .npy file. */
  public static boolean hasMagicPrefix(byte[] prefix) {
    return Arrays.equals(MAGIC, Arrays.copyOf(prefix, MAGIC.length));
  }

  /** Reads the header of a C-order array, and leaves {@code stream} at the first element. */
  public static ArrayHeader readHeader(InputStream stream) throws IOException {
    String text = readHeaderText(new DataInputStream(stream));
    ArrayHeader header = parseHeader(text);
    if (isColumnMajor(text, header)) {
      throw new IOException(
          "the array is in Fortran order; convert it with numpy.ascontiguousarray");
    }
    return header;
  }

  /**
   * Reads the header of an array in C or Fortran order, for callers that need only its type and
   * shape.
   */
  public static ArrayHeader readShape(InputStream stream) throws IOException {
    return parseHeader(readHeaderText(new DataInputStream(stream)));
  }

  /**
   * Returns a stream of the same array in C order, if {@code in} is a .npy file in Fortran order.
   * Such an array is transposed in memory. Any other stream is returned with nothing consumed.
   */
  public static BufferedInputStream toRowMajor(BufferedInputStream in) throws IOException {
    try {
      byte[] transposedBytes = transposeIfColumnMajor(in);
      if (transposedBytes == null) {
        return in;
      }
      in.close();
      return new BufferedInputStream(new ByteArrayInputStream(transposedBytes));
    } catch (IOException e) {
      in.close();
      throw e;
    }
  }

  /**
   * Returns the bytes of the file converted to C order, or null unless {@code in} is a .npy file in
   * Fortran order.
   */
  public static byte @Nullable [] transposeIfColumnMajor(BufferedInputStream in)
      throws IOException {
    if (!hasMagicPrefix(Compression.peekBytes(in, MAGIC.length))) {
      return null;
    }
    in.mark(MAX_HEADER_BYTES + ALIGNMENT);
    String text = readHeaderText(new DataInputStream(in));
    ArrayHeader header = parseHeader(text);
    if (!isColumnMajor(text, header)) {
      in.reset();
      return null;
    }
    if (header.getByteCount() > MAX_TRANSPOSED_BYTES) {
      throw new IOException(
          "the array's %s bytes in Fortran order exceed the limit of %s at this -Xmx; convert it with numpy.ascontiguousarray"
              .formatted(header.getByteCount(), MAX_TRANSPOSED_BYTES));
    }
    byte[] source = in.readNBytes((int) header.getByteCount());
    if (source.length < header.getByteCount()) {
      throw new EOFException();
    }
    in.read(); // Reaching the end verifies a zip entry's checksum.
    String shape =
        header.dimensions().stream().map(String::valueOf).collect(Collectors.joining(","));
    ByteArrayOutputStream headerBytes = new ByteArrayOutputStream();
    writeHeader(headerBytes, HeaderField.DESCR.extractValue(text), shape);
    byte[] fileBytes = Arrays.copyOf(headerBytes.toByteArray(), headerBytes.size() + source.length);
    transposeElements(header, source, fileBytes, headerBytes.size());
    return fileBytes;
  }

  private static void transposeElements(
      ArrayHeader header, byte[] source, byte[] target, int targetOffset) {
    int[] sizes = header.dimensions().stream().mapToInt(Long::intValue).toArray();
    int elementBytes = header.type().getByteCount();
    for (int index = 0; index < source.length / elementBytes; index++) {
      int remainingIndex = index;
      int targetIndex = 0;
      for (int size : sizes) {
        targetIndex = targetIndex * size + remainingIndex % size;
        remainingIndex /= size;
      }
      System.arraycopy(
          source,
          index * elementBytes,
          target,
          targetOffset + targetIndex * elementBytes,
          elementBytes);
    }
  }

  private static boolean isColumnMajor(String text, ArrayHeader header) throws IOException {
    return HeaderField.FORTRAN_ORDER.extractValue(text).equals("True")
        && header.dimensions().stream().filter(size -> size > 1).count() > 1;
  }

  private static ArrayHeader parseHeader(String text) throws IOException {
    String descr = HeaderField.DESCR.extractValue(text);
    String code = descr.replaceFirst("^[<>|=]", "");
    ElementType type =
        Arrays.stream(ElementType.values())
            .filter(candidate -> candidate.dtypeCode.equals(code))
            .findFirst()
            .orElseThrow(() -> new NonNumericTypeException(descr));
    List<Long> dimensions = new ArrayList<>();
    for (String size : HeaderField.SHAPE.extractValue(text).split(",", -1)) {
      // Python 2 writes long integers with the suffix L.
      if (size.strip().matches("\\d{1,18}L?")) {
        dimensions.add(Long.parseLong(size.strip().replace("L", "")));
      } else if (!size.isBlank()) {
        throw new IOException(
            "an axis size must be a non-negative integer; got '" + size.strip() + "'");
      }
    }
    return ArrayHeader.createValidated(
        type, descr.startsWith(">") ? BIG_ENDIAN : LITTLE_ENDIAN, dimensions);
  }

  /** Writes the header for {@code itemCount} float32 items of shape {@code itemShape}. */
  public static void writeHeader(OutputStream out, long itemCount, List<Integer> itemShape)
      throws IOException {
    writeHeader(out, ElementType.FLOAT32, itemCount, itemShape);
  }

  /**
   * Writes the header for an array of {@code type}. The elements must follow in little-endian
   * order.
   */
  public static void writeHeader(
      OutputStream out, ElementType type, long itemCount, List<Integer> itemShape)
      throws IOException {
    String itemDimensions =
        itemShape.stream().map(size -> " " + size).collect(Collectors.joining(","));
    writeHeader(out, "<" + type.dtypeCode, itemCount + "," + itemDimensions);
  }

  private static void writeHeader(OutputStream out, String descr, String shape) throws IOException {
    String text =
        "{'descr': '%s', 'fortran_order': False, 'shape': (%s), }".formatted(descr, shape);
    int prefixBytes = MAGIC.length + 4;
    text += " ".repeat(Math.floorMod(-(prefixBytes + text.length() + 1), ALIGNMENT)) + "\n";
    out.write(MAGIC);
    out.write(new byte[] {1, 0, (byte) text.length(), (byte) (text.length() >> 8)});
    out.write(text.getBytes(ISO_8859_1));
  }

  /** Writes {@code floatCount} floats from the position of {@code values}, without advancing it. */
  public static void writeFloats(OutputStream out, FloatBuffer values, int floatCount)
      throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(Float.BYTES * Math.min(floatCount, CHUNK_FLOATS));
    FloatBuffer floats = bytes.order(LITTLE_ENDIAN).asFloatBuffer();
    for (int offset = 0; offset < floatCount; offset += CHUNK_FLOATS) {
      int chunkLength = Math.min(CHUNK_FLOATS, floatCount - offset);
      floats.put(0, values, values.position() + offset, chunkLength);
      out.write(bytes.array(), 0, Float.BYTES * chunkLength);
    }
  }

  private static String readHeaderText(DataInputStream in) throws IOException {
    if (!hasMagicPrefix(in.readNBytes(MAGIC.length))) {
      throw new IOException("not a .npy file");
    }
    int version = in.readUnsignedShort() >> 8;
    if (version < 1 || version > 3) {
      throw new IOException("the .npy version must be 1 to 3; got " + version);
    }
    long headerLength =
        version == 1
            ? Character.reverseBytes(in.readChar())
            : Integer.toUnsignedLong(Integer.reverseBytes(in.readInt()));
    if (headerLength > MAX_HEADER_BYTES) {
      throw new IOException(
          "the header length of "
              + headerLength
              + " bytes exceeds the limit of "
              + MAX_HEADER_BYTES);
    }
    byte[] textBytes = new byte[(int) headerLength];
    in.readFully(textBytes);
    return new String(textBytes, ISO_8859_1);
  }

  private enum HeaderField {
    DESCR("(?:['\"]([^'\"]*)['\"]|\\[)"),
    SHAPE("\\(([^)]*)\\)"),
    FORTRAN_ORDER("(True|False)");

    private final String key = name().toLowerCase(Locale.ROOT);
    private final Pattern pattern;

    HeaderField(String valuePattern) {
      pattern = Pattern.compile("['\"]" + key + "['\"]\\s*:\\s*" + valuePattern);
    }

    String extractValue(String header) throws IOException {
      Matcher matcher = pattern.matcher(header);
      if (!matcher.find()) {
        throw new IOException("the header has no valid '" + key + "'");
      }
      // A list instead of a type string describes a structured dtype.
      return matcher.group(1) == null ? "records" : matcher.group(1);
    }
  }
}
