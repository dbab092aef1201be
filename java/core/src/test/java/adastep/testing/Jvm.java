package adastep.testing;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Runs a class from the test class path in a separate JVM. */
public final class Jvm {
  private Jvm() {}

  /**
   * Returns a builder for {@code java -cp ...} followed by {@code arguments}: flags, class name and
   * program arguments.
   */
  public static ProcessBuilder createProcessBuilder(String... arguments) {
    String javaExecutable = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    List<String> command =
        new ArrayList<>(List.of(javaExecutable, "-cp", System.getProperty("java.class.path")));
    command.addAll(List.of(arguments));
    return new ProcessBuilder(command);
  }
}
