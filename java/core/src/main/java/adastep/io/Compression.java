package adastep.io;

import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.zip.GZIPInputStream;
import org.apache.commons.compress.compressors.bzip2.BZip2CompressorInputStream;
import org.apache.commons.compress.compressors.gzip.GzipCompressorInputStream;
import org.apache.commons.compress.compressors.xz.XZCompressorInputStream;
import org.tukaani.xz.XZInputStream;

/** Decompresses gzip, xz and bzip2 streams, with a limit on the compression ratio. */
public final class Compression {
  /** Typical images and arrays have a compression ratio below 30. */
  public static final int MAX_RATIO = 200;

  /** {@link #MAX_RATIO} does not apply to this many decompressed bytes. */
  public static final long EXEMPT_BYTES = 16 << 20;

  private static final int BUFFER_BYTES = 1 << 16;
  private static final int SIGNATURE_BYTES = 6;

  private Compression() {}

  /**
   * Returns the decompressed content of {@code input}, or its bytes unchanged if it is not
   * compressed.
   */
  static BufferedInputStream decompressStream(InputStream input) throws IOException {
    BufferedInputStream bufferedStream = new BufferedInputStream(input, BUFFER_BYTES);
    byte[] magic = peekBytes(bufferedStream, SIGNATURE_BYTES);
    CountingStream compressedStream = new CountingStream(bufferedStream);
    InputStream content;
    if (GzipCompressorInputStream.matches(magic, magic.length)) {
      content = new GZIPInputStream(compressedStream, BUFFER_BYTES);
    } else if (XZCompressorInputStream.matches(magic, magic.length)) {
      long memoryLimitKib = Runtime.getRuntime().maxMemory() / 1024 * 2 / 3;
      content =
          new XZInputStream(compressedStream, Math.clamp(memoryLimitKib, 0, Integer.MAX_VALUE));
    } else if (BZip2CompressorInputStream.matches(magic, magic.length)) {
      content =
          new BZip2CompressorInputStream(compressedStream, /* decompressConcatenated= */ true);
    } else {
      return bufferedStream;
    }
    return new BufferedInputStream(
        new CountingStream(content) {
          @Override
          void validateRead() throws IOException {
            checkExpansion(compressedStream.byteCount, byteCount);
          }
        },
        BUFFER_BYTES);
  }

  /** Returns up to {@code length} bytes of {@code in} without consuming them. */
  public static byte[] peekBytes(BufferedInputStream in, int length) throws IOException {
    in.mark(length);
    byte[] prefix = in.readNBytes(length);
    in.reset();
    return prefix;
  }

  static void checkExpansion(long compressedBytes, long decompressedBytes) throws IOException {
    if ((decompressedBytes - EXEMPT_BYTES) / MAX_RATIO > compressedBytes) {
      throw new IOException(
          "the content expands more than "
              + MAX_RATIO
              + " times; decompress the file first if you trust it");
    }
  }

  /**
   * Counts the bytes read, and validates after each read. Skipping also reads, so it detects the
   * end of the stream.
   */
  static class CountingStream extends InputStream {
    private final InputStream in;
    long byteCount;

    CountingStream(InputStream in) {
      this.in = in;
    }

    void validateRead() throws IOException {}

    @Override
    public int read() throws IOException {
      int nextByte = in.read();
      byteCount += nextByte < 0 ? 0 : 1;
      validateRead();
      return nextByte;
    }

    @Override
    public int read(byte[] bytes, int offset, int length) throws IOException {
      int readCount = in.read(bytes, offset, length);
      byteCount += Math.max(0, readCount);
      validateRead();
      return readCount;
    }

    // GZIPInputStream calls this to detect whether another member follows.
    @Override
    public int available() throws IOException {
      return in.available();
    }

    @Override
    public void close() throws IOException {
      in.close();
    }
  }
}
