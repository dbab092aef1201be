package adastep.solver;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.BatchSize;
import adastep.backend.Buffer;
import adastep.data.ImageSink;
import adastep.data.Pictures;
import adastep.model.Condition;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.solver.internal.BatchRunner;
import adastep.solver.internal.CallGuard;
import adastep.solver.internal.OutputDecoder;
import adastep.solver.internal.RequestConditions;
import adastep.solver.internal.ScheduleValidator;
import adastep.solver.internal.Staging;
import adastep.solver.internal.StepTable;
import adastep.spi.AsyncReadback;
import java.awt.image.BufferedImage;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Samples one model with one schedule. For a given seed, sample {@code i} has the same noise for
 * any batch size and device. Samples have the model's {@linkplain ScoreModel#getOutputShape output
 * shape}, so latents are decoded. One thread may sample at a time; any thread may cancel or close.
 */
public final class Sampler implements AutoCloseable {
  private final ScoreModel model;
  private final int capacity;
  private final Shape outputShape;
  private final int elementCount;
  private final RequestConditions conditions;
  private final BatchRunner runner;
  private final @Nullable AsyncReadback readback;
  private final Lifetime lifetime;
  private final CallGuard guard;
  private final OutputDecoder outputDecoder;

  Sampler(ScoreModel model, Schedule schedule, StepTable table, int batchSize, Lifetime owner) {
    this.model = model;
    this.capacity = batchSize;
    this.outputShape = model.getOutputShape();
    this.elementCount = outputShape.elements();
    this.conditions = new RequestConditions(model, schedule);
    this.lifetime = owner.createChild("sampler", () -> {});
    this.guard = new CallGuard(lifetime, model.backend());
    try {
      this.outputDecoder = new OutputDecoder(model, schedule.solver(), guard);
      this.runner = new BatchRunner(model, schedule, table, conditions, batchSize, guard, lifetime);
      this.readback =
          runner.getX() instanceof AsyncReadback.Source source ? source.createReadback() : null;
    } catch (RuntimeException e) {
      lifetime.close();
      throw e;
    }
  }

  /**
   * {@return a sampler that is closed automatically when the model's backend closes}
   *
   * @param model the model to sample
   * @param schedule a schedule for the noise levels of {@code model}
   * @param batchSize the maximum number of samples per model call
   */
  public static Sampler of(ScoreModel model, Schedule schedule, int batchSize) {
    return of(model, schedule, batchSize, model.backend().getLifetime());
  }

  /**
   * {@return a sampler that is closed automatically when {@code owner} closes}
   *
   * @param model the model to sample
   * @param schedule a schedule for the noise levels of {@code model}
   * @param batchSize the maximum number of samples per model call
   * @param owner the parent lifetime
   */
  public static Sampler of(ScoreModel model, Schedule schedule, int batchSize, Lifetime owner) {
    StepTable table = createValidatedTable(model, schedule);
    return BatchSize.allocateExactSize(
        batchSize,
        allocatedBatchSize -> new Sampler(model, schedule, table, allocatedBatchSize, owner),
        Sampler::close);
  }

  /**
   * {@return a sampler with the model's suggested batch size, reduced to fit device memory}
   *
   * @param model the model to sample
   * @param schedule a schedule for the noise levels of {@code model}
   * @param count the expected number of samples, which limits the batch size
   */
  public static Sampler forCount(ScoreModel model, Schedule schedule, long count) {
    checkRange(0, count);
    StepTable table = createValidatedTable(model, schedule);
    return BatchSize.atMost(
        (int) Math.min(count, model.suggestBatchSize()),
        allocatedBatchSize ->
            new Sampler(model, schedule, table, allocatedBatchSize, model.backend().getLifetime()));
  }

  /** {@return the maximum number of samples per model call} */
  public int getBatchSize() {
    return capacity;
  }

  /**
   * Passes samples {@code first} to {@code first + count - 1} to {@code sink}, in order.
   *
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @param count the number of samples, at least 1
   * @param sink receives the samples, and is aborted on failure
   */
  public void sample(long seed, long first, long count, ImageSink sink) {
    sample(seed, first, count, null, sink);
  }

