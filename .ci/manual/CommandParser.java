package adastep.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.Arrays;
import picocli.CommandLine;
import picocli.CommandLine.ParameterException;

/**
 * Parses commands without running them. Each input line has a location, a program name and its
 * arguments, separated by tabs.
 */
final class CommandParser {
  private CommandParser() {}

  public static void main(String[] unused) throws IOException {
    int exitCode = 0;
    for (String line : new String(System.in.readAllBytes(), UTF_8).lines().toList()) {
      String[] fields = line.split("\t", -1);
      String[] args = Arrays.copyOfRange(fields, 2, fields.length);
      CommandLine program =
          fields[1].equals("adastep")
              ? Main.createCommandLine(args)
              : new CommandLine(adastep.spark.submit.Main.class);
      try {
        Main.configureParser(program).parseArgs(args);
      } catch (ParameterException e) {
        System.out.println(fields[0] + ": " + e.getMessage());
        exitCode = 1;
      }
    }
    System.exit(exitCode);
  }
}
