package adastep.cli;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import adastep.features.SeededWeights;
import com.google.gson.Gson;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/** Runs each directory of {@code ../shared/cases} that has a {@code case.json}. */
class SharedCasesTest {
  private static final Path CASES_DIRECTORY =
      Path.of(System.getProperty("adastep.root", ".")).resolve("../shared/cases").normalize();

  /**
   * The content of {@code case.json}: the {@code arguments} of {@code sample} and the relative path
   * {@code model}, or a {@code fid} {@code command}.
   */
  private record Case(List<String> arguments, String model, List<String> command) {}

  @TempDir Path outputDirectory;

  @TestFactory
  List<DynamicTest> createCaseTests() throws IOException {
    assumeTrue(Files.isDirectory(CASES_DIRECTORY), CASES_DIRECTORY + " does not exist");
    try (Stream<Path> directories = Files.list(CASES_DIRECTORY)) {
      List<DynamicTest> tests =
          directories
              .filter(directory -> Files.exists(directory.resolve("case.json")))
              .sorted()
              .map(directory ->
                  DynamicTest.dynamicTest(
                      directory.getFileName().toString(), () -> runCase(directory)))
              .toList();
      assertThat(tests).isNotEmpty();
      return tests;
    }
  }

  private void runCase(Path directory) throws IOException {
    Case testCase =
        new Gson().fromJson(Files.readString(directory.resolve("case.json")), Case.class);
    if (testCase.command == null) {
      checkSamples(directory, testCase);
    } else {
      checkFid(directory, testCase.command);
    }
  }

  /**
   * Runs {@code command}, whose first operand contains feature vectors, or the reference images in
   * another format.
   */
  private void checkFid(Path directory, List<String> command) throws IOException {
    Path weightsFile =
        SeededWeights.saveResNet(
            outputDirectory.resolve("resnet.safetensors"), SeededWeights::generateValues);
    List<Object> arguments = new ArrayList<>(command);
    arguments.set(1, directory.resolve(command.get(1)));
    arguments.set(2, directory.resolve(command.get(2)));
    arguments.addAll(List.of("--device", "cpu", "--weights", weightsFile, "--json"));
    CommandResult result = CommandResult.of(arguments.toArray());
    if (directory.endsWith("low-range-16-bit")) {
      result.assertRejected("--data-range");
    } else if (command.get(1).endsWith(".npz")) {
      assertThat(result.parseJson().get("fid").getAsDouble()).isFinite().isPositive();
    } else {
      assertThat(result.parseJson().get("fid").getAsDouble()).isCloseTo(0, within(1e-3));
    }
  }

  private void checkSamples(Path directory, Case testCase) throws IOException {
    Path outputFile = outputDirectory.resolve(directory.getFileName() + ".npy");
    Path modelPath = testCase.model == null ? directory : directory.resolve(testCase.model);
    List<Object> arguments =
        new ArrayList<>(List.of("sample", "--device", "cpu", "--model", modelPath));
    arguments.addAll(List.of("--noise", directory.resolve("noise.npy"), "--out", outputFile));
    arguments.addAll(testCase.arguments);
    CommandResult.of(arguments.toArray()).assertSucceeded();
    assertClose(
        NpyArrays.readFloats(outputFile),
        NpyArrays.readFloats(directory.resolve("expected.npy")),
        1e-4);
  }
}