  /**
   * Samples as {@link #sample(long, long, long, ImageSink)} does, from the given initial noise.
   *
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @param count the number of samples, at least 1
   * @param noise the initial noise, or null to generate it from {@code seed}
   * @param sink receives the samples, and is aborted on failure
   */
  public void sample(
      long seed, long first, long count, @Nullable StartingNoise noise, ImageSink sink) {
    sampleToSink(Condition.NONE, seed, first, count, noise, sink);
  }

  /**
   * Samples as {@link #sample(long, long, long, ImageSink)} does, with one condition.
   *
   * @param condition replaces the model's conditions for all samples of this call
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @param count the number of samples, at least 1
   * @param sink receives the samples, and is aborted on failure
   */
  public void sample(Condition condition, long seed, long first, long count, ImageSink sink) {
    sampleToSink(condition, seed, first, count, null, sink);
  }

  private void sampleToSink(
      Condition condition,
      long seed,
      long first,
      long count,
      @Nullable StartingNoise noise,
      ImageSink sink) {
    checkRange(first, count);
    checkRequest(condition);
    runGuarded(() ->
        runWithSink(
            sink,
            first,
            count,
            () ->
                sampleBatches(
                    condition, seed, first, first + count, capacity, noise, sink, _ -> {})));
  }

  /**
   * Fills the remaining space of {@code target} with samples, without changing its position. After
   * {@link #warmUp()}, this does not allocate.
   *
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @param target a buffer that wraps a {@code float[]}, or a direct buffer in native byte order
   */
  public void sampleInto(long seed, long first, FloatBuffer target) {
    sampleInto(Condition.NONE, seed, first, target);
  }

  /**
   * Samples as {@link #sampleInto(long, long, FloatBuffer)} does, with one condition. This
   * allocates only for an image, a new guidance scale, or a prompt other than the previous call's.
   *
   * @param condition replaces the model's conditions for all samples of this call
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @param target a buffer that wraps a {@code float[]}, or a direct buffer in native byte order
   */
  public void sampleInto(Condition condition, long seed, long first, FloatBuffer target) {
    int position = target.position();
    int limit = target.limit();
    int count = target.remaining() / elementCount;
    if (count == 0 || target.remaining() % elementCount != 0) {
      throw new BadInputException(
          "target.remaining() must be a positive multiple of %d, the size of a %s sample; got %d floats"
              .formatted(elementCount, outputShape, target.remaining()));
    }
    checkRange(first, count);
    Buffer.checkWritable(target);
    checkRequest(condition);
    guard.beginCall();
    try {
      runner.beginRequest(condition);
      for (int offset = 0; offset < count; offset += runner.getSampleCount()) {
        runner.selectBatch(seed, first + offset, Math.min(capacity, count - offset));
        runner.generateInitialNoise();
        runner.runSchedule(_ -> {});
        outputDecoder.readOutputs(first + offset, runner.getSampleCount(), runner.getX(), target);
      }
    } finally {
      target.limit(limit).position(position);
      guard.endCall();
    }
  }

  /**
   * {@return {@code count} consecutive samples in one array}
   *
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @param count the number of samples, at least 1
   */
  public float[] sample(long seed, long first, int count) {
    return sample(Condition.NONE, seed, first, count);
  }

  /**
   * {@return {@code count} consecutive samples of one condition, in one array}
   *
   * @param condition replaces the model's conditions for all samples of this call
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @param count the number of samples, at least 1
   */
  public float[] sample(Condition condition, long seed, long first, int count) {
    checkRange(first, count);
    if ((long) count * elementCount > Integer.MAX_VALUE - 8) {
      throw new BadInputException(
          "count=" + count + " samples exceed the maximum array length: sample to an ImageSink");
    }
    float[] samples = new float[count * elementCount];
    sampleInto(condition, seed, first, FloatBuffer.wrap(samples));
    return samples;
  }

  /**
   * {@return one sample as an image}
   *
   * @param seed the noise seed
   * @param index the sample index, at least 0
   */
  public BufferedImage image(long seed, long index) {
    return image(Condition.NONE, seed, index);
  }

