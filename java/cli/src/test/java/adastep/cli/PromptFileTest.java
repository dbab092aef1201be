package adastep.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class PromptFileTest {
  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE", "UTF-16BE"})
  void readsMarkedTextWithAnyLineEnding(String charsetName) throws IOException {
    Path file = writeText("\uFEFF a caf\u00e9, \"red\"\t\r\n\r\n\u00a0\n#1 owl\rfog", charsetName);
    assertThat(PromptFile.readPrompts(file))
        .containsExactly("a caf\u00e9, \"red\"", "#1 owl", "fog");
  }

  @ParameterizedTest
  @CsvSource({
    "caf\u00e9 au lait, windows-1252, save it as UTF-8",
    "a cat, UTF-16LE, save it as UTF-8",
    "' ', UTF-8, has no prompt"
  })
  void rejectsAmbiguousOrEmptyText(String text, String charsetName, String expectedMessage)
      throws IOException {
    Path file = writeText(text, charsetName);
    assertThatThrownBy(() -> PromptFile.readPrompts(file))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("prompts.txt", expectedMessage);
  }

  private Path writeText(String text, String charsetName) throws IOException {
    return Files.writeString(directory.resolve("prompts.txt"), text, Charset.forName(charsetName));
  }
}
