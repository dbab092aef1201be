package adastep.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Arrays;

/** The exit code and output of one command line, run in this JVM. */
record CommandResult(int exitCode, String out, String err) {
  static CommandResult of(Object... args) {
    StringWriter out = new StringWriter();
    StringWriter err = new StringWriter();
    String[] arguments = Arrays.stream(args).map(String::valueOf).toArray(String[]::new);
    int exitCode =
        Main.runCommandLine(new PrintWriter(out, true), new PrintWriter(err, true), arguments);
    return new CommandResult(exitCode, out.toString(), err.toString());
  }

  CommandResult assertSucceeded() {
    assertThat(exitCode).as(err).isZero();
    return this;
  }

  /** Asserts exit code 2, and one error message that contains all {@code expectedParts}. */
  void assertRejected(String... expectedParts) {
    assertThat(exitCode).as(err).isEqualTo(2);
    assertThat(err.lines().filter(line -> line.startsWith("adastep: "))).hasSize(1);
    assertThat(err).contains(expectedParts).doesNotContain("\tat ");
  }

  JsonObject parseJson() {
    return JsonParser.parseString(assertSucceeded().out).getAsJsonObject();
  }
}