  /**
   * {@return one sample of a condition as an image}
   *
   * @param condition replaces the model's condition for this sample
   * @param seed the noise seed
   * @param index the sample index, at least 0
   */
  public BufferedImage image(Condition condition, long seed, long index) {
    return Pictures.toImage(outputShape, FloatBuffer.wrap(sample(condition, seed, index, 1)), 0);
  }

  /** Runs one full batch, so that later calls incur no compilation or graph capture. */
  public void warmUp() {
    runWarmUp(conditions.createPlaceholder());
  }

  /**
   * Warms up as {@link #warmUp()} does, for requests that need more than the model's defaults: an
   * observation, a mask, or guidance on a model whose default has none.
   *
   * @param condition a typical request
   */
  public void warmUp(Condition condition) {
    checkRequest(condition);
    runWarmUp(condition);
  }

  private void runWarmUp(Condition condition) {
    runGuarded(() -> {
      sampleBatches(condition, 0, 0, capacity, capacity, null, (_, _, _) -> {}, _ -> {});
      runner.tryCapture();
      // The first replay also uploads the captured graph to the device.
      if (runner.tryReplay()) {
        model.backend().synchronize();
      }
    });
  }

  /**
   * Causes the current call to throw {@link CancellationException} before its next launch or write
   * to the sink.
   */
  public void cancel() {
    guard.cancelCall();
  }

  /**
   * Sets the timeout of each call. It is checked between steps, and causes a {@link
   * SamplingTimeoutException}.
   *
   * @param timeout the maximum duration of a call, or null for no limit
   */
  public void setTimeout(@Nullable Duration timeout) {
    guard.setTimeout(timeout);
  }

  /**
   * Sets the listener that is called at each step. A listener disables graph replay.
   *
   * @param listener the listener, or null to remove it
   */
  public void setListener(@Nullable StepListener listener) {
    runner.setListener(listener);
  }

  @Override
  public void close() {
    lifetime.close();
  }

  static StepTable createValidatedTable(ScoreModel model, Schedule schedule) {
    StepTable table = StepTable.of(model.spec(), schedule);
    ScheduleValidator.validateSchedule(schedule, model);
    return table;
  }

  void checkRequest(Condition condition) {
    conditions.checkRequest(condition);
  }

  /** Runs {@code producer} after {@code sink.begin}, then finishes or aborts {@code sink}. */
  void runWithSink(ImageSink sink, long first, long count, Runnable producer) {
    boolean isFinished = false;
    try {
      sink.beginOutput(outputShape, first, count);
      producer.run();
      sink.finishOutput();
      isFinished = true;
    } finally {
      if (!isFinished) {
        sink.abortOutput();
      }
    }
  }

  /** Runs {@code call} as one sampling call, which excludes other calls and can be cancelled. */
  void runGuarded(Runnable call) {
    guard.beginCall();
    try {
      call.run();
    } finally {
      guard.endCall();
    }
  }

  /**
   * Samples one batch every {@code stride} indices from {@code first} to {@code endIndex},
   * exclusive. Must be called within {@link #runGuarded}.
   */
  void sampleBatches(
      Condition condition,
      long seed,
      long first,
      long endIndex,
      long stride,
      @Nullable StartingNoise noise,
      ImageSink sink,
      LongConsumer onModelCalls) {
    Staging staging =
        new Staging(
            runner,
            readback,
            model.spec().shape().elements(),
            (int) Math.min(capacity, endIndex - first),
            outputDecoder.wrapSink(sink));
    runner.beginRequest(condition);
    for (long batchStart = first;
        batchStart < endIndex;
        batchStart += Math.min(stride, endIndex - batchStart)) {
      runner.selectBatch(seed, batchStart, (int) Math.min(capacity, endIndex - batchStart));
      if (noise == null) {
        runner.generateInitialNoise();
      } else {
        staging.uploadNoise(noise);
      }
      runner.runSchedule(onModelCalls);
      staging.enqueueBatch();
    }
    staging.flushPendingBatch();
  }

  static void checkRange(long first, long count) {
    if (count < 1 || first < 0 || first > Long.MAX_VALUE - count) {
      throw new BadInputException(
          "count must be at least 1 and first must be in [0, Long.MAX_VALUE - count]; got count=%s, first=%s"
              .formatted(count, first));
    }
  }
}
