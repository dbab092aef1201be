package adastep.checkpoint.hub;

import adastep.BadInputException;
import adastep.checkpoint.format.MappedFile;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** A tree of files. {@code toString()} identifies it in messages. */
public interface Repository {
  /**
   * Opens the file at the slash-separated relative {@code path}, or returns null if it does not
   * exist.
   */
  @Nullable MappedFile findFile(String path);

  /** A directory on disk. */
  record LocalDirectory(Path root) implements Repository {
    @Override
    public @Nullable MappedFile findFile(String path) {
      Path file = root.resolve(path);
      if (Files.isRegularFile(file)) {
        return MappedFile.open(file);
      }
      if (Files.isSymbolicLink(file)) {
        throw new BadInputException(file + ": the target of the symbolic link does not exist");
      }
      return null;
    }

    @Override
    public String toString() {
      return root.toString();
    }
  }

  /** A model in the library's jar. */
  record BuiltIn(String name) implements Repository {
    @Override
    public @Nullable MappedFile findFile(String path) {
      String resourcePath = "/adastep/checkpoint/" + name + "/" + path;
      try (InputStream in = Repository.class.getResourceAsStream(resourcePath)) {
        return in == null ? null : MappedFile.of(name + "/" + path, in.readAllBytes());
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    @Override
    public String toString() {
      return name;
    }
  }
}
