package adastep.testing;

import adastep.BadInputException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.SplittableRandom;

/**
 * Runs a parser on mutated files. It must either accept each or throw {@link BadInputException}.
 *
 * <p>A fuzz target is a public class with {@code public static List<byte[]> createSeeds()}, which
 * returns valid files, and {@code public static void fuzzerTestOneInput(byte[] input)}, which calls
 * {@link #checkParser}. A test passes both to {@link #checkMutations} for a short seeded run, and
 * {@code .ci/fuzz} passes them to Jazzer for a long coverage-guided run.
 */
public final class Fuzzing {
  private static final byte[] BOUNDARY_BYTES = {0, 1, 0x7f, (byte) 0x80, -1};
  private static final List<String> MUTATION_TOKENS =
      List.of(
          "-1",
          "0",
          "2147483648",
          "99999999999999999999",
          "1e999",
          "NaN",
          "null",
          "\"",
          "[",
          "{",
          ",",
          "\n");

  /** Parses one input. */
  @FunctionalInterface
  public interface Parser {
    void parse(byte[] input) throws IOException;
  }

  private Fuzzing() {}

  /**
   * Asserts that {@code parser} either succeeds or throws a {@link BadInputException} with a
   * message.
   */
  public static void checkParser(byte[] input, Parser parser) {
    try {
      parser.parse(input);
    } catch (BadInputException exception) {
      if (exception.getMessage() == null || exception.getMessage().isBlank()) {
        throw new AssertionError("the BadInputException has no message", exception);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Checks {@code parser} on {@code iterationCount} deterministic mutations of {@code seeds}. */
  public static void checkMutations(List<byte[]> seeds, int iterationCount, Parser parser) {
    SplittableRandom random = new SplittableRandom(0);
    for (int iteration = 0; iteration < iterationCount; iteration++) {
      byte[] input = seeds.get(iteration % seeds.size());
      for (int mutationCount = 1 + random.nextInt(3); mutationCount > 0; mutationCount--) {
        input = applyMutation(input, random);
      }
      try {
        checkParser(input, parser);
      } catch (RuntimeException | StackOverflowError e) {
        String hexPrefix = HexFormat.of().formatHex(input, 0, Math.min(input.length, 512));
        throw new AssertionError(
            "iteration " + iteration + " failed on input with prefix " + hexPrefix, e);
      }
    }
  }

  /**
   * Writes {@code input} to the temporary file {@code fileName}, for a parser that takes a path.
   */
  public static Path writeTemporaryFile(String fileName, byte[] input) throws IOException {
    Path file = TemporaryDirectory.PATH.resolve(fileName);
    file.toFile().deleteOnExit();
    // Some file systems flush a file that is rewritten in place.
    Files.deleteIfExists(file);
    return Files.write(file, input);
  }

  /** Writes the seeds of the target class {@code args[0]} to the directory {@code args[1]}. */
  public static void main(String[] args) throws ReflectiveOperationException, IOException {
    List<?> seeds = (List<?>) Class.forName(args[0]).getMethod("createSeeds").invoke(null);
    for (int i = 0; i < seeds.size(); i++) {
      Files.write(Path.of(args[1], "seed-" + i), (byte[]) seeds.get(i));
    }
  }

  private static byte[] applyMutation(byte[] input, SplittableRandom random) {
    if (input.length == 0) {
      return input;
    }
    // Most formats store their metadata in a header or a trailer.
    int boundaryOffset = random.nextInt(Math.min(input.length, 160));
    int offset =
        new int[] {
              boundaryOffset,
              boundaryOffset,
              input.length - 1 - boundaryOffset,
              random.nextInt(input.length)
            }
            [random.nextInt(4)];
    int length = Math.min(input.length - offset, 1 + random.nextInt(8));
    return switch (random.nextInt(6)) {
      case 0 ->
          spliceBytes(
              input, offset, 1, new byte[] {(byte) (input[offset] ^ 1 << random.nextInt(8))});
      case 1 ->
          spliceBytes(
              input, offset, 1, new byte[] {BOUNDARY_BYTES[random.nextInt(BOUNDARY_BYTES.length)]});
      case 2 -> spliceBytes(input, offset, length, new byte[0]);
      case 3 -> spliceBytes(input, offset, 0, Arrays.copyOfRange(input, offset, offset + length));
      case 4 -> {
        byte[] token =
            MUTATION_TOKENS
                .get(random.nextInt(MUTATION_TOKENS.size()))
                .getBytes(StandardCharsets.UTF_8);
        yield spliceBytes(input, offset, Math.min(token.length, input.length - offset), token);
      }
      default -> Arrays.copyOf(input, offset);
    };
  }

  private static byte[] spliceBytes(
      byte[] input, int offset, int removedCount, byte[] insertedBytes) {
    byte[] output = Arrays.copyOf(input, input.length - removedCount + insertedBytes.length);
    System.arraycopy(insertedBytes, 0, output, offset, insertedBytes.length);
    System.arraycopy(
        input,
        offset + removedCount,
        output,
        offset + insertedBytes.length,
        input.length - offset - removedCount);
    return output;
  }

  private static final class TemporaryDirectory {
    private static final Path PATH = createDirectory();

    private static Path createDirectory() {
      try {
        Path directory = Files.createTempDirectory("adastep-fuzz");
        directory.toFile().deleteOnExit();
        return directory;
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }
}
