package adastep.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CompletionCommandTest {
  private static final String COMPLETION_SCRIPT =
      """
      . "$0"
      COMP_LINE="adastep $1" COMP_WORDS=(adastep $1)
      COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
      _complete_adastep
      echo "${COMPREPLY[@]}"
      """;

  @ParameterizedTest
  @CsvSource({
    "sam, sample",
    "tune --bud, --budget",
    "sample --spacing k, karras",
    "sample --solver un, unipc"
  })
  void completesArgumentsInBash(String input, String expectedCompletion, @TempDir Path directory)
      throws IOException {
    Path scriptFile = directory.resolve("adastep");
    CommandResult.of("completion", "--out", scriptFile).assertSucceeded();
    Process bashProcess =
        new ProcessBuilder("bash", "-c", COMPLETION_SCRIPT, scriptFile.toString(), input).start();
    assertThat(new String(bashProcess.getInputStream().readAllBytes(), UTF_8).strip())
        .isEqualTo(expectedCompletion);
  }
}
