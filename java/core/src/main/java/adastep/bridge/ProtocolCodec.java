package adastep.bridge;

import adastep.BadInputException;
import adastep.model.Shape;
import com.google.gson.Gson;
import com.google.gson.JsonParseException;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Objects;
import java.util.stream.Collectors;
import org.apache.commons.io.IOUtils;

/**
 * Encodes and decodes the pipe protocol of {@code docs/formats.md}. Each message from the model is
 * enclosed in delimiters, which separate it from other text on standard output.
 */
final class ProtocolCodec {
  /** The first byte, 0xff, is invalid in UTF-8 and occurs only once in the delimiter. */
  static final byte[] DELIMITER = "\u00ffadastep\n".getBytes(StandardCharsets.ISO_8859_1);

  /** A handshake with the largest table of levels takes about 2.5 MB. */
  private static final int MAX_LINE_BYTES = 8 << 20;

  private static final int MAX_FEATURE_COUNT = 1 << 16;

  /** A protocol violation. {@code message} is appended to "the model `COMMAND`". */
  static final class ProtocolException extends IOException {
    ProtocolException(String message) {
      super(message);
    }
  }

  private final DataInputStream in;
  private final OutputStream out;
  private final OutputStream textOutput;
  private final byte[] chunkBytes = new byte[1 << 16];
  private final FloatBuffer chunkFloats =
      ByteBuffer.wrap(chunkBytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();

  ProtocolCodec(InputStream in, OutputStream out, OutputStream textOutput) {
    this.in = new DataInputStream(in);
    this.out = out;
    this.textOutput = textOutput;
  }

  Handshake readHandshake() throws IOException {
    skipToDelimiter();
    String line = readLine();
    requireDelimiter();
    try {
      return Handshake.parse(line);
    } catch (BadInputException e) {
      throw new ProtocolException("sent an invalid handshake (" + e.getMessage() + ")");
    }
  }

  void callModel(
      Shape shape, double timestep, long firstIndex, int sampleCount, float[] x, float[] output)
      throws IOException {
    int elementCount = sampleCount * shape.elements();
    requireShape(
        sendRequest(String.valueOf(timestep), firstIndex, sampleCount, x, elementCount),
        sampleCount,
        shape,
        "returned shape (%.200s) for an input of shape (%s)");
    readArray(output, elementCount);
  }

  /** Returns the images of the {@code sampleCount} samples in {@code latents}. */
  float[] decodeLatents(int sampleCount, float[] latents, Shape imageShape) throws IOException {
    requireShape(
        sendRequest("decode", 0, sampleCount, latents, latents.length),
        sampleCount,
        imageShape,
        "returned images of shape (%.200s) instead of (%s)");
    float[] images = new float[Math.multiplyExact(sampleCount, imageShape.elements())];
    readArray(images, images.length);
    return images;
  }

  /** Returns the concatenated feature vectors of the first {@code sampleCount} samples. */
  float[] extractFeatures(Shape shape, long firstIndex, int sampleCount, float[] samples)
      throws IOException {
    String actualShape =
        sendRequest("features", firstIndex, sampleCount, samples, sampleCount * shape.elements());
    int featureCount =
        actualShape.matches(sampleCount + " \\d{1,9}")
            ? Integer.parseInt(actualShape.substring(actualShape.indexOf(' ') + 1))
            : 0;
    if (featureCount < 1 || featureCount > MAX_FEATURE_COUNT) {
      throw new ProtocolException(
          "returned features of shape (%.200s) instead of (%d, N) with N in [1, %d]"
              .formatted(actualShape.replace(" ", ", "), sampleCount, MAX_FEATURE_COUNT));
    }
    float[] features = new float[Math.multiplyExact(sampleCount, featureCount)];
    readArray(features, features.length);
    return features;
  }

  String readCaption(long sampleIndex) throws IOException {
    String line = sendRequest("caption", sampleIndex, 1, new float[0], 0);
    requireDelimiter();
    try {
      return Objects.requireNonNullElse(new Gson().fromJson(line, String.class), "");
    } catch (JsonParseException e) {
      throw new ProtocolException("sent a caption that is not a JSON string");
    }
  }

  /** Closes the model's standard input, which signals that no more calls follow. */
  void closeInput() {
    IOUtils.closeQuietly(out);
  }

  /** Sends {@code elementCount} values of {@code x}, and returns the response's first line. */
  private String sendRequest(
      String operation, long firstIndex, int sampleCount, float[] x, int elementCount)
      throws IOException {
    out.write(
        (operation + " " + firstIndex + " " + sampleCount + "\n")
            .getBytes(StandardCharsets.US_ASCII));
    for (int offset = 0; offset < elementCount; offset += chunkFloats.capacity()) {
      int length = Math.min(chunkFloats.capacity(), elementCount - offset);
      chunkFloats.put(0, x, offset, length);
      out.write(chunkBytes, 0, length * Float.BYTES);
    }
    out.flush();
    skipToDelimiter();
    return readLine();
  }

  /** {@code messageFormat} receives the actual and the expected shape. */
  private static void requireShape(
      String actualShape, int sampleCount, Shape shape, String messageFormat)
      throws ProtocolException {
    String expectedShape =
        sampleCount
            + shape.dimensions().stream()
                .map(axisSize -> " " + axisSize)
                .collect(Collectors.joining());
    if (!actualShape.equals(expectedShape)) {
      throw new ProtocolException(
          messageFormat.formatted(
              actualShape.replace(" ", ", "), expectedShape.replace(" ", ", ")));
    }
  }

  /** Reads {@code elementCount} values and the closing delimiter. */
  private void readArray(float[] destination, int elementCount) throws IOException {
    for (int offset = 0; offset < elementCount; offset += chunkFloats.capacity()) {
      int length = Math.min(chunkFloats.capacity(), elementCount - offset);
      in.readFully(chunkBytes, 0, length * Float.BYTES);
      chunkFloats.get(0, destination, offset, length);
    }
    requireDelimiter();
  }

  private void skipToDelimiter() throws IOException {
    int matchedByteCount = 0;
    while (matchedByteCount < DELIMITER.length) {
      byte nextByte = in.readByte();
      if (nextByte == DELIMITER[matchedByteCount]) {
        matchedByteCount++;
        continue;
      }
      textOutput.write(DELIMITER, 0, matchedByteCount);
      matchedByteCount = nextByte == DELIMITER[0] ? 1 : 0;
      if (matchedByteCount == 0) {
        textOutput.write(nextByte);
      }
    }
  }

  private void requireDelimiter() throws IOException {
    in.readFully(chunkBytes, 0, DELIMITER.length);
    if (!Arrays.equals(chunkBytes, 0, DELIMITER.length, DELIMITER, 0, DELIMITER.length)) {
      throw new ProtocolException(
          "sent a response without the closing delimiter, or interleaved with other output");
    }
  }

  private String readLine() throws IOException {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    for (byte nextByte = in.readByte(); nextByte != '\n'; nextByte = in.readByte()) {
      if (line.size() == MAX_LINE_BYTES) {
        throw new ProtocolException("sent a line of more than 8 MiB");
      }
      line.write(nextByte);
    }
    return line.toString(StandardCharsets.UTF_8);
  }
}
