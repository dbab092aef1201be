package adastep.solver;

import adastep.BadInputException;
import adastep.Progress;
import adastep.backend.BatchSize;
import adastep.data.ImageSink;
import adastep.model.Condition;
import adastep.model.ScoreModel;
import adastep.model.internal.ConditionHash;
import adastep.solver.internal.OrderedSink;
import adastep.solver.internal.StepTable;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Samples on several devices concurrently, assigning batches round-robin. On identical devices, the
 * output is bit-identical to that of one {@link Sampler}. One thread may sample at a time.
 */
public final class SamplerGroup implements AutoCloseable {
  private final List<Sampler> samplers = new ArrayList<>();
  private final int stepCount;
  private final int batchSize;

  private SamplerGroup(
      List<? extends ScoreModel> models, Schedule schedule, StepTable table, int batchSize) {
    this.stepCount = schedule.steps();
    this.batchSize = batchSize;
    try {
      // Sequential, so that each GPU reuses the engines that the first one selected.
      for (ScoreModel model : models) {
        samplers.add(new Sampler(model, schedule, table, batchSize, model.backend().getLifetime()));
      }
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  /**
   * {@return a group with one sampler per model}
   *
   * @param models the same model, loaded on each device
   * @param schedule a schedule for the noise levels of the model
   * @param batchSize the maximum number of samples per model call on each device
   */
  public static SamplerGroup of(
      List<? extends ScoreModel> models, Schedule schedule, int batchSize) {
    return BatchSize.allocateExactSize(
        batchSize, createFactory(models, schedule), SamplerGroup::close);
  }

  /**
   * {@return a group whose batch size is reduced until it fits the memory of every device}
   *
   * @param models the same model, loaded on each device
   * @param schedule a schedule for the noise levels of the model
   * @param maxBatchSize the first batch size to try
   */
  public static SamplerGroup atMost(
      List<? extends ScoreModel> models, Schedule schedule, int maxBatchSize) {
    return BatchSize.atMost(maxBatchSize, createFactory(models, schedule));
  }

  /** {@return the maximum number of samples per model call on each device} */
  public int getBatchSize() {
    return batchSize;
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
    sample(seed, first, count, null, sink, Progress.NONE);
  }

  /**
   * Samples with one thread per device. A failure or an interrupt stops all threads.
   *
   * @param seed the noise seed
   * @param first the index of the first sample, at least 0
   * @param count the number of samples, at least 1
   * @param noise the initial noise, read concurrently, or null to generate it from {@code seed}
   * @param sink receives the samples in order, from one thread at a time
   * @param progress receives the number of model calls, one per sample and step
   */
  public void sample(
      long seed,
      long first,
      long count,
      @Nullable StartingNoise noise,
      ImageSink sink,
      Progress progress) {
    Sampler.checkRange(first, count);
    samplers.getFirst().checkRequest(Condition.NONE);
    OrderedSink orderedSink = new OrderedSink(sink, first, progress, count * stepCount);
    long stride = (long) batchSize * samplers.size();
    List<Runnable> tasks = new ArrayList<>();
    for (long offset = 0; offset < Math.min(stride, count); offset += batchSize) {
      long startIndex = first + offset;
      // Assigned by batch number, so that a resumed job runs each batch on the same device.
      Sampler sampler = samplers.get((int) (startIndex / batchSize % samplers.size()));
      tasks.add(() ->
          sampler.runGuarded(() ->
              sampler.sampleBatches(
                  Condition.NONE,
                  seed,
                  startIndex,
                  first + count,
                  stride,
                  noise,
                  orderedSink,
                  orderedSink::addCalls)));
    }
    samplers.getFirst().runWithSink(sink, first, count, () -> orderedSink.runTasks(tasks));
  }

  @Override
  public void close() {
    samplers.forEach(Sampler::close);
  }

  private static IntFunction<SamplerGroup> createFactory(
      List<? extends ScoreModel> models, Schedule schedule) {
    if (models.stream().map(ScoreModel::fingerprint).distinct().count() != 1) {
      throw new BadInputException(
          "models must be the same model loaded on each device; got fingerprints "
              + models.stream().map(ScoreModel::fingerprint).toList());
    }
    if (models.stream().map(SamplerGroup::describeView).distinct().count() != 1) {
      throw new BadInputException(
          "models must have the same conditions, guidance scale and output shape on each device");
    }
    StepTable table = Sampler.createValidatedTable(models.getFirst(), schedule);
    return batchSize -> new SamplerGroup(models, schedule, table, batchSize);
  }

  private static List<Object> describeView(ScoreModel model) {
    return List.of(
        ConditionHash.computeHash(model.getConditions()),
        model.getGuidance(),
        model.getOutputShape());
  }
}
