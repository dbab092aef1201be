package adastep.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.within;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import javax.xml.parsers.DocumentBuilderFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.w3c.dom.Element;

class BenchCommandTest {
  @TempDir Path directory;

  @Test
  void printsEveryTableAndWritesStandaloneSvg() throws Exception {
    Path plotFile = directory.resolve("roofline.svg");
    Path jsonFile = directory.resolve("bench.json");

    CommandResult result =
        runBench("--sizes", 1000, "--batch", 2, "--steps", 2, "--plot", plotFile, "--out", jsonFile)
            .assertSucceeded();

    assertThat(result.out())
        .containsPattern("copy +1,000 +[\\d.,]+ +[\\d.,]+ +100.0% +[\\d.,]+ +[\\d.,]+ +100.0%")
        .containsPattern("path +1,000 ")
        .containsPattern("% +\\d+ .* attention heads=2, 7x7x192 to 7x7x64")
        .containsPattern("2 steps of ddim +2 ")
        .contains("cold, us", "warm, us", "Ceilings", "Wrote " + plotFile);
    Element svg =
        DocumentBuilderFactory.newDefaultNSInstance()
            .newDocumentBuilder()
            .parse(plotFile.toFile())
            .getDocumentElement();
    assertThat(svg.getNamespaceURI()).isEqualTo("http://www.w3.org/2000/svg");
    assertThat(svg.getTextContent()).contains("convolution", "step", "ceilings");
    assertThatNoException().isThrownBy(() -> OutputKind.ROOFLINE.requireReplaceable(plotFile, ""));
    assertThat(JsonParser.parseString(Files.readString(jsonFile)).getAsJsonObject().keySet())
        .contains("kernels", "network", "sampling", "ceilings");
  }

  @Test
  void operationCostsSumToOneNetworkCall() {
    JsonObject report =
        runBench("--parts", "network,sampling", "--batch", "1,3", "--steps", 2, "--json")
            .parseJson();

    assertThat(report.keySet()).doesNotContain("kernels", "plot");
    List<JsonObject> networkCalls = getObjects(report, "network");
    // From PyTorch's FlopCounterMode, which includes the time embedding and excludes norms.
    assertThat(
            getObjects(networkCalls.get(0), "operations").stream()
                .filter(operation -> !operation.get("kind").getAsString().equals("group norm"))
                .mapToDouble(operation -> getNumber(operation, "flops"))
                .sum())
        .isCloseTo(380_079_104, within(200_000.0));
    assertThat(getNumber(networkCalls.get(1), "flops"))
        .isEqualTo(3 * getNumber(networkCalls.get(0), "flops"));
    assertThat(
            getObjects(networkCalls.get(1), "operations").stream()
                .mapToDouble(operation -> getNumber(operation, "share"))
                .sum())
        .isCloseTo(1, within(1e-9));
    List<JsonObject> samplingRuns = getObjects(report, "sampling");
    assertThat(
            getNumber(samplingRuns.get(1), "imagesPerSecond")
                * getNumber(samplingRuns.get(1), "seconds"))
        .isCloseTo(3, within(1e-9));
    assertThat(getNumber(samplingRuns.get(1), "peakBytes"))
        .isGreaterThan(getNumber(samplingRuns.get(0), "peakBytes"));
  }

  @Test
  void benchmarksConfigDirectoryWithSeededWeights() throws IOException {
    Files.writeString(directory.resolve("scheduler_config.json"), "{}");
    Files.writeString(
        directory.resolve("config.json"),
        """
        {"_class_name": "UNet2DModel", "sample_size": 8, "block_out_channels": [32],
         "down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
        """);

    runBench("--parts", "network", "--model", directory).assertRejected("no weights");
    runBench("--model", "seeded:" + directory.resolve("missing")).assertRejected("missing");
    assertThat(
            runBench("--parts", "network", "--model", "seeded:" + directory)
                .assertSucceeded()
                .out())
        .contains("convolution 3x3, 8x8x3 to 8x8x32");
  }

  @Test
  void benchmarksKernelsWithoutModel() {
    CommandResult result =
        CommandResult.of(
            (Object[])
                ("bench --device java --parts kernels --kernels step --cache warm --seconds 0.001"
                        + " --sizes 100,8589934592 --json")
                    .split(" "));

    assertThat(getObjects(result.parseJson(), "kernels")).hasSize(2);
    assertThat(getObjects(result.parseJson(), "skipped").get(0).keySet())
        .containsExactly("what", "reason");
    assertThat(getObjects(result.parseJson(), "skipped").get(0).get("reason").getAsString())
        .contains("98304 MiB of memory");
  }

  @ParameterizedTest
  @CsvSource({
    "--sizes, 0, got 0",
    "--sizes, 9000000000, got 9000000000",
    "--batch, -1, at least 1",
    "--kernels, fft, fft",
    "--out, roofline.svg, must differ",
    "--plot, /no/such/directory/r.svg, /no/such/directory"
  })
  void rejectsInvalidFlags(String flag, String value, String expectedMessage) {
    runBench(flag, value).assertRejected(expectedMessage);
  }

  @ParameterizedTest
  @CsvSource({"kernels, --plot, r.svg", "kernels, --size, 8x8", "network, --steps, 2"})
  void rejectsFlagsOfUnselectedParts(String part, String flag, String value) {
    runBench("--parts", part, flag, value)
        .assertRejected(flag + " has no effect with --parts " + part);
  }

  private static CommandResult runBench(Object... flags) {
    Stream<Object> defaultArguments = Stream.of("bench", "--device", "cpu", "--seconds", 0.001);
    return CommandResult.of(Stream.concat(defaultArguments, Stream.of(flags)).toArray());
  }

  private static List<JsonObject> getObjects(JsonObject object, String key) {
    return object.getAsJsonArray(key).asList().stream().map(JsonElement::getAsJsonObject).toList();
  }

  private static double getNumber(JsonObject object, String key) {
    return object.get(key).getAsDouble();
  }
}
