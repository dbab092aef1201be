package adastep.data;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import adastep.model.Shape;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.zip.GZIPOutputStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveOutputStream;

/** Encodes test data in the supported input formats. */
final class DataFiles {
  private DataFiles() {}

  static byte[] createRandomBytes(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  /** Maps unsigned bytes to [-1, 1]. */
  static float[] normalizeBytes(byte[] pixels) {
    float[] values = new float[pixels.length];
    for (int i = 0; i < values.length; i++) {
      values[i] = ((pixels[i] & 0xff) / 255f - 0.5f) / 0.5f;
    }
    return values;
  }

  static byte[] encodeFloats(float... values) {
    ByteBuffer bytes = ByteBuffer.allocate(4 * values.length).order(ByteOrder.LITTLE_ENDIAN);
    bytes.asFloatBuffer().put(values);
    return bytes.array();
  }

  static byte[] encodeNpy(String dtypeDescriptor, String shape, byte[] content) {
    return encodeNpy(
        "{'descr': '%s', 'fortran_order': False, 'shape': (%s), }\n"
            .formatted(dtypeDescriptor, shape),
        content);
  }

  static byte[] encodeNpy(String header, byte[] content) {
    return concatenateBytes(
        ("\u0093NUMPY\1\0" + (char) header.length() + "\0" + header).getBytes(ISO_8859_1), content);
  }

  static byte[] encodeIdx(byte[] content, int... dimensions) {
    ByteBuffer header = ByteBuffer.allocate(4 + 4 * dimensions.length);
    header.putInt(0x0800 + dimensions.length).asIntBuffer().put(dimensions);
    return concatenateBytes(header.array(), content);
  }

  /** Returns a 2x2 greyscale PNG with the constant value {@code greyLevel}. */
  static byte[] encodeGreyPng(int greyLevel) {
    byte[] pixels = new byte[4];
    Arrays.fill(pixels, (byte) greyLevel);
    return Pictures.png(
        Pictures.toImage(Shape.of(1, 2, 2), FloatBuffer.wrap(normalizeBytes(pixels)), 0));
  }

  static byte[] compressGzip(byte[] content) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (OutputStream out = new GZIPOutputStream(bytes)) {
      out.write(content);
    }
    return bytes.toByteArray();
  }

  static byte[] encodeZip(Map<String, byte[]> files) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ZipOutputStream out = new ZipOutputStream(bytes)) {
      for (var fileEntry : new TreeMap<>(files).descendingMap().entrySet()) {
        ZipEntry entry = new ZipEntry(fileEntry.getKey());
        entry.setTime(1L << 40);
        out.putNextEntry(entry);
        out.write(fileEntry.getValue());
      }
    }
    return bytes.toByteArray();
  }

  static byte[] encodeTar(Map<String, byte[]> files) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (TarArchiveOutputStream out = new TarArchiveOutputStream(bytes)) {
      for (var fileEntry : new TreeMap<>(files).entrySet()) {
        TarArchiveEntry entry = new TarArchiveEntry(fileEntry.getKey());
        entry.setSize(fileEntry.getValue().length);
        entry.setModTime(0);
        out.putArchiveEntry(entry);
        out.write(fileEntry.getValue());
        out.closeArchiveEntry();
      }
    }
    return bytes.toByteArray();
  }

  static Path writeDirectory(Path directory, Map<String, byte[]> files) throws IOException {
    for (var fileEntry : files.entrySet()) {
      Files.createDirectories(directory.resolve(fileEntry.getKey()).getParent());
      Files.write(directory.resolve(fileEntry.getKey()), fileEntry.getValue());
    }
    return directory;
  }

  static byte[] concatenateBytes(byte[]... byteArrays) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    Arrays.stream(byteArrays).forEach(bytes::writeBytes);
    return bytes.toByteArray();
  }

  static float[] readAllSamples(SampleSource source) {
    FloatBuffer samples = FloatBuffer.allocate((int) source.size() * source.shape().elements());
    source.readSamples(_ -> true, (_, sample) -> samples.put(sample));
    return samples.array();
  }
}
