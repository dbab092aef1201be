package adastep.io;

import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.Locale;

/**
 * One file of a {@link FileTree}. It can be opened once, while it is being visited.
 *
 * @param path the path relative to the root, separated by {@code /}
 * @param name identifies the file in messages
 * @param size its length in bytes, or {@link #UNKNOWN_SIZE}
 */
public record FileEntry(String path, String name, long size, Opener opener) {
  public static final long UNKNOWN_SIZE = -1;

  /** Opens the content. */
  @FunctionalInterface
  public interface Opener {
    InputStream open() throws IOException;
  }

  public BufferedInputStream open() throws IOException {
    return new BufferedInputStream(opener.open());
  }

  /** Returns the file name's extension in lower case, or an empty string. */
  public String getExtension() {
    int dotIndex = path.lastIndexOf('.');
    return dotIndex > path.lastIndexOf('/')
        ? path.substring(dotIndex + 1).toLowerCase(Locale.ROOT)
        : "";
  }

  /** Returns the name of the parent directory, or an empty string at the root. */
  public String getParentName() {
    int endIndex = Math.max(0, path.lastIndexOf('/'));
    return endIndex == 0 ? "" : path.substring(path.lastIndexOf('/', endIndex - 1) + 1, endIndex);
  }

  /** Returns a decompressing entry for a file such as {@code x.gz}, or else this entry. */
  FileEntry toDecompressed() {
    return switch (getExtension()) {
      case "gz", "xz", "bz2" ->
          new FileEntry(
              path.substring(0, path.lastIndexOf('.')),
              name,
              UNKNOWN_SIZE,
              () -> Compression.decompressStream(opener.open()));
      default -> this;
    };
  }
}
