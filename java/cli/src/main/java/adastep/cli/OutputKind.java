package adastep.cli;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import adastep.BadInputException;
import adastep.data.sink.GridSink;
import adastep.io.FileErrors;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import picocli.CommandLine.Model.CommandSpec;

/**
 * The kinds of file that commands write under default names. An existing file is replaced only if
 * it contains all the signatures of its kind.
 */
enum OutputKind {
  SCHEDULE("\"format_version\"", "\"model_fingerprint\""),
  LOSS_PROFILE("timestep,loss\n"),
  SAMPLE_GRID("tEXtSoftware\0" + GridSink.SOFTWARE_NAME),
  COMPARISON_TABLE("schedule,solver,steps,"),
  COMPARISON_PAGE("<title>Schedules for ", "body { max-width: 1100px;"),
  PAPER_PAGE("<title>Adaptive Time-Stepping Schedules for Diffusion Models, redrawn</title>"),
  ROOFLINE("<svg viewBox=\"0 0 540 ", "GFLOP/s", "ceilings");

  private static final int MAX_SEARCHED_BYTES = 8 << 20;

  @SuppressWarnings("ImmutableEnumChecker") // Never modified.
  private final String[] signatures;

  OutputKind(String... signatures) {
    this.signatures = signatures;
  }

  /**
   * Throws if {@code flag} is unset and its default {@code file} exists but is not of this kind.
   */
  void checkDefaultPath(CommandSpec commandSpec, String flag, Path file) {
    if (!commandSpec.commandLine().getParseResult().hasMatchedOption(flag)) {
      requireReplaceable(file, "pass it to " + flag + " to replace it, or pass another path");
    }
  }

  void requireReplaceable(Path file, String remedy) {
    if (!isAbsentOrHasSignatures(file, signatures)) {
      throw new BadInputException(
          "%s exists and is not recognised as this command's output: %s".formatted(file, remedy));
    }
  }

  static boolean isAbsentOrHasSignatures(Path file, String... signatures) {
    if (!Files.isRegularFile(file)) {
      return !Files.exists(file);
    }
    try (InputStream inputStream = Files.newInputStream(file)) {
      String content = new String(inputStream.readNBytes(MAX_SEARCHED_BYTES), ISO_8859_1);
      return Arrays.stream(signatures).allMatch(content::contains);
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(file, e);
    }
  }
}
