package adastep.pipeline;

import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import adastep.model.Level;
import adastep.model.Predictor;
import java.util.List;

/** Applies a consistency model's input and output scaling around the raw network. */
final class ConsistencyPredictor implements Predictor {
  /** The network's timestep is this multiple of {@code ln(sigma)}. */
  private static final double TIMESTEP_SCALE = 250;

  private final Backend backend;
  private final ConsistencyConfig config;
  private final Predictor network;
  private final Buffer memory;
  private final Buffer networkInput;
  private final Buffer networkOutput;

  /**
   * Takes ownership of {@code network}. {@code elementCount} is the element count of a full batch.
   */
  ConsistencyPredictor(
      Backend backend, ConsistencyConfig config, Predictor network, long elementCount) {
    this.backend = backend;
    this.config = config;
    this.network = network;
    long alignedSize = Math.ceilDiv(elementCount, 64) * 64;
    try {
      memory = backend.allocate(2 * alignedSize);
    } catch (RuntimeException e) {
      network.close();
      throw e;
    }
    networkInput = memory.slice(0, elementCount);
    networkOutput = memory.slice(alignedSize, elementCount);
  }

  @Override
  public void prepare(List<Level> levels) {
    network.prepare(levels.stream().map(ConsistencyPredictor::toNetworkLevel).toList());
  }

  @Override
  public void predict(Batch batch, Level level, Buffer x, Buffer output) {
    double sigmaData = config.sigmaData();
    double inputScale = 1 / Math.hypot(level.sigma(), sigmaData);
    double sigmaOffset = level.sigma() - config.sigmaMin();
    double skipScale = sigmaData * sigmaData / (sigmaOffset * sigmaOffset + sigmaData * sigmaData);
    backend
        .kernels()
        .step(
            batch,
            StepRow.of(inputScale, 0, 0),
            new StepBuffers(x, null, networkInput, List.of(), null));
    network.predict(batch, toNetworkLevel(level), networkInput, networkOutput);
    backend
        .kernels()
        .step(
            batch,
            StepRow.of(skipScale, sigmaOffset * sigmaData * inputScale, 0),
            new StepBuffers(x, networkOutput, output, List.of(), null));
  }

  @Override
  public void close() {
    network.close();
    memory.close();
  }

  private static Level toNetworkLevel(Level level) {
    return new Level(level.alpha(), level.sigma(), TIMESTEP_SCALE * Math.log(level.sigma()));
  }
}
