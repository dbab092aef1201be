package adastep.cli;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.testing.Jvm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Kills a sampling process and resumes its job. {@code -Dadastep.kills=N} sets the kill count. */
class KilledJobTest {
  private static final int KILL_COUNT = Integer.getInteger("adastep.kills", 2);

  @TempDir Path directory;

  @Test
  void resumedJobMatchesUninterruptedJob() throws Exception {
    Path expectedDirectory = directory.resolve("uninterrupted");
    Path resumedDirectory = directory.resolve("killed");
    CommandResult.of(createArguments(expectedDirectory).toArray()).assertSucceeded();
    Random random = new Random(0);
    for (int i = 0; i < KILL_COUNT; i++) {
      int minImageCount = listImageNames(resumedDirectory).length + 1 + random.nextInt(6);
      runAndKillWhen(
          resumedDirectory,
          () -> listImageNames(resumedDirectory).length >= minImageCount,
          random.nextInt(20));
      assertSameImages(resumedDirectory, expectedDirectory);
    }
    assertThat(listImageNames(resumedDirectory).length)
        .isBetween(KILL_COUNT, listImageNames(expectedDirectory).length - 1);
    CommandResult.of(createArguments(resumedDirectory).toArray()).assertSucceeded();
    assertThat(resumedDirectory.toFile().list())
        .containsExactlyInAnyOrder(expectedDirectory.toFile().list());
    assertSameImages(resumedDirectory, expectedDirectory);
  }

  private static List<String> createArguments(Path outputDirectory) {
    String flags =
        "sample --device cpu --steps 3 --solver ddpm --batch 5 --count " + (40 + 20 * KILL_COUNT);
    List<String> arguments = new ArrayList<>(List.of(flags.split(" ")));
    arguments.addAll(List.of("--out", outputDirectory.toString()));
    return arguments;
  }

  private void runAndKillWhen(Path outputDirectory, BooleanSupplier condition, int delayMillis)
      throws Exception {
    List<String> arguments = createArguments(outputDirectory);
    arguments.addFirst(Main.class.getName());
    Path logFile = directory.resolve("log");
    Process process =
        Jvm.createProcessBuilder(arguments.toArray(String[]::new))
            .redirectErrorStream(true)
            .redirectOutput(logFile.toFile())
            .start();
    try {
      while (!condition.getAsBoolean()) {
        assertThat(process.waitFor(1, TimeUnit.MILLISECONDS))
            .as(Files.readString(logFile))
            .isFalse();
      }
      Thread.sleep(delayMillis);
    } finally {
      process.destroyForcibly().waitFor();
    }
  }

  private static void assertSameImages(Path actualDirectory, Path expectedDirectory)
      throws IOException {
    for (String fileName : listImageNames(actualDirectory)) {
      assertThat(actualDirectory.resolve(fileName))
          .hasBinaryContent(Files.readAllBytes(expectedDirectory.resolve(fileName)));
    }
  }

  private static String[] listImageNames(Path imageDirectory) {
    String[] fileNames = imageDirectory.toFile().list((_, fileName) -> fileName.endsWith(".png"));
    return fileNames == null ? new String[0] : fileNames;
  }
}
