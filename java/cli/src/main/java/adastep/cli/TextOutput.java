package adastep.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.AdastepException;
import adastep.io.AtomicFile;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

/** Writes a command's text output to {@code --out} or stdout. */
final class TextOutput {
  @Spec(Spec.Target.MIXEE)
  private CommandSpec commandSpec;

  @Option(names = "--out", paramLabel = "FILE", description = "Default: standard output.")
  private @Nullable Path outputFile;

  void writeText(String text) {
    writeText(List.of(text));
  }

  void writeText(Iterable<String> chunks) {
    if (outputFile != null) {
      AtomicFile.checkWritable(outputFile);
      AtomicFile.write(
          outputFile,
          stream -> {
            for (String chunk : chunks) {
              stream.write(chunk.getBytes(UTF_8));
            }
          });
      return;
    }
    PrintWriter stdout = commandSpec.commandLine().getOut();
    chunks.forEach(stdout::print);
    if (stdout.checkError()) {
      throw new AdastepException("cannot write to standard output");
    }
  }

  void printMessages(List<String> lines) {
    lines.forEach(commandSpec.commandLine().getErr()::println);
  }
}
