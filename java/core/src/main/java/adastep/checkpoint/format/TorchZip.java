package adastep.checkpoint.format;

import adastep.BadInputException;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import java.util.zip.CRC32;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.apache.commons.io.function.Uncheck;

/** The archive that {@code torch.save} writes: uncompressed entries in one directory. */
final class TorchZip implements AutoCloseable {
  static final String MAGIC = "PK\3\4";

  private static final int CHUNK_BYTES = 1 << 16;

  private final MappedFile file;
  private final ZipFile zip;
  private final String directoryPrefix;
  private final Map<String, MappedFile> verifiedEntries = new HashMap<>();
  private long verifiedByteCount;

  /** Opens {@code file}, whose name must be a path on disk. */
  TorchZip(MappedFile file) {
    this.file = file;
    try {
      // Every byte is valid in Latin-1, and names are only matched against each other.
      zip = new ZipFile(Path.of(file.name).toFile(), StandardCharsets.ISO_8859_1);
    } catch (IOException | OutOfMemoryError e) {
      // The JDK allocates the central directory size that a corrupt archive declares.
      throw new BadInputException(file.name + ": truncated or corrupt: " + e.getMessage(), e);
    }
    String firstName = zip.size() == 0 ? "" : zip.entries().nextElement().getName();
    directoryPrefix = firstName.substring(0, firstName.indexOf('/') + 1);
  }

  /** Rejects big-endian data. Old files have no {@code byteorder} entry, and are accepted. */
  void requireLittleEndian() {
    ZipEntry byteOrderEntry = zip.getEntry(directoryPrefix + "byteorder");
    if (byteOrderEntry != null && !createView(byteOrderEntry).startsWith("little")) {
      throw file.createException("byteorder is not little-endian");
    }
  }

  /**
   * Returns the content of {@code entryName}, after verifying its checksum. Tensors may share an
   * entry.
   */
  MappedFile getContent(String entryName) {
    return verifiedEntries.computeIfAbsent(entryName, this::verifyEntry);
  }

  private MappedFile verifyEntry(String entryName) {
    ZipEntry entry = zip.getEntry(directoryPrefix + entryName);
    if (entry == null) {
      throw file.createException(
          "not a torch.save archive: entry " + Config.quoteString(entryName) + " is missing");
    }
    if (entry.getMethod() != ZipEntry.STORED) {
      throw file.createException(
          Config.quoteString(entryName)
              + " is compressed, but torch.save writes only uncompressed entries");
    }
    // Entries must not overlap, which bounds the checksum work by the file size.
    file.checkRange(verifiedByteCount, entry.getSize());
    verifiedByteCount += entry.getSize();
    MappedFile content = createView(entry);
    // torch.save writes a CRC of 0 if checksums are disabled.
    if (entry.getCrc() != 0 && entry.getCrc() != computeChecksum(content)) {
      throw file.createException(
          "corrupt: " + Config.quoteString(entryName) + " fails the archive's checksum");
    }
    return content;
  }

  private static long computeChecksum(MappedFile content) {
    CRC32 checksum = new CRC32();
    for (long offset = 0; offset < content.size; offset += CHUNK_BYTES) {
      // The views of a zip entry are on the heap, so the CRC intrinsic may read them.
      content.readRange(
          offset, (int) Math.min(CHUNK_BYTES, content.size - offset), checksum::update);
    }
    return checksum.getValue();
  }

  private MappedFile createView(ZipEntry entry) {
    return new MappedFile(file.name, entry.getSize()) {
      @Override
      void accessRange(long offset, int length, Consumer<ByteBuffer> reader) throws IOException {
        byte[] bytes = new byte[length];
        try (DataInputStream in = new DataInputStream(zip.getInputStream(entry))) {
          in.skipNBytes(offset);
          in.readFully(bytes);
        }
        reader.accept(ByteBuffer.wrap(bytes));
      }
    };
  }

  @Override
  public void close() {
    Uncheck.run(zip::close);
  }
}
