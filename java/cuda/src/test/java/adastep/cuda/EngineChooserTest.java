package adastep.cuda;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.AdastepException;
import adastep.backend.OpCase;
import adastep.backend.Precision;
import adastep.cuda.EngineLibraries.Engine;
import adastep.graph.Window;
import adastep.spi.DeviceProgram;
import java.io.IOException;
import java.io.StringReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.Properties;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Engine selection with faulty engines, on the emulated device. */
class EngineChooserTest {
  private static final OpCase GRAPH = Graphs.createConvolution(Window.SAME_3X3, 5, 8);

  private enum EngineBehavior {
    CORRECT,
    UNSUPPORTED,
    UNCAPTURABLE,
    DISCARDS_NAN
  }

  @TempDir Path directory;
  private final List<String> boundEngines = new ArrayList<>();

  @Test
  void skipsFaultyEnginesAndCachesFastest() throws IOException {
    Path cacheFile = directory.resolve("new/engines");
    List<EngineBehavior> fusedBehaviors =
        List.of(
            EngineBehavior.UNSUPPORTED,
            EngineBehavior.DISCARDS_NAN,
            EngineBehavior.UNCAPTURABLE,
            EngineBehavior.CORRECT);
    assertGraphRuns(cacheFile, fusedBehaviors, List.of(EngineBehavior.UNSUPPORTED));
    assertThat(Files.readString(cacheFile)).contains("=fused 3");

    boundEngines.clear();
    assertGraphRuns(cacheFile, fusedBehaviors, List.of(EngineBehavior.CORRECT));
    assertThat(boundEngines).containsOnly("fused 3");
  }

  @Test
  void retunesWithStaleCorruptOrUnwritableCache() throws IOException {
    Path cacheFile = directory.resolve("engines");
    assertGraphRuns(cacheFile, List.of(EngineBehavior.CORRECT), List.of());
    assertGraphRuns(
        cacheFile, List.of(), List.of(EngineBehavior.UNSUPPORTED, EngineBehavior.CORRECT));
    assertThat(Files.readString(cacheFile)).contains("=bare 1");

    Files.writeString(cacheFile, "\\uZZ");
    assertGraphRuns(cacheFile, List.of(), List.of(EngineBehavior.CORRECT));
    assertThat(Files.readString(cacheFile)).contains("=bare 0");
    assertGraphRuns(cacheFile.resolve("below-a-file"), List.of(), List.of(EngineBehavior.CORRECT));
  }

  @Test
  void writesPersistentCacheKeyFormat() throws IOException {
    Path cacheFile = directory.resolve("engines");
    assertGraphRuns(cacheFile, List.of(EngineBehavior.CORRECT), List.of());
    Properties choices = new Properties();
    choices.load(new StringReader(Files.readString(cacheFile)));
    assertThat(choices)
        .containsOnlyKeys(
            "host emulation, test, Problem[convolution=PlainConvolution[elementBytes=2, "
                + "images=1, height=1, width=5, channels=8, outputs=8, rows=3, columns=3, "
                + "stride=1, padTop=1, padLeft=1], "
                + "epilogue=Epilogue[bias=true, residualScale=1.0]]");
  }

  @Test
  void reportsLastFailureWhenNoEngineRuns() {
    assertThatThrownBy(() ->
            assertGraphRuns(
                directory.resolve("engines"), List.of(), List.of(EngineBehavior.UNSUPPORTED)))
        .isInstanceOf(AdastepException.class)
        .hasMessageContaining("no engine supports")
        .hasMessageEndingWith("test error 3000: not supported");
  }

  private void assertGraphRuns(
      Path cacheFile, List<EngineBehavior> fusedBehaviors, List<EngineBehavior> unfusedBehaviors) {
    EngineLibraries libraries = new StubLibraries(fusedBehaviors, unfusedBehaviors);
    try (CudaBackend backend =
        CudaBackend.open(
            0,
            OptionalLong.empty(),
            libraries,
            new EngineCache(cacheFile),
            BlockTuner.LIBRARY_SELECTION)) {
      DeviceProgram program = GRAPH.loadNetwork(backend, Precision.FLOAT16).program(1);
      OpCase.Inputs inputs = GRAPH.generateInputs(1, true);
      assertClose(
          GRAPH.runProgram(backend, program, inputs),
          GRAPH.computeReference(inputs),
          CudaCases.HALF_OP_TOLERANCE);
    }
  }

  private final class StubLibraries implements EngineLibraries {
    private final List<EngineBehavior> fusedBehaviors;
    private final List<EngineBehavior> unfusedBehaviors;

    StubLibraries(List<EngineBehavior> fusedBehaviors, List<EngineBehavior> unfusedBehaviors) {
      this.fusedBehaviors = fusedBehaviors;
      this.unfusedBehaviors = unfusedBehaviors;
    }

    @Override
    public String loadLibraries() {
      return "test";
    }

    @Override
    public EngineProvider openEngines(CudaStream stream, ResourceStack cleanup) {
      return (shape, epilogue) -> {
        Engine referenceEngine = ReferenceLibraries.createEngine(stream, shape, epilogue);
        List<EngineBehavior> behaviors = epilogue.hasBias() ? fusedBehaviors : unfusedBehaviors;
        String strategyPrefix = epilogue.hasBias() ? "fused " : "bare ";
        return IntStream.range(0, behaviors.size())
            .mapToObj(
                i -> createEngine(strategyPrefix + i, behaviors.get(i), stream, referenceEngine))
            .toList();
      };
    }

    private Engine createEngine(
        String engineName, EngineBehavior behavior, CudaStream stream, Engine referenceEngine) {
      return operands -> {
        boundEngines.add(engineName);
        Runnable launch = referenceEngine.bindOperands(operands);
        return switch (behavior) {
          case CORRECT -> launch;
          case UNSUPPORTED -> throw new CudaException("test", 3000, "not supported");
          case DISCARDS_NAN -> () -> stream.fillBytes(operands.outputAddress(), 0, Float.BYTES);
          case UNCAPTURABLE ->
              () -> {
                launch.run();
                stream.synchronizeStream();
              };
        };
      };
    }
  }
}
