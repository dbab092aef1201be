package adastep.cli;

import adastep.BadInputException;
import adastep.checkpoint.Checkpoint;
import adastep.io.FileErrors;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import picocli.CommandLine.Model.ArgSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.ParseResult;

/** Rejects a command line on which an output is an input, or is inside an input directory. */
final class PathConflicts {
  private static final List<String> OUTPUT_FLAGS =
      List.of("--out", "--report", "--plot", "--save", "--teacher");
  private static final List<String> INPUT_FLAGS =
      List.of(
          "--data",
          "--data-labels",
          "--profile",
          "--noise",
          "--prompts",
          "--image",
          "--mask",
          "--schedule",
          "--timesteps",
          "--weights");

  /** The paths that a checkpoint reads, relative to the parent directory of {@code --model}. */
  private static final List<String> CHECKPOINT_SIBLINGS =
      List.of(
          "config.json",
          "scheduler_config.json",
          "model_index.json",
          "scheduler",
          "../scheduler",
          "../model_index.json");

  private PathConflicts() {}

  static void checkArguments(ParseResult parseResult) {
    Stream<String> positionals =
        parseResult.matchedPositionals().stream().map(ArgSpec::stringValues).flatMap(List::stream);
    List<Path> inputPaths =
        Stream.of(
                getFlagValues(parseResult, INPUT_FLAGS),
                positionals,
                getFlagValues(parseResult, List.of("--lora")).map(CheckpointOptions::getLoraPath),
                getFlagValues(parseResult, List.of("--model"))
                    .flatMap(PathConflicts::listModelPaths))
            .flatMap(names -> names)
            .filter(name -> new File(name).exists())
            .map(FileErrors::parsePath)
            .toList();
    getFlagValues(parseResult, OUTPUT_FLAGS)
        .filter(name -> !name.isEmpty())
        .map(FileErrors::parsePath)
        .forEach(output -> inputPaths.forEach(input -> requireOutputOutsideInput(output, input)));
    // A default output may be a new file in an input directory, but never an input.
    for (String flag : OUTPUT_FLAGS) {
      OptionSpec option = parseResult.commandSpec().findOption(flag);
      if (option != null && option.getValue() instanceof Path output) {
        inputPaths.stream()
            .filter(Files::isRegularFile)
            .forEach(input -> requireOutputOutsideInput(output, input));
      }
    }
  }

  /**
   * Throws if {@code outputPath} is {@code inputPath} or its descendant, before or after resolving
   * links.
   */
  static void requireOutputOutsideInput(Path outputPath, Path inputPath) {
    try {
      // A terminal or /dev/null may be both an input and an output.
      if (Files.isRegularFile(outputPath) && Files.isSameFile(outputPath, inputPath)) {
        throw new BadInputException("cannot write " + outputPath + ": it is also the input");
      }
      if (Files.isDirectory(inputPath)
          && (isInsideDirectory(outputPath.toAbsolutePath().normalize(), inputPath)
              || isInsideDirectory(outputPath.toFile().getCanonicalFile().toPath(), inputPath))) {
        throw new BadInputException(
            "cannot write %s: it is inside the input directory %s. Choose a path outside it"
                .formatted(outputPath, inputPath));
      }
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(inputPath, e);
    }
  }

  private static boolean isInsideDirectory(Path path, Path directory) throws IOException {
    for (Path ancestor = path; ancestor != null; ancestor = ancestor.getParent()) {
      if (Files.exists(ancestor) && Files.isSameFile(ancestor, directory)) {
        return true;
      }
    }
    return false;
  }

  private static Stream<String> getFlagValues(ParseResult parseResult, List<String> flags) {
    return flags.stream()
        .map(parseResult::matchedOption)
        .filter(Objects::nonNull)
        .flatMap(option -> option.stringValues().stream());
  }

  private static Stream<String> listModelPaths(String modelName) {
    if (modelName.equals(Checkpoint.BUILT_IN_MODEL_NAME)) {
      return Stream.empty();
    }
    if (modelName.startsWith(ModelOptions.EXEC_PREFIX)) {
      return Arrays.stream(
              modelName.substring(ModelOptions.EXEC_PREFIX.length()).split("[\\s'\"=]+"))
          .filter(token -> new File(token).isFile());
    }
    File path = new File(modelName.replaceFirst("^seeded:", "")).getAbsoluteFile();
    boolean isComponent = path.isFile() || new File(path.getParent(), "model_index.json").exists();
    Stream<String> siblings = isComponent ? CHECKPOINT_SIBLINGS.stream() : Stream.empty();
    return Stream.concat(
        Stream.of(path.getPath()),
        siblings.map(name -> new File(path.getParent(), name).getPath()));
  }
}
