package adastep.spark;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Arrays;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;

/** One Spark session for all tests, because starting it takes longer than the tests. */
final class LocalSpark {
  /** Two cores and two attempts per task. Kryo supports fewer types than the default serializer. */
  static final SparkSession SESSION =
      SparkSession.builder()
          .master("local[2,2]")
          .config("spark.driver.host", "127.0.0.1")
          .config("spark.ui.enabled", false)
          .config("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
          .config("spark.sql.shuffle.partitions", 1)
          .config("spark.hadoop.fs.flaky.impl", FlakyFileSystem.class.getName())
          .getOrCreate();

  record Result(int exitCode, String stdout, String stderr) {}

  private LocalSpark() {}

  /**
   * Runs the Spark command with the space-separated {@code arguments}, then {@code extraArguments}.
   */
  static Result runSparkCommand(String arguments, Object... extraArguments) {
    SparkSession.setActiveSession(SESSION);
    return runEntryPoint(adastep.spark.submit.Main::runCommandLine, arguments, extraArguments);
  }

  /** Runs the single-process command line. */
  static Result runLocalCommand(String arguments, Object... extraArguments) {
    return runEntryPoint(adastep.cli.Main::runCommandLine, arguments, extraArguments);
  }

  private interface EntryPoint {
    int runCommandLine(PrintWriter out, PrintWriter err, String... args);
  }

  private static Result runEntryPoint(
      EntryPoint entryPoint, String arguments, Object... extraArguments) {
    StringWriter out = new StringWriter();
    StringWriter err = new StringWriter();
    String[] args =
        Stream.concat(
                Arrays.stream(arguments.split(" ", -1)),
                Arrays.stream(extraArguments).map(String::valueOf))
            .toArray(String[]::new);
    int exitCode =
        entryPoint.runCommandLine(new PrintWriter(out, true), new PrintWriter(err, true), args);
    return new Result(exitCode, out.toString(), err.toString());
  }
}
