package adastep.cli;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class MainTest {
  @Test
  void listsCommandsForMissingOrUnknownCommand() {
    CommandResult.of().assertRejected("Commands:", "tune", "sample");
    CommandResult.of("smaple").assertRejected("smaple", "Commands:", "tune", "sample");
  }

  @Test
  void rejectsUnknownFlagInOneLine() {
    CommandResult result = CommandResult.of("sample", "--stesp");
    result.assertRejected("--stesp");
    assertThat(result.err()).hasLineCount(1);
  }
}
