package adastep.model;

import adastep.backend.Backend;
import java.nio.FloatBuffer;

/**
 * A model that is implemented as a function on Java arrays.
 *
 * @param spec the model's shape, noise scale and prediction type
 * @param backend the device that runs the solver steps between model calls
 * @param fingerprint identifies the model in schedule files
 * @param function evaluates the model
 */
public record HostModel(ModelSpec spec, Backend backend, String fingerprint, Function function)
    implements ScoreModel {
  static final int SUGGESTED_BATCH_FLOATS = 1 << 18;

  /** Evaluates a model on a batch. */
  @FunctionalInterface
  public interface Function {
    /**
     * Computes the model output. The arrays may be longer than the batch.
     *
     * @param x the states, contiguous in sample order
     * @param level the noise level of {@code x}
     * @param firstIndex the index of the first sample
     * @param sampleCount the number of samples
     * @param output receives the output for each sample
     */
    void predict(float[] x, Level level, long firstIndex, int sampleCount, float[] output);
  }

  /** Evaluates a model on samples that share one condition. */
  @FunctionalInterface
  public interface ConditionalFunction {
    /**
     * Computes the model output. The arrays may be longer than the batch.
     *
     * @param x the states, contiguous in sample order
     * @param level the noise level of {@code x}
     * @param condition the request's prompt, label or observation
     * @param sampleCount the number of samples
     * @param output receives the output for each sample
     */
    void predict(float[] x, Level level, Condition condition, int sampleCount, float[] output);
  }

  /**
   * {@return a model whose function receives each request's condition as a value} The function
   * interprets all of its inputs except the image and the mask, which the sampler applies.
   *
   * @param spec the model's shape, noise scale and prediction type
   * @param backend the device that runs the solver steps between model calls
   * @param fingerprint identifies the model in schedule files
   * @param function evaluates the model
   */
  public static ScoreModel ofConditional(
      ModelSpec spec, Backend backend, String fingerprint, ConditionalFunction function) {
    return new ConditionalHostModel(spec, backend, fingerprint, function);
  }

  @Override
  public int suggestBatchSize() {
    return Math.max(1, SUGGESTED_BATCH_FLOATS / spec.shape().elements());
  }

  @Override
  public Predictor createPredictor(int maxBatchSize) {
    var fullBatch = spec.newBatch().moveTo(0, 0, maxBatchSize);
    FloatBuffer states = FloatBuffer.allocate(Math.toIntExact(fullBatch.size()));
    FloatBuffer outputs = FloatBuffer.allocate(Math.toIntExact(fullBatch.getOutputSize()));
    return (batch, level, x, output) -> {
      x.read(0, states.clear().limit((int) batch.size()));
      function.predict(
          states.array(), level, batch.getFirstIndex(), batch.getSampleCount(), outputs.array());
      output.write(0, outputs.clear().limit((int) batch.getOutputSize()));
    };
  }
}
