package adastep.checkpoint.format;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MappedFileTest {
  private static final int FILE_BYTES = 1 << 18;
  private static final int TRUNCATED_BYTES = 100;

  /** Triggers JIT compilation of the read path, which changes how SIGBUS is reported. */
  private static final int WARM_UP_READ_COUNT = 20_000;

  @TempDir Path directory;

  // Offset 200 is in the last remaining page. The other ranges include pages beyond the new size.
  @ParameterizedTest
  @CsvSource({"200, 4", "131072, 4", "131072, 1024", "0, 131072"})
  void rejectsReadAfterTruncation(long offset, int length) throws IOException {
    Path path = Files.write(directory.resolve("weights"), new byte[FILE_BYTES]);
    try (MappedFile file = MappedFile.open(path);
        RandomAccessFile writer = new RandomAccessFile(path.toFile(), "rw")) {
      for (int i = 0; i < WARM_UP_READ_COUNT; i++) {
        file.readRange(offset, Math.min(length, 1024));
      }
      writer.setLength(TRUNCATED_BYTES);
      assertThatThrownBy(() -> file.readRange(offset, length))
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll(path.toString(), "truncated");
      float[] values = new float[length / Float.BYTES];
      assertThatThrownBy(() ->
              file.readRange(
                  offset, length, view -> StorageType.F32.decodeElements(view, values, 0)))
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll(path.toString(), "truncated");
      assertThat(file.readRange(0, TRUNCATED_BYTES).remaining()).isEqualTo(TRUNCATED_BYTES);
    }
  }

  @Test
  void readsOnInterruptedThread() throws IOException {
    try (MappedFile file = MappedFile.open(Files.write(directory.resolve("x"), new byte[] {7}))) {
      Thread.currentThread().interrupt();
      assertThat(file.readRange(0, 1).get()).isEqualTo((byte) 7);
    } finally {
      assertThat(Thread.interrupted()).isTrue();
    }
  }

  @Test
  void readsLargeFileAfterInterruptAndDetectsTruncation() throws IOException {
    long offset = 100L << 20;
    Path path = directory.resolve("sparse");
    try (RandomAccessFile writer = new RandomAccessFile(path.toFile(), "rw")) {
      writer.seek(offset);
      writer.write(7);
      try (MappedFile file = MappedFile.open(path);
          MappedFile interruptedFile = MappedFile.open(path)) {
        assertThat(file.readRange(offset - 1, 2).array()).containsExactly(0, 7);
        Thread.currentThread().interrupt();
        try {
          assertThat(interruptedFile.readRange(offset, 1).get()).isEqualTo((byte) 7);
        } finally {
          assertThat(Thread.interrupted()).isTrue();
        }
        assertThat(interruptedFile.readRange(offset, 1).get()).isEqualTo((byte) 7);
        writer.setLength(offset);
        assertThatThrownBy(() -> file.readRange(offset - 1, 2))
            .isInstanceOf(BadInputException.class)
            .hasMessageContainingAll(path.toString(), "truncated");
      }
    }
  }

  @Test
  void allowsRepeatedClose() throws IOException {
    MappedFile file = MappedFile.open(Files.createFile(directory.resolve("empty")));
    file.close();
    file.close();
  }
}
