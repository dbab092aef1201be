package adastep.spi;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.OpTime;
import adastep.backend.Program;
import adastep.backend.Purpose;
import adastep.backend.StepBuffers;
import adastep.graph.Tensor;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import adastep.graph.fusion.OpCost;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Validates each call of a back end's program, and keeps the bound buffers open during the call.
 * Calls do not allocate.
 */
public abstract class DeviceProgram implements Program {
  private final Backend backend;
  private final FusedGraph graph;
  private final List<Map.Entry<String, Tensor>> inputs;
  private final List<Map.Entry<String, Tensor>> outputs;
  private final int batchSize;

  protected DeviceProgram(Backend backend, FusedGraph graph, int batchSize) {
    this.backend = backend;
    this.graph = graph;
    this.inputs = List.copyOf(graph.getSourceGraph().getInputs().entrySet());
    this.outputs = List.copyOf(graph.getSourceGraph().getOutputs().entrySet());
    this.batchSize = batchSize;
  }

  public final Bindings createBindings() {
    return new Bindings(graph.getSourceGraph());
  }

  /** Runs the network on {@code count} samples. */
  public final synchronized void runBatch(int count, Bindings bindings) {
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      acquireBuffers(guard, count, bindings);
      launchBatch(count, bindings);
    }
  }

  /**
   * Captures {@code steps} for batches of the size of {@code batch}, if that is faster on this
   * device. A replay is bit-identical to the separate calls, and is valid until this program is
   * closed.
   *
   * @param stepBindings the bindings of each step's network call, which must not be changed
   *     afterwards
   */
  public final synchronized Optional<CapturedSchedule> captureSchedule(
      Batch batch, List<CapturedSchedule.Step> steps, List<Bindings> stepBindings) {
    int count = batch.getSampleCount();
    List<Buffer> buffers = new ArrayList<>();
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      for (int i = 0; i < steps.size(); i++) {
        Bindings callBindings = stepBindings.get(i);
        acquireBuffers(guard, count, callBindings);
        IntStream.range(0, inputs.size()).mapToObj(callBindings::getInput).forEach(buffers::add);
        IntStream.range(0, outputs.size()).mapToObj(callBindings::getOutput).forEach(buffers::add);
        StepBuffers stepBuffers = steps.get(i).buffers();
        buffers.addAll(stepBuffers.history());
        Stream.of(stepBuffers.x(), stepBuffers.output(), stepBuffers.next(), stepBuffers.record())
            .filter(Objects::nonNull)
            .forEach(buffers::add);
      }
    }
    Lifetime[] lifetimes =
        buffers.stream().map(Buffer::getLifetime).distinct().toArray(Lifetime[]::new);
    getLifetime().beginUse();
    try {
      return captureLaunches(batch, steps, stepBindings)
          .map(capturedSchedule ->
              nextBatch -> replaySchedule(capturedSchedule, count, lifetimes, nextBatch));
    } finally {
      getLifetime().endUse();
    }
  }

  @Override
  public final synchronized List<OpTime> timeOperations() {
    Bindings bindings = createBindings();
    List<Buffer> buffers = new ArrayList<>();
    getLifetime().beginUse();
    try {
      for (Map.Entry<String, Tensor> input : inputs) {
        Batch batch = new Batch(input.getValue().getElementCount()).moveTo(0, 0, batchSize);
        buffers.add(backend.allocate(batch.size()));
        backend.kernels().normal(batch, Purpose.START, 0, buffers.getLast());
        bindings.bindInput(input.getKey(), buffers.getLast(), false);
      }
      for (Map.Entry<String, Tensor> output : outputs) {
        buffers.add(backend.allocate(batchSize * output.getValue().getElementCount()));
        bindings.bindOutput(output.getKey(), buffers.getLast());
      }
      double[] seconds = launchTimed(bindings);
      List<OpTime> operationTimes = new ArrayList<>();
      for (FusedOp op : graph.getOps()) {
        OpCost cost = OpCost.of(op, batchSize);
        operationTimes.add(
            new OpTime(
                cost.kind(),
                cost.name(),
                cost.flops(),
                cost.bytes(),
                seconds[operationTimes.size()]));
      }
      return operationTimes;
    } finally {
      buffers.forEach(Buffer::close);
      getLifetime().endUse();
    }
  }

  @Override
  public final void close() {
    getLifetime().close();
  }

  /** Returns a child of the network's lifetime. */
  protected abstract Lifetime getLifetime();

  /** Implements {@link #runBatch}, on validated buffers that stay open until it returns. */
  protected abstract void launchBatch(int count, Bindings bindings);

  /** Runs a full batch, and returns the duration of each fused operation in seconds. */
  protected abstract double[] launchTimed(Bindings bindings);

  /** Implements {@link #captureSchedule}. */
  protected Optional<CapturedSchedule> captureLaunches(
      Batch batch, List<CapturedSchedule.Step> steps, List<Bindings> stepBindings) {
    return Optional.empty();
  }

  private synchronized void replaySchedule(
      CapturedSchedule capturedSchedule, int count, Lifetime[] bufferLifetimes, Batch batch) {
    if (batch.getSampleCount() != count) {
      throw new BadInputException(
          "count must be the captured batch size " + count + "; got " + batch.getSampleCount());
    }
    try (LifetimeGuard guard = LifetimeGuard.beginScope()) {
      guard.enterLifetime(getLifetime());
      for (Lifetime bufferLifetime : bufferLifetimes) {
        guard.enterLifetime(bufferLifetime);
      }
      capturedSchedule.replayBatch(batch);
    }
  }

  private void acquireBuffers(LifetimeGuard guard, int count, Bindings bindings) {
    if (count < 1 || count > batchSize) {
      throw new BadInputException("count must be in [1, " + batchSize + "]; got " + count);
    }
    guard.enterLifetime(getLifetime());
    for (int i = 0; i < inputs.size(); i++) {
      long floatCount =
          (bindings.isShared(i) ? 1 : count) * inputs.get(i).getValue().getElementCount();
      guard.acquireBuffer(backend, inputs.get(i).getKey(), bindings.getInput(i), floatCount);
    }
    for (int i = 0; i < outputs.size(); i++) {
      long floatCount = count * outputs.get(i).getValue().getElementCount();
      guard.acquireBuffer(backend, outputs.get(i).getKey(), bindings.getOutput(i), floatCount);
    }
  }
}
