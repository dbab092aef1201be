package adastep.data.source;

import adastep.io.ArrayHeader;
import adastep.io.FileErrors;
import adastep.io.Npy;
import adastep.model.Shape;
import java.io.BufferedInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.FloatBuffer;
import java.nio.channels.Channels;
import java.nio.channels.SeekableByteChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.zip.CRC32C;
import java.util.zip.CheckedInputStream;
import org.apache.commons.compress.utils.SeekableInMemoryByteChannel;
import org.jspecify.annotations.Nullable;

/** User-supplied initial noise: a .npy array of floats with one row per sample, used unscaled. */
public final class NoiseFile {
  private final Path file;

  /** The content converted to C order if the file is in Fortran order, or else null. */
  private final byte @Nullable [] transposedContent;

  private final int elementsPerSample;
  private final ArrayHeader header;
  private final long dataOffset;
  private final long checksum;

  private NoiseFile(
      Path file, byte @Nullable [] transposedContent, Shape shape, SeekableByteChannel channel)
      throws IOException {
    this.transposedContent = transposedContent;
    this.file = file;
    elementsPerSample = shape.elements();
    InputStream in = Channels.newInputStream(channel);
    header = Npy.readHeader(in);
    dataOffset = channel.position();
    List<Long> sampleDimensions = shape.dimensions().stream().map(Long::valueOf).toList();
    List<Long> dimensions = header.dimensions();
    if (header.getElementCount() == 0
        || !(dimensions.equals(sampleDimensions)
            || (!dimensions.isEmpty()
                && dimensions.subList(1, dimensions.size()).equals(sampleDimensions)))) {
      throw new IOException("the noise must have shape Nx" + shape + "; got " + header);
    }
    if (!header.type().isFloat()) {
      throw new IOException("the noise must have a float element type; got " + header.type());
    }
    if (channel.size() - dataOffset < header.getByteCount()) {
      throw new EOFException();
    }
    var checkedStream = new CheckedInputStream(new BufferedInputStream(in, 1 << 16), new CRC32C());
    float[] row = new float[elementsPerSample];
    for (long i = 0; i < getSampleCount(); i++) {
      header.readFiniteElements(checkedStream, row, i);
    }
    checksum = checkedStream.getChecksum().getValue();
  }

  /**
   * Opens {@code file} and checks that every sample has {@code shape} and is finite, so that an
   * invalid value is rejected before sampling starts.
   */
  public static NoiseFile open(Path file, Shape shape) {
    try (var in = new BufferedInputStream(Files.newInputStream(file))) {
      byte[] transposedContent = Npy.transposeIfColumnMajor(in);
      try (SeekableByteChannel channel = openChannel(file, transposedContent)) {
        return new NoiseFile(file, transposedContent, shape, channel);
      }
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(file, e);
    }
  }

  private static SeekableByteChannel openChannel(Path file, byte @Nullable [] transposedContent)
      throws IOException {
    return transposedContent == null
        ? Files.newByteChannel(file)
        : new SeekableInMemoryByteChannel(transposedContent);
  }

  /** Returns the dimensions of the array in {@code file}, from its header. */
  public static List<Long> readDimensions(Path file) {
    try (InputStream in = Files.newInputStream(file)) {
      return Npy.readShape(in).dimensions();
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(file, e);
    }
  }

  public long getSampleCount() {
    return header.getElementCount() / elementsPerSample;
  }

  public long getChecksum() {
    return checksum;
  }

  /** Appends {@code sampleCount} rows, starting at {@code firstIndex}, to {@code target}. */
  public void readSamples(long firstIndex, int sampleCount, FloatBuffer target) {
    try (SeekableByteChannel channel = openChannel(file, transposedContent)) {
      channel.position(dataOffset + firstIndex * elementsPerSample * header.type().getByteCount());
      InputStream in = new BufferedInputStream(Channels.newInputStream(channel), 1 << 16);
      float[] row = new float[elementsPerSample];
      for (int i = 0; i < sampleCount; i++) {
        header.readElements(in, row);
        target.put(row);
      }
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(file, e);
    }
  }
}
