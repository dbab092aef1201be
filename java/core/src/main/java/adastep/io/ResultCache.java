package adastep.io;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Optional;
import java.util.UUID;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * A file cache of computed results. A file or its directory is named by a hash of all inputs that
 * determine the result, so a result is reused only for equal inputs.
 */
public final class ResultCache {
  private final Path directory;
  private final String sharedKey;

  /**
   * Creates {@code directory}. {@code sharedKey} identifies the inputs common to all entries, such
   * as the model.
   */
  public ResultCache(Path directory, String sharedKey) {
    this.directory = directory;
    this.sharedKey = sharedKey;
    try {
      Files.createDirectories(directory);
    } catch (IOException e) {
      throw FileErrors.wrapWriteFailure(directory, e);
    }
  }

  /** Opens the subdirectory of {@code root} that is named by the hash of {@code sharedKey}. */
  public static ResultCache openSubdirectory(Path root, String sharedKey) {
    return new ResultCache(root.resolve(hashKey(sharedKey).toString()), sharedKey);
  }

  /** Returns the path of the entry for {@code sharedKey} and {@code keyParts}. */
  public Path resolveFile(String prefix, String extension, Object... keyParts) {
    return directory.resolve(
        prefix + "-" + hashKey(sharedKey + Arrays.toString(keyParts)) + extension);
  }

  /**
   * Returns the little-endian entry {@code fileName}, or empty if it is absent or its length is not
   * {@code floatCount}.
   */
  public Optional<float[]> readFloats(String fileName, int floatCount) {
    Path file = directory.resolve(fileName);
    if (file.toFile().length() != (long) Float.BYTES * floatCount) {
      return Optional.empty();
    }
    try {
      float[] values = new float[floatCount];
      asFloats(Files.readAllBytes(file)).get(values);
      return Optional.of(values);
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(file, e);
    }
  }

  /** Creates or replaces the entry {@code fileName} atomically. */
  public void writeFloats(String fileName, float[] values) {
    byte[] bytes = new byte[Float.BYTES * values.length];
    asFloats(bytes).put(values);
    AtomicFile.write(directory.resolve(fileName), out -> out.write(bytes));
  }

  /**
   * Writes {@code file} if it is absent, then reads it, so that a hit and a miss return identical
   * values.
   */
  public static <T> T readOrCompute(
      Path file, Supplier<T> supplier, BiConsumer<Path, T> writer, Function<Path, T> reader) {
    if (!Files.exists(file)) {
      writer.accept(file, supplier.get());
    }
    return reader.apply(file);
  }

  private static FloatBuffer asFloats(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
  }

  private static UUID hashKey(String key) {
    return UUID.nameUUIDFromBytes(key.getBytes(UTF_8));
  }

  /**
   * Returns a key part that changes with the name, size or modification time of any file under
   * {@code dataPath}.
   */
  public static String fingerprintFiles(Path dataPath) {
    try (Stream<Path> files = Files.walk(dataPath, FileVisitOption.FOLLOW_LINKS)) {
      long hashSum =
          files
              .map(Path::toFile)
              .filter(file -> !file.isDirectory())
              .map(file -> file.getName() + " " + file.length() + " " + file.lastModified())
              .mapToLong(text -> hashKey(text).getLeastSignificantBits())
              .sum();
      return dataPath.toRealPath() + " " + hashSum;
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(dataPath, e);
    } catch (UncheckedIOException e) {
      throw FileErrors.wrapReadFailure(dataPath, e);
    }
  }
}
