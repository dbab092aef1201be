package adastep.io;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Path;
import java.util.function.Consumer;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;
import org.apache.commons.io.input.CloseShieldInputStream;

/** Visits the regular files of a tar archive. Links are not followed. */
final class TarFiles {
  /** Commons Compress buffers an entry's long name and attributes without a size limit. */
  private static final int MAX_HEADER_BYTES = 1 << 20;

  private TarFiles() {}

  static void walk(Path file, InputStream content, Consumer<FileEntry> visitor) throws IOException {
    HeaderLimitStream limitedStream = new HeaderLimitStream(content);
    TarArchiveInputStream tar = new TarArchiveInputStream(limitedStream, "UTF-8");
    for (TarArchiveEntry entry = limitedStream.readNextEntry(tar);
        entry != null;
        entry = limitedStream.readNextEntry(tar)) {
      if (entry.isSparse()) {
        throw new IOException(
            "entry " + entry.getName() + " is a sparse file; extract the archive first");
      }
      if (entry.isFile() && !entry.isLink() && !entry.isSymbolicLink()) {
        String path = entry.getName();
        visitor.accept(
            new FileEntry(
                path,
                path + " in " + file,
                entry.getSize(),
                () -> CloseShieldInputStream.wrap(tar)));
      }
      limitedStream.remainingBytes = entry.getSize();
    }
    // A compressed stream's checksum is at its end.
    content.transferTo(OutputStream.nullOutputStream());
  }

  private static final class HeaderLimitStream extends Compression.CountingStream {
    private long maxByteCount = Long.MAX_VALUE;
    private long remainingBytes;

    HeaderLimitStream(InputStream in) {
      super(in);
    }

    TarArchiveEntry readNextEntry(TarArchiveInputStream tar) throws IOException {
      try {
        tar.skip(remainingBytes);
        maxByteCount = byteCount + MAX_HEADER_BYTES;
        long startOffset = byteCount;
        TarArchiveEntry entry = tar.getNextEntry();
        if (entry == null
            && byteCount - startOffset < tar.getRecordSize() + Math.floorMod(-startOffset, 512)) {
          throw new IOException("the file is truncated");
        }
        if (entry != null && !entry.isCheckSumOK()) {
          throw new IOException("the header of an entry fails its checksum");
        }
        return entry;
      } catch (RuntimeException e) {
        throw new IOException("the header of an entry is corrupt", e);
      } finally {
        maxByteCount = Long.MAX_VALUE;
      }
    }

    @Override
    void validateRead() throws IOException {
      if (byteCount > maxByteCount) {
        throw new IOException("the header of an entry exceeds the limit of 1 MiB");
      }
    }
  }
}
