package adastep.data;

import static java.nio.charset.StandardCharsets.UTF_16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.io.CsvTable;
import adastep.job.LossProfileFile;
import adastep.job.TimestepParser;
import adastep.schedule.LossProfile;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TablesTest {
  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "timestep,loss\n0,1234.5\n500,0.025\n",
        "\ufeff\"Timestep\",\"LOSS\"\r\n\"500\",\"2.5E-02\"\r\n0,\"1,234.50\"",
        "sep=;\nMy run, at last;\n;\n\nloss;note;time step\n1.234,5;\"a;b\";0\n;;\n0,025;;500\n",
        "timestep,loss\n0,\"1234,5\"\n500,\"0,025\"\n",
        "timestep\tloss\t\n 0 \t1\u00a0234,5\t\n500,0\t,025\t\n",
        ",timestep,loss\n0,0,1234.5\n1,500,0.025\n",
        "# timestep loss\n0.0e+00  1.2345e+03\n5.0e+02 2.5e-02\n",
        "My run\n0;1234,5\n500;0,025\n",
        "timestep,loss\r0,1234.5\r500,0.025\r"
      })
  void readsProfileInEveryCsvDialect(String text) throws IOException {
    LossProfile profile = LossProfileFile.read(writeTable(text));
    assertThat(profile.getTimesteps()).containsExactly(0, 500);
    assertThat(profile.getLosses()).containsExactly(1234.5, 0.025);
  }

  @Test
  void readsUtf16Profile() throws IOException {
    Path file =
        Files.writeString(directory.resolve("loss.txt"), "timestep\tloss\r\n7\t0,5\r\n", UTF_16);
    assertThat(LossProfileFile.read(file).getLosses()).containsExactly(0.5);
  }

  @Test
  void profileRoundTripIsBitExact() {
    double[] losses = new Random(1).doubles(500, -30, 30).map(Math::exp).toArray();
    Path file = directory.resolve("loss.csv");
    LossProfileFile.write(
        file, LossProfile.of(IntStream.range(0, 500).asDoubleStream().toArray(), losses));
    assertThat(file).content().startsWith("timestep,loss\n0,");
    assertThat(LossProfileFile.read(file).getLosses()).containsExactly(losses);
  }

  @Test
  void rejectsAmbiguousProfileWithLineNumber() {
    assertRejected("timestep,loss\n0,1,5\n", "line 2", "more cells than the header");
    assertRejected(
        "timestep;loss\n\n0;1,234\n", "line 3", "'1,234' may be a fraction or thousands");
    assertRejected("timestep;loss\n0;1.234\n", "line 2", "'1.234' may be");
    assertRejected("timestep;loss\n0;0.5\n1;0,25\n", "line 3", "inconsistent decimal mark");
    assertRejected("timestep,loss\n0,#DIV/0!\n", "line 2", "is not a number");
    assertRejected("timestep,loss\n0,1\n#REF!,2\n", "line 3", "is not a number");
    assertRejected("timestep,loss\n0,1\n1,\n", "line 3", "the loss is missing");
    assertRejected("timestep,loss,loss\n0,1,2\n", "line 1", "more than one column");
    assertRejected("loss,step\n0.5,1\n", "line 1", "timestep");
    assertRejected("timestep,loss\n5,1\n5,2\n", "timestep 5 is repeated");
    assertRejected("timestep,loss\n", "empty");
    assertRejected("PK\3\4\0\0", "save it as CSV");
    assertRejected("1,".repeat(CsvTable.MAX_CELLS + 1), "limit");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "800,450,5\n",
        "800; 450; 5;",
        "800\r\n\r\n450\r\n5\r\n",
        "[800, 450, 5]\n",
        "Best so far\nTimesteps\n800,0\n450,0\n5,0\n",
        "step,Timestep\n1,800\n2,450\n3,5\n"
      })
  void readsTimestepsFromFile(String text) throws IOException {
    assertThat(TimestepParser.parseTimesteps(writeTable(text).toString()))
        .containsExactly(800, 450, 5);
  }

  @ParameterizedTest
  @ValueSource(strings = {"800,450,5", "[800, 450, 5]", "800 450 5", "800,0;450;5", "8e2,450.0,5,"})
  void parsesInlineTimesteps(String text) {
    assertThat(TimestepParser.parseTimesteps(text)).containsExactly(800, 450, 5);
  }

  @Test
  void rejectsInvalidTimesteps() {
    assertThatThrownBy(() -> TimestepParser.parseTimesteps("800,4o0"))
        .hasMessageContaining("'4o0'");
    assertThatThrownBy(() -> TimestepParser.readTimesteps(writeTable("8o0\n5\n")))
        .hasMessageContaining("'8o0'");
    assertThatThrownBy(() -> TimestepParser.parseTimesteps(" ")).hasMessageContaining("empty");
    assertThatThrownBy(() -> TimestepParser.parseTimesteps("absent.csv"))
        .hasMessageContaining("no such file");
    assertThatThrownBy(() -> TimestepParser.readTimesteps(writeTable("1,800\n2,450\n")))
        .hasMessageContaining("several columns");
  }

  private void assertRejected(String text, String... expectedSubstrings) {
    assertThatThrownBy(() -> LossProfileFile.read(writeTable(text)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("table.csv")
        .hasMessageContainingAll(expectedSubstrings);
  }

  private Path writeTable(String text) throws IOException {
    return Files.writeString(directory.resolve("table.csv"), text);
  }
}
