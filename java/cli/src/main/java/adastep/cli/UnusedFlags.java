package adastep.cli;

import adastep.BadInputException;
import picocli.CommandLine.Model.CommandSpec;

/** Rejects flags that have no effect in combination with the other arguments. */
final class UnusedFlags {
  private UnusedFlags() {}

  /** Throws if one of {@code flags} is set. {@code condition} states when it has no effect. */
  static void rejectFlags(CommandSpec commandSpec, String condition, String... flags) {
    for (String flag : flags) {
      if (commandSpec.commandLine().getParseResult().hasMatchedOption(flag)) {
        throw new BadInputException(flag + " has no effect " + condition + ": remove it");
      }
    }
  }
}
