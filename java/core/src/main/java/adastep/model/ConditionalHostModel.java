package adastep.model;

import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import java.nio.FloatBuffer;
import java.util.function.LongFunction;

/** Implements {@link HostModel#ofConditional}. */
record ConditionalHostModel(
    ModelSpec spec, Backend backend, String fingerprint, HostModel.ConditionalFunction function)
    implements ScoreModel {
  /** Accepts every condition, because {@code function} interprets it. */
  @Override
  public void checkCondition(Condition condition) {}

  @Override
  public int suggestBatchSize() {
    return Math.max(1, HostModel.SUGGESTED_BATCH_FLOATS / spec.shape().elements());
  }

  @Override
  public Predictor createPredictor(int maxBatchSize) {
    return new HostPredictor(spec.newBatch().moveTo(0, 0, maxBatchSize));
  }

  /** Calls {@code function} once for each run of consecutive samples with one condition. */
  private final class HostPredictor implements Predictor {
    private final FloatBuffer states;
    private final FloatBuffer outputs;
    private LongFunction<Condition> conditions = _ -> Condition.NONE;

    HostPredictor(Batch fullBatch) {
      states = FloatBuffer.allocate(Math.toIntExact(fullBatch.size()));
      outputs = FloatBuffer.allocate(Math.toIntExact(fullBatch.getOutputSize()));
    }

    @Override
    public void setConditions(LongFunction<Condition> newConditions) {
      conditions = newConditions;
    }

    @Override
    public void predict(Batch batch, Level level, Buffer x, Buffer output) {
      int stateSize = (int) batch.getElementsPerSample();
      int outputSize = (int) batch.getOutputElementsPerSample();
      int offset = 0;
      while (offset < batch.getSampleCount()) {
        Condition condition = conditions.apply(batch.getFirstIndex() + offset);
        int count = 1;
        while (offset + count < batch.getSampleCount()
            && conditions.apply(batch.getFirstIndex() + offset + count).equals(condition)) {
          count++;
        }
        x.read((long) offset * stateSize, states.clear().limit(count * stateSize));
        function.predict(states.array(), level, condition, count, outputs.array());
        output.write((long) offset * outputSize, outputs.clear().limit(count * outputSize));
        offset += count;
      }
    }
  }
}
