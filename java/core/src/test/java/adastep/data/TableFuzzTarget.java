package adastep.data;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.data.source.Labels;
import adastep.job.LossProfileFile;
import adastep.job.TimestepParser;
import adastep.testing.Fuzzing;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** Fuzzes the readers of loss profiles, timestep lists and label tables. */
public final class TableFuzzTarget {
  private TableFuzzTarget() {}

  public static List<byte[]> createSeeds() {
    return Stream.of(
            "timestep,loss\n0,1234.5\n500,2.5e-2\n999,0.001\n",
            "\ufeffMy run;\r\n\r\n\"Loss\";\"Timestep\";note\r\n1.234,5;0;\"a;b\"\r\n0,25;10;\r\n",
            "# timestep loss\n0 1.5\n10  0.5\n",
            "800\t450\t5\n",
            "file_name,label\na/1.png,cat\n2.png,dog\n")
        .map(text -> text.getBytes(UTF_8))
        .toList();
  }

  public static void fuzzerTestOneInput(byte[] input) throws IOException {
    Path file = Fuzzing.writeTemporaryFile("table.csv", input);
    Fuzzing.checkParser(input, _ -> LossProfileFile.read(file));
    Fuzzing.checkParser(input, _ -> TimestepParser.readTimesteps(file));
    Fuzzing.checkParser(
        input, bytes -> TimestepParser.parseTimesteps("1," + new String(bytes, UTF_8)));
    Fuzzing.checkParser(
        input, _ -> new Labels().readFile(file, () -> List.of("a/1.png", "b/2.png")));
  }
}
