package adastep.pipeline;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.StepBuffers;
import adastep.model.Level;
import adastep.model.Predictor;
import adastep.nn.DenoiserGraph;
import adastep.spi.Bindings;
import adastep.spi.CapturedSchedule;
import adastep.spi.CapturingPredictor;
import adastep.spi.DeviceNetwork;
import adastep.spi.DeviceProgram;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/** Runs a denoiser's program, with a timestep and a {@link Conditioning} for each sample. */
public final class DenoiserPredictor implements Predictor, CapturingPredictor {
  private final Backend backend;
  private final LongFunction<Conditioning> conditioningFunction;
  private final int maxBatchSize;
  private final int embeddingWidth;
  private final DeviceProgram program;
  private final Bindings bindings;
  private final ConditioningInputs inputs;
  private final double[] sampleTimesteps;
  private final Conditioning[] sampleConditionings;
  private final Lifetime lifetime;
  private @Nullable Buffer stackMemory;

  DenoiserPredictor(
      Backend backend,
      DeviceNetwork network,
      ConditioningSource source,
      LongFunction<Conditioning> conditioningFunction,
      int maxBatchSize) {
    ConditioningInputs.checkBatchSize(source, maxBatchSize);
    this.backend = backend;
    this.conditioningFunction = conditioningFunction;
    this.maxBatchSize = maxBatchSize;
    embeddingWidth = source.embeddings.rowWidth;
    program = network.program(maxBatchSize);
    bindings = program.createBindings();
    try {
      sampleTimesteps = new double[maxBatchSize];
      sampleConditionings = new Conditioning[maxBatchSize];
      inputs = new ConditioningInputs(backend, source, maxBatchSize);
    } catch (RuntimeException | OutOfMemoryError e) {
      program.close();
      throw e;
    }
    lifetime = network.getLifetime().createChild("predictor", this::releaseBuffers);
  }

  @Override
  public void prepare(List<Level> levels) {
    lifetime.beginUse();
    try {
      inputs.prepareLevels(levels);
    } finally {
      lifetime.endUse();
    }
  }

  /**
   * Calls the network on {@code count} samples. Sample {@code i} of {@code x} has {@code
   * timesteps[i]} and {@code conditionings[i]}.
   */
  public void predictSamples(
      int count, double[] timesteps, Conditioning[] conditionings, Buffer x, Buffer output) {
    checkCount(count);
    lifetime.beginUse();
    try {
      inputs.bindCall(count, timesteps, conditionings, bindings);
      program.runBatch(count, bindSamples(bindings, x, output));
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public void predict(Batch batch, Level level, Buffer x, Buffer output) {
    selectConditionings(batch);
    Arrays.fill(sampleTimesteps, 0, batch.getSampleCount(), level.time());
    predictSamples(batch.getSampleCount(), sampleTimesteps, sampleConditionings, x, output);
  }

  /** Concatenates the states of {@code calls} into one batch. */
  @Override
  public void predictAll(Batch batch, List<Call> calls) {
    int count = batch.getSampleCount();
    long totalCount = (long) calls.size() * count;
    if (calls.size() < 2
        || totalCount > maxBatchSize
        || totalCount * embeddingWidth > ConditioningInputs.MAX_TABLE_FLOATS) {
      Predictor.super.predictAll(batch, calls);
      return;
    }
    selectConditionings(batch);
    lifetime.beginUse();
    try {
      Buffer memory = getOrAllocateStackMemory(batch);
      Buffer x = memory.slice(0, totalCount * batch.getElementsPerSample());
      Buffer output = memory.slice(x.size(), totalCount * batch.getOutputElementsPerSample());
      for (int i = 0; i < calls.size(); i++) {
        Call call = calls.get(i);
        Arrays.fill(sampleTimesteps, i * count, (i + 1) * count, call.level().time());
        System.arraycopy(sampleConditionings, 0, sampleConditionings, i * count, count);
        backend
            .kernels()
            .copyBuffer(call.x().slice(0, batch.size()), x.slice(i * batch.size(), batch.size()));
      }
      predictSamples((int) totalCount, sampleTimesteps, sampleConditionings, x, output);
      for (int i = 0; i < calls.size(); i++) {
        backend
            .kernels()
            .copyBuffer(
                output.slice(i * batch.getOutputSize(), batch.getOutputSize()),
                calls.get(i).output());
      }
    } finally {
      lifetime.endUse();
    }
  }

  /** Conditions change with the batch, so each replay first writes those of all its steps. */
  @Override
  public Optional<CapturedSchedule> captureSchedule(
      Batch batch, List<CapturedSchedule.Step> steps) {
    lifetime.beginUse();
    try {
      if (!inputs.reserveSchedule(steps.size(), batch.getSampleCount())) {
        return Optional.empty();
      }
      List<Bindings> stepBindings = new ArrayList<>();
      for (int i = 0; i < steps.size(); i++) {
        StepBuffers buffers = steps.get(i).buffers();
        Buffer output = Objects.requireNonNull(buffers.output());
        stepBindings.add(bindSamples(program.createBindings(), buffers.x(), output));
        inputs.bindStep(i, stepBindings.getLast());
      }
      Optional<CapturedSchedule> schedule = program.captureSchedule(batch, steps, stepBindings);
      if (schedule.isEmpty()) {
        inputs.releaseSchedule();
      }
      return schedule.map(launches -> nextBatch -> replaySchedule(launches, nextBatch));
    } finally {
      lifetime.endUse();
    }
  }

  @Override
  public void close() {
    lifetime.close();
  }

  private void replaySchedule(CapturedSchedule schedule, Batch batch) {
    selectConditionings(batch);
    lifetime.beginUse();
    try {
      inputs.writeSchedule(batch.getSampleCount(), sampleConditionings);
      schedule.replayBatch(batch);
    } finally {
      lifetime.endUse();
    }
  }

  private void selectConditionings(Batch batch) {
    checkCount(batch.getSampleCount());
    for (int i = 0; i < batch.getSampleCount(); i++) {
      sampleConditionings[i] = conditioningFunction.apply(batch.getFirstIndex() + i);
    }
  }

  private void checkCount(int count) {
    if (count < 1 || count > maxBatchSize) {
      throw new BadInputException(
          "count must be positive and at most the predictor's batch size %d; got %d"
              .formatted(maxBatchSize, count));
    }
  }

  private static Bindings bindSamples(Bindings target, Buffer x, Buffer output) {
    return target
        .bindInput(DenoiserGraph.SAMPLE, x, false)
        .bindOutput(DenoiserGraph.PREDICTION, output);
  }

  /** Returns memory for a full batch of states and outputs, allocated on first use. */
  private Buffer getOrAllocateStackMemory(Batch batch) {
    if (stackMemory == null) {
      stackMemory =
          backend.allocate(
              maxBatchSize * (batch.getElementsPerSample() + batch.getOutputElementsPerSample()));
    }
    return stackMemory;
  }

  private void releaseBuffers() {
    if (stackMemory != null) {
      stackMemory.close();
    }
    program.close();
    inputs.close();
  }
}
