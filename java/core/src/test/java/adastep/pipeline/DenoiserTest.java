package adastep.pipeline;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.Progress;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Precision;
import adastep.backend.ReferenceBackend;
import adastep.checkpoint.Checkpoint;
import adastep.graph.Graph;
import adastep.model.Level;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.nn.DenoiserGraph;
import adastep.spi.Bindings;
import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests the inputs that a U-Net passes to its backend. {@link DiffusersCases} tests the outputs.
 */
class DenoiserTest {
  private static final int BUFFER_SIZE = 1 << 12;

  @TempDir Path directory;
  private final RecordingBackend backend = new RecordingBackend();
  private final Buffer x = backend.allocate(BUFFER_SIZE);
  private final Buffer output = backend.allocate(BUFFER_SIZE);

  @Test
  void builtInModelFingerprintIsStable() {
    Denoiser mnist =
        Denoiser.load(Checkpoint.open("mnist", Progress.NONE), backend, Precision.FLOAT32);
    assertThat(mnist.spec().shape()).isEqualTo(Shape.of(1, 28, 28));
    assertThat(mnist.getClassCount()).isZero();
    // Stored schedule files contain this value.
    assertThat(mnist.fingerprint()).isEqualTo("10e82be71834d351");
  }

  @Test
  void rejectsMissingOutOfRangeOrUnsupportedLabels() throws IOException {
    Denoiser conditionalModel = loadModel("improved");
    assertThat(conditionalModel.getClassCount()).isEqualTo(5);
    assertThatThrownBy(() -> conditionalModel.createPredictor(1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("label from 0 to 4");
    assertThatThrownBy(
            () -> computeConditioningRows(conditionalModel.withLabels(sampleIndex -> 5), 0, 0, 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("label must be in [0, 4]");
    assertThatThrownBy(() -> loadModel("original").withLabels(sampleIndex -> 0))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("takes no label");
  }

  @Test
  void rejectsLabelOutsideLearnedTimestepTable() throws IOException {
    Fixture fixture = Fixture.loadResource("learned-time");
    fixture.network().addProperty("class_embed_type", "timestep");
    fixture.network().remove("num_class_embeds");
    int rowCount = fixture.network().get("num_train_timesteps").getAsInt();
    Denoiser model = Denoiser.load(fixture.openCheckpoint(directory), backend, Precision.FLOAT32);
    assertThat(computeConditioningRows(model.withLabels(_ -> rowCount - 1), 0, 0, 1))
        .doesNotContain(Float.NaN);
    assertThatThrownBy(() -> computeConditioningRows(model.withLabels(_ -> rowCount), 0, 0, 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("label must be an integer in [0, " + (rowCount - 1) + "]");
  }

  @Test
  void viewCanBeRelabeled() throws IOException {
    Denoiser model = loadModel("improved");
    ScoreModel view = model.withLabels(sampleIndex -> 1);
    assertThat(view.getClassCount()).isEqualTo(5);
    assertThat(computeConditioningRows(view.withLabels(sampleIndex -> 2), 9, 0, 1))
        .isEqualTo(computeConditioningRows(model.withLabels(sampleIndex -> 2), 9, 0, 1));
  }

  @Test
  void rowDependsOnSampleIndexOnly() throws IOException {
    ScoreModel model = loadModel("improved").withLabels(sampleIndex -> (int) (sampleIndex / 2 % 5));
    float[] singleRow = computeConditioningRows(model, 300, 4, 1);
    assertThat(computeConditioningRows(model, 300, 4, 2)).as("one shared row").isEqualTo(singleRow);
    float[] mixedRows = computeConditioningRows(model, 300, 3, 2);
    assertThat(Arrays.copyOfRange(mixedRows, singleRow.length, mixedRows.length))
        .isEqualTo(singleRow);
    assertThat(Arrays.copyOf(mixedRows, singleRow.length)).isNotEqualTo(singleRow);
  }

  @Test
  void rowsAreUnchangedAfterCacheEviction() throws IOException {
    ScoreModel model = loadModel("improved").withLabels(sampleIndex -> (int) sampleIndex);
    List<float[]> expectedRows = new ArrayList<>();
    for (int timestep = 0; timestep < 300; timestep++) {
      expectedRows.add(computeConditioningRows(model, timestep, 0, 5));
    }
    for (int timestep = 299; timestep >= 0; timestep--) {
      assertThat(computeConditioningRows(model, timestep, 0, 5))
          .isEqualTo(expectedRows.get(timestep));
    }
  }

  @Test
  void preparedAndUnpreparedLevelsHaveEqualRows() throws IOException {
    Denoiser model = loadModel("original");
    Predictor predictor = model.createPredictor(1);
    for (List<Integer> timesteps : List.of(List.of(9, 7), List.of(7, 5, 9), List.of(5))) {
      predictor.prepare(timesteps.stream().map(t -> model.spec().scale().getLevel(t)).toList());
      for (int timestep : List.of(5, 7, 9)) {
        float[] expected = computeConditioningRows(model, timestep, 0, 1);
        predictor.predict(
            model.spec().newBatch(), model.spec().scale().getLevel(timestep), x, output);
        assertThat(backend.readConditioningRows()).isEqualTo(expected);
      }
    }
  }

  @Test
  void predictAllocatesNoHeapMemory() throws IOException {
    backend.runsEmbedding = false;
    ThreadMXBean threadBean = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    for (ScoreModel model :
        List.of(loadModel("original"), loadModel("improved").withLabels(i -> (int) i))) {
      Predictor predictor = model.createPredictor(5);
      Batch batch = model.spec().newBatch().moveTo(0, 0, 5);
      Level preparedLevel = model.spec().scale().getLevel(0);
      predictor.prepare(List.of(preparedLevel));
      long minBytes = Long.MAX_VALUE;
      // Uses the minimum over iterations, since class loading and JIT compilation also allocate.
      for (int iteration = 1; iteration < 20; iteration++) {
        long startBytes = threadBean.getCurrentThreadAllocatedBytes();
        predictor.predict(batch, preparedLevel, x, output);
        predictor.predict(batch, model.spec().scale().getLevel(iteration), x, output);
        minBytes = Math.min(minBytes, threadBean.getCurrentThreadAllocatedBytes() - startBytes);
      }
      assertThat(minBytes).isZero();
    }
  }

  @Test
  void closingTheModelClosesItsPredictors() throws IOException {
    Denoiser model = loadModel("original");
    Predictor predictor = model.createPredictor(1);
    Batch batch = model.spec().newBatch();
    Level level = model.spec().scale().getLevel(1);
    predictor.predict(batch, level, x, output);
    model.close();
    model.close();
    assertThat(backend.conditioning.getLifetime().isClosed()).isTrue();
    assertThatThrownBy(() -> predictor.predict(batch, level, x, output))
        .hasMessageContaining("closed");
    assertThatThrownBy(() -> model.createPredictor(1)).hasMessageContaining("closed");
  }

  private Denoiser loadModel(String fixtureName) throws IOException {
    return Denoiser.load(
        Fixture.loadResource(fixtureName).openCheckpoint(directory), backend, Precision.FLOAT32);
  }

  private float[] computeConditioningRows(
      ScoreModel model, int timestep, long firstIndex, int sampleCount) {
    try (Predictor predictor = model.createPredictor(sampleCount)) {
      Batch batch = model.spec().newBatch().moveTo(0, firstIndex, sampleCount);
      predictor.predict(batch, model.spec().scale().getLevel(timestep), x, output);
      return backend.readConditioningRows();
    }
  }

  /** Runs only the embedding, and records the conditioning of the last denoiser call. */
  private static final class RecordingBackend extends ReferenceBackend {
    private boolean runsEmbedding = true;
    private Buffer conditioning;
    private long floatCount;

    @Override
    protected void runGraph(Graph graph, int sampleCount, Bindings bindings) {
      if (graph.getInputs().containsKey(DenoiserGraph.SAMPLE)) {
        conditioning = bindings.getInput(0);
        floatCount =
            (bindings.isShared(0) ? 1 : sampleCount)
                * graph.getInputs().get(DenoiserGraph.CONDITIONING).getElementCount();
      } else if (runsEmbedding) {
        super.runGraph(graph, sampleCount, bindings);
      }
    }

    float[] readConditioningRows() {
      return conditioning.slice(0, floatCount).toArray();
    }
  }
}
