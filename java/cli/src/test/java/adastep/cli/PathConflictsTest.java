package adastep.cli;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import picocli.CommandLine;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

class PathConflictsTest {
  @Test
  void rejectsDefaultOutputEqualToInput(@TempDir Path directory) throws IOException {
    Path outputFile = Files.writeString(directory.resolve("loss.csv"), "a.png,cat");
    CommandLine commandLine =
        new CommandLine(
            CommandSpec.create()
                .addOption(
                    OptionSpec.builder("--out").type(Path.class).initialValue(outputFile).build())
                .addOption(OptionSpec.builder("--data-labels").type(Path.class).build()));
    PathConflicts.checkArguments(commandLine.parseArgs("--data-labels", directory.toString()));
    assertThatThrownBy(() ->
            PathConflicts.checkArguments(
                commandLine.parseArgs("--data-labels", outputFile.toString())))
        .isInstanceOf(BadInputException.class)
        .hasMessageEndingWith("it is also the input");
  }
}
