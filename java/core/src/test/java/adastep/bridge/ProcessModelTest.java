package adastep.bridge;

import static adastep.bridge.FakeModelProcesses.HANDSHAKE;
import static adastep.bridge.FakeModelProcesses.buildSendCommand;
import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.AdastepException;
import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.backend.JavaBackend;
import adastep.model.Autoencoder;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.testing.ToyModels;
import adastep.tune.internal.Teacher;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.Locale;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ProcessModelTest {
  private static final String EXTENDED_HANDSHAKE =
      HANDSHAKE.replace("}", ",\"image_shape\":[1,1,2],\"captions\":true,\"features\":true}");

  private final Backend backend = new JavaBackend();

  @TempDir Path directory;

  @AfterEach
  void closeBackend() {
    backend.close();
  }

  @Test
  void matchesInProcessModelDespiteTextOutput() {
    ScoreModel model = startModel(FakeModelProcesses.buildToyCommand());
    // The batch exceeds the pipe buffer and the codec's chunk size.
    assertClose(
        generateSamples(model, 0, 600),
        generateSamples(ToyModels.of(model.spec(), ToyModels.BIMODAL_DENOISER), 0, 600),
        1e-5);
  }

  @Test
  void optionalOperationsLeaveFingerprintUnchanged() {
    Handshake extended = Handshake.parse(EXTENDED_HANDSHAKE);
    Handshake minimal = Handshake.parse(HANDSHAKE);
    assertThat(extended.fingerprint()).isEqualTo(minimal.fingerprint());
    assertThat(extended.imageShape()).contains(Shape.of(1, 1, 2));
    assertThat(minimal.imageShape()).isEmpty();
    assertThatThrownBy(() -> Handshake.parse(EXTENDED_HANDSHAKE.replace("[1,1,2]", "[8,8,3]")))
        .hasMessageContaining("image_shape must be (channels, height, width)");
  }

  @Test
  void readsImagesFeaturesAndCaptions() {
    // The payloads are the little-endian floats 2 and 0.5, once or twice.
    String payload = "\\0\\0\\0\\100\\0\\0\\0\\77";
    String frame = "; printf '\\377adastep\\n%s\\n%s\\377adastep\\n'";
    ProcessModel model =
        ProcessModel.startModel(
            buildSendCommand(EXTENDED_HANDSHAKE)
                + frame.formatted("1 1 1 2", payload)
                + frame.formatted("2 2", payload + payload)
                + "; "
                + buildSendCommand("\"a \\u00e9\"")
                + frame.formatted("1 1", "")
                + "; cat >/dev/null",
            Duration.ofSeconds(30),
            backend);
    Autoencoder decoder = model.getAutoencoder().orElseThrow();
    assertThat(decoder.decode(new float[35])).containsExactly(2, 0.5f);
    float[] samples = new float[70];
    samples[40] = Float.NaN;
    float[] features =
        model
            .createFeatureExtractor(2)
            .orElseThrow()
            .extractFeatures(model.spec().newBatch().moveTo(0, 0, 2), samples)
            .getFirst();
    assertThat(Arrays.toString(features)).isEqualTo("[2.0, 0.5, NaN, NaN]");
    assertThat(model.readCaption(7)).isEqualTo("a \u00e9");
    assertThatThrownBy(() -> decoder.decode(new float[35]))
        .hasMessageContaining("images of shape (1, 1) instead of (1, 1, 1, 2), while decoding");
  }

  @Test
  void requiresFiniteOutputUnlessStateDiverged() {
    ScoreModel model = startModel(FakeModelProcesses.buildToyCommand());
    float[] states = new float[4 * 35];
    states[35] = 2000;
    states[70] = 1e30f;
    states[105] = Float.NaN;
    Buffer x = backend.allocate(states.length);
    Buffer output = backend.allocate(states.length);
    x.write(states);
    model
        .createPredictor(4)
        .predict(
            model.spec().newBatch().moveTo(0, 0, 4), model.spec().scale().getLevel(0.5), x, output);
    float[] predictions = output.toArray();
    assertThat(predictions[0]).isZero();
    assertThat(new Float[] {predictions[35], predictions[70], predictions[105]})
        .containsOnly(Float.NaN);

    assertThatThrownBy(() -> generateSamples(model, 12_998, 4))
        .isInstanceOf(AdastepException.class)
        .hasMessageContainingAll("not finite for sample 13000", "at timestep 1", "| called at 1.0");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "exit 3|exited with code 3",
        "kill -9 $$|exited with code 137",
        "printf '\\377adastep\\n1 7 5\\n'; wait|returned shape (1, 7, 5) for an input of shape (1, 5, 7)",
        "printf '\\377adastep\\n1 5 7\\n%0150d' 0; wait|interleaved with other output"
      })
  void reportsLastOutputAndKillsWorkersOnFailure(String nextCommand, String expectedMessage)
      throws Exception {
    ScoreModel model = startModel(buildServerCommand("read call; seq 9999 >&2; " + nextCommand));
    for (int attempt = 0; attempt < 2; attempt++) {
      assertThatThrownBy(() -> generateSamples(model, 0, 1))
          .isInstanceOf(AdastepException.class)
          .hasMessageContainingAll(expectedMessage, "| 9998\n  | 9999")
          .hasMessageNotContaining("| 9900");
    }
    FakeModelProcesses.awaitWorkerExit(directory.resolve("id"));
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "trap '' TERM; "})
  void timesOutEvenIfModelIgnoresInputOrSigterm(String commandPrefix) throws Exception {
    ScoreModel model =
        ProcessModel.startModel(
            commandPrefix + buildServerCommand("echo running; wait"),
            Duration.ofSeconds(1),
            backend);
    assertThatThrownBy(() -> generateSamples(model, 0, 5000))
        .isInstanceOf(AdastepException.class)
        .hasMessageContaining("did not respond within the timeout of 1 s");
    FakeModelProcesses.awaitWorkerExit(directory.resolve("id"));
  }

  @Test
  void awaitsModelExitAndKillsWorkersOnClose() throws Exception {
    startModel(buildServerCommand("read call; touch '" + directory.resolve("finished") + "'"));
    backend.close();
    assertThat(directory.resolve("finished")).exists();
    FakeModelProcesses.awaitWorkerExit(directory.resolve("id"));
  }

  @Test
  void rejectsCommandWithoutHandshake() {
    assertRejected("no-such-program", "exited with code 127", "not found");
    assertRejected("echo done", "exited with code 0, before the handshake completed", "| done");
    assertRejected(" ", "requires a command");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        ":1,|:2,|protocol must be 1",
        "[5,7]|[5,0]|got [5, 0]",
        "[5,7]|7|invalid handshake",
        "velocity|epsilon|unknown prediction",
        "flow|sigmas|requires a table, or a span",
        "}|,\"table\":[1,0.5]}|sigma at timestep 1 is 0.5",
        "}|,\"table\":[null]}|invalid handshake",
        "}|,\"batch\":0}|batch must be at least 1"
      })
  void rejectsInvalidHandshake(String validText, String invalidText, String expectedMessage) {
    assertRejected(buildSendCommand(HANDSHAKE.replace(validText, invalidText)), expectedMessage);
  }

  @Test
  void fingerprintMatchesStoredScheduleFiles() {
    // The fingerprint hashes the names and the order of the fields.
    String handshake =
        """
        {"protocol":1,"shape":[2],"scale":"sigmas","prediction":"noise","table":[1,2],"span":[1,2],
         "clip":1,"batch":3,"name":"a","latent":true,"network":"b"}
        """;
    assertThat(Handshake.parse(handshake).fingerprint())
        .isEqualTo("8b2347bd-dc30-32a2-8bbc-16ccafca030b");
  }

  @Test
  void fingerprintDependsOnNameButNotBatchSize() {
    assertThat(Handshake.parse(HANDSHAKE).fingerprint())
        .isEqualTo(Handshake.parse(HANDSHAKE.replace("}", ",\"batch\":3}")).fingerprint())
        .isNotEqualTo(Handshake.parse(HANDSHAKE.replace("}", ",\"name\":\"b\"}")).fingerprint());
  }

  @Test
  void pythonHeldOutIndexMatchesTuner() {
    String pythonLiteral =
        String.format(Locale.ROOT, "%,d", Teacher.FIRST_HELD_OUT_INDEX).replace(',', '_');
    assertThat(ProcessModel.readPythonSource())
        .contains("FIRST_HELD_OUT = " + pythonLiteral + "\n");
  }

  private String buildServerCommand(String nextCommand) {
    return String.join(
        "; ",
        FakeModelProcesses.buildWorkerCommand(directory.resolve("id")),
        buildSendCommand(HANDSHAKE),
        nextCommand);
  }

  private ScoreModel startModel(String command) {
    return ProcessModel.startModel(command, Duration.ofMinutes(1), backend);
  }

  private void assertRejected(String command, String... expectedSubstrings) {
    assertThatThrownBy(() -> startModel(command))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(expectedSubstrings);
  }

  private static float[] generateSamples(ScoreModel model, long firstIndex, int sampleCount) {
    Schedule schedule = Schedule.of(model, Solver.DPMPP_2M, Spacing.TRAILING, 3);
    try (Sampler sampler = Sampler.of(model, schedule, sampleCount)) {
      return sampler.sample(1, firstIndex, sampleCount);
    }
  }
}
