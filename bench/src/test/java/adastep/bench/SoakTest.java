package adastep.bench;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

class SoakTest {
  /** Leaking the packed weights in each of 50 iterations would exceed this limit tenfold. */
  private static final long MAX_GROWTH_KB = 40_000;

  @Test
  void repeatedOpenAndCloseDoesNotLeakNativeMemory() throws Exception {
    String javaExecutable = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    Process process =
        new ProcessBuilder(
                javaExecutable,
                "-Xms64m",
                "-Xmx64m",
                "-XX:+AlwaysPreTouch",
                "-XX:TieredStopAtLevel=1",
                "-cp",
                System.getProperty("java.class.path"),
                Soak.class.getName(),
                "100")
            .redirectErrorStream(true)
            .start();
    String output = new String(process.getInputStream().readAllBytes(), UTF_8);
    assertThat(process.waitFor()).as(output).isZero();
    long[] residentKilobytes =
        Pattern.compile("(\\d+) kB")
            .matcher(output)
            .results()
            .mapToLong(match -> Long.parseLong(match.group(1)))
            .toArray();
    assertThat(residentKilobytes).hasSize(10);
    assertThat(residentKilobytes[9] - residentKilobytes[4]).as(output).isLessThan(MAX_GROWTH_KB);
  }
}
