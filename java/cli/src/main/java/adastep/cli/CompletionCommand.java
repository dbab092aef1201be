package adastep.cli;

import java.util.List;
import picocli.AutoComplete;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

@Command(
    description = "Prints the completion script for bash and zsh: source <(adastep completion).")
final class CompletionCommand implements Runnable {
  @Mixin private final TextOutput output = new TextOutput();

  @Override
  public void run() {
    CommandLine commandLine = Main.createCommandLine();
    commandLine
        .getSubcommands()
        .values()
        .forEach(subcommand -> relabelOptions(subcommand.getCommandSpec()));
    output.writeText(AutoComplete.bash("adastep", commandLine));
  }

  /** The script keys completion candidates by label, so --solver and --spacing would collide. */
  private static void relabelOptions(CommandSpec commandSpec) {
    for (OptionSpec option : List.copyOf(commandSpec.options())) {
      if (option.completionCandidates() != null) {
        commandSpec.remove(option);
        commandSpec.addOption(option.toBuilder().paramLabel(option.longestName()).build());
      }
    }
  }
}
