package adastep.cli.benchmark;

import adastep.api.Model;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Network;
import adastep.backend.OpTime;
import adastep.backend.Program;
import adastep.backend.Purpose;
import adastep.model.Level;
import adastep.model.NoiseScale;
import adastep.model.Predictor;
import java.util.List;

/**
 * The duration of one model call.
 *
 * @param evaluations the network's batch size, which guidance makes twice {@code batch}
 * @param operations in the graph's order, from separate runs; empty for a custom model
 */
public record NetworkTime(
    int batch, int evaluations, double seconds, long flops, List<Operation> operations) {
  /**
   * One operation on the whole batch. {@code share} is its fraction of the total operation time.
   */
  public record Operation(
      String kind,
      String name,
      long flops,
      long bytes,
      double seconds,
      double flopsPerSecond,
      double share) {}

  /** Measures a call with the model's guidance, and its operations if {@code timesOperations}. */
  public static NetworkTime measureNetwork(
      MedianTimer timer, Model model, int batchSize, boolean timesOperations) {
    int evaluationCount = model.getGuidance() > 1 ? 2 * batchSize : batchSize;
    double seconds = measureCall(timer, model, batchSize);
    List<Operation> operations =
        model
            .network()
            .filter(_ -> timesOperations)
            .map(network -> measureOperations(timer, network, evaluationCount))
            .orElse(List.of());
    long flopCount = operations.stream().mapToLong(Operation::flops).sum();
    return new NetworkTime(batchSize, evaluationCount, seconds, flopCount, operations);
  }

  static List<Operation> measureOperations(MedianTimer timer, Network network, int batchSize) {
    try (Program program = network.program(batchSize)) {
      List<OpTime> times = timer.measureOperations(program);
      double totalSeconds = times.stream().mapToDouble(OpTime::seconds).sum();
      return times.stream().map(time -> createOperation(time, totalSeconds)).toList();
    }
  }

  private static Operation createOperation(OpTime time, double totalSeconds) {
    double seconds = time.seconds();
    // An operation that is fused into another has a time of 0.
    double flopsPerSecond = seconds > 0 ? (double) time.flops() / seconds : 0;
    return new Operation(
        time.kind(),
        time.name(),
        time.flops(),
        time.bytes(),
        seconds,
        flopsPerSecond,
        seconds / totalSeconds);
  }

  private static double measureCall(MedianTimer timer, Model model, int batchSize) {
    Backend backend = model.backend();
    Batch batch = model.spec().newBatch().moveTo(0, 0, batchSize);
    NoiseScale scale = model.spec().scale();
    Level level =
        scale.getLevel(
            scale.findNearestTimestep((scale.getMinTimestep() + scale.getMaxTimestep()) / 2));
    try (Predictor predictor = model.createPredictor(batchSize);
        Buffer x = backend.allocate(batch.size());
        Buffer output = backend.allocate(batch.getOutputSize())) {
      predictor.prepare(List.of(level));
      backend.kernels().normal(batch, Purpose.START, 0, x);
      return timer.measureSeconds(() -> predictor.predict(batch, level, x, output));
    }
  }
}
