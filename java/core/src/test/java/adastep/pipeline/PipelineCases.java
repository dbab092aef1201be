package adastep.pipeline;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.api.Model;
import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.model.Condition;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Compares latent pipelines with diffusers', from prompt to pixels in float32. The system property
 * {@code adastep.pipelineFixtures} names a directory of fixtures that replace the committed ones.
 */
public abstract class PipelineCases {
  private static final List<String> FIXTURE_NAMES =
      List.of("sd", "sd-inpainting", "sdxl", "sdxl-refiner", "dit", "ldm-kl", "ldm-vq");

  /** Opens the backend. Each case calls this once, and closes the result. */
  protected abstract Backend openBackend();

  protected Precision getPrecision() {
    return Precision.FLOAT32;
  }

  /** Returns the maximum relative L2 error. */
  protected double getTolerance() {
    return 1e-4;
  }

  @TestFactory
  protected List<DynamicTest> matchesDiffusers(@TempDir Path directory) throws IOException {
    List<DynamicTest> tests = new ArrayList<>();
    String fixtureDirectory = System.getProperty("adastep.pipelineFixtures");
    if (fixtureDirectory == null) {
      for (String name : FIXTURE_NAMES) {
        tests.add(createTest(name, LatentFixture.loadResource(name), directory));
      }
    } else {
      try (Stream<Path> files = Files.list(Path.of(fixtureDirectory))) {
        for (Path file : files.sorted().toList()) {
          LatentFixture fixture = LatentFixture.parse(Files.readString(file));
          tests.add(createTest(file.getFileName().toString(), fixture, directory));
        }
      }
    }
    assertThat(tests).isNotEmpty();
    return tests;
  }

  /**
   * A new program or captured schedule would allocate device memory. On a GPU, the unguided
   * schedule is captured.
   */
  @ParameterizedTest
  @ValueSource(doubles = {1, 7.5})
  protected void changesPromptWithoutAllocatingDeviceMemory(
      double guidance, @TempDir Path directory) throws IOException {
    try (Backend backend = openBackend()) {
      Model model =
          loadModel(LatentFixture.loadResource("sd"), directory, backend)
              .withLatentOutput()
              .withGuidance(guidance);
      Condition cat = Condition.ofPrompt("a cat");
      Condition dog = Condition.ofPrompt("a dog").withGuidance(Math.min(2, guidance));
      // Another sampler fills the model's cache of keys and values, which is device memory too.
      Sampler reference = model.withConditions(List.of(cat, dog)).sampler(Schedule.of(model, 1), 1);
      reference.setListener((_, _) -> {});
      float[] expected = reference.sample(1, 0, 2);
      Sampler sampler = model.sampler(Schedule.of(model, 1), 1);
      sampler.warmUp();
      backend.memory().resetPeak();
      long warmBytes = backend.memory().getAllocatedBytes();
      assertThat(expected)
          .startsWith(sampler.sample(cat, 1, 0, 1))
          .endsWith(sampler.sample(dog, 1, 1, 1));
      assertThat(backend.memory().peakBytes()).isEqualTo(warmBytes);
    }
  }

  private DynamicTest createTest(String name, LatentFixture fixture, Path directory) {
    return DynamicTest.dynamicTest(
        name, () -> checkFixture(name, fixture, directory.resolve(name)));
  }

  private void checkFixture(String name, LatentFixture fixture, Path directory) throws IOException {
    try (Backend backend = openBackend()) {
      Model model = loadModel(fixture, directory, backend);
      for (LatentFixture.Run run : fixture.runs()) {
        List<Condition> conditions = run.createConditions(model.getImageShape());
        // Three samples cover one full and one partial batch.
        int batchSize = Math.min(2, conditions.size());
        try (Sampler sampler =
            model.withConditions(conditions).sampler(run.createSchedule(model), batchSize)) {
          float[] images = sampler.sample(fixture.seed(), 0, conditions.size());
          assertClose(images, Fixture.decodeFloats(run.expected()), getTolerance());
        } catch (AssertionError e) {
          throw new AssertionError(
              "%s, run %d: %s".formatted(name, fixture.runs().indexOf(run), e.getMessage()), e);
        }
      }
    }
  }

  private Model loadModel(LatentFixture fixture, Path directory, Backend backend)
      throws IOException {
    return Model.of(Pipeline.load(fixture.openCheckpoint(directory), backend, getPrecision()));
  }
}
