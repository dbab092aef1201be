package adastep.pipeline;

import adastep.BadInputException;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.model.Condition;
import adastep.model.Level;
import adastep.model.Predictor;
import adastep.spi.CapturedSchedule;
import adastep.spi.CapturingPredictor;
import adastep.spi.ReservingPredictor;
import java.util.List;
import java.util.Optional;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * Calls a conditional denoiser with classifier-free guidance. A GPU program always computes its
 * full batch, so unguided calls use a program of half the size. Each program is created when it is
 * first needed.
 */
final class GuidedPredictor implements Predictor, CapturingPredictor, ReservingPredictor {
  private final Denoiser denoiser;
  private final SampleConditionings conditionings;
  private final double defaultGuidance;
  private final int maxBatchSize;
  private List<Level> levels = List.of();
  private @Nullable Predictor unguidedPredictor;
  private @Nullable GuidanceBatch guidanceBatch;
  private boolean isClosed;

  GuidedPredictor(
      Denoiser denoiser,
      SampleConditionings conditionings,
      double defaultGuidance,
      int maxBatchSize) {
    this.denoiser = denoiser;
    this.conditionings = conditionings;
    this.defaultGuidance = defaultGuidance;
    this.maxBatchSize = maxBatchSize;
    reserveMemory(defaultGuidance);
  }

  @Override
  public void reserveMemory(double guidance) {
    if (guidance != 1) {
      getOrCreateGuidanceBatch();
    } else {
      getOrCreateUnguidedPredictor();
    }
  }

  @Override
  public void setConditions(LongFunction<Condition> conditions) {
    conditionings.setConditions(conditions);
  }

  @Override
  public void prepare(List<Level> newLevels) {
    levels = List.copyOf(newLevels);
    if (unguidedPredictor != null) {
      unguidedPredictor.prepare(levels);
    }
    if (guidanceBatch != null) {
      guidanceBatch.prepareLevels(levels);
    }
  }

  @Override
  public void predict(Batch batch, Level level, Buffer x, Buffer output) {
    predictGuided(batch, level, Double.NaN, x, output);
  }

  @Override
  public void predictGuided(Batch batch, Level level, double guidance, Buffer x, Buffer output) {
    if (isGuided(batch, guidance)) {
      GuidanceBatch samples = getOrCreateGuidanceBatch().clearSamples();
      addSamples(samples, batch, level, guidance, x, output);
      samples.runSamples();
    } else {
      getOrCreateUnguidedPredictor().predict(batch, level, x, output);
    }
  }

  @Override
  public void predictAll(Batch batch, List<Call> calls) {
    if (calls.stream().anyMatch(call -> isGuided(batch, call.guidance()))) {
      GuidanceBatch samples = getOrCreateGuidanceBatch().clearSamples();
      for (Call call : calls) {
        addSamples(samples, batch, call.level(), call.guidance(), call.x(), call.output());
      }
      samples.runSamples();
    } else {
      getOrCreateUnguidedPredictor().predictAll(batch, calls);
    }
  }

  /** Captures unguided calls. A guided call is already one graph launch and a few small kernels. */
  @Override
  public Optional<CapturedSchedule> captureSchedule(
      Batch batch, List<CapturedSchedule.Step> steps) {
    return getOrCreateUnguidedPredictor() instanceof CapturingPredictor capturingPredictor
        ? capturingPredictor.captureSchedule(batch, steps)
        : Optional.empty();
  }

  @Override
  public void close() {
    isClosed = true;
    if (unguidedPredictor != null) {
      unguidedPredictor.close();
    }
    if (guidanceBatch != null) {
      guidanceBatch.close();
    }
  }

  private void addSamples(
      GuidanceBatch samples, Batch batch, Level level, double guidance, Buffer x, Buffer output) {
    for (int offset = 0; offset < batch.getSampleCount(); offset++) {
      long sampleIndex = batch.getFirstIndex() + offset;
      double scale = getScale(sampleIndex, guidance);
      samples.addSample(level, conditionings.getConditional(sampleIndex), x, output, offset);
      if (scale != 1) {
        samples.guideLastSample(conditionings.getUnconditional(sampleIndex), scale);
      }
    }
  }

  private boolean isGuided(Batch batch, double guidance) {
    for (int offset = 0; offset < batch.getSampleCount(); offset++) {
      if (getScale(batch.getFirstIndex() + offset, guidance) != 1) {
        return true;
      }
    }
    return false;
  }

  private double getScale(long sampleIndex, double guidance) {
    return Double.isNaN(guidance)
        ? Math.max(1, conditionings.getCondition(sampleIndex).getGuidance().orElse(defaultGuidance))
        : guidance;
  }

  private Predictor getOrCreateUnguidedPredictor() {
    if (unguidedPredictor == null) {
      requireOpen();
      unguidedPredictor =
          denoiser.withConditioning(conditionings::getConditional).createPredictor(maxBatchSize);
      unguidedPredictor.prepare(levels);
    }
    return unguidedPredictor;
  }

  private GuidanceBatch getOrCreateGuidanceBatch() {
    if (guidanceBatch == null) {
      requireOpen();
      if (denoiser.spec().isConsistencyModel()) {
        throw new BadInputException("a consistency model does not support guidance");
      }
      guidanceBatch = new GuidanceBatch(denoiser, maxBatchSize);
      guidanceBatch.prepareLevels(levels);
    }
    return guidanceBatch;
  }

  private void requireOpen() {
    if (isClosed) {
      throw new IllegalStateException("the predictor is closed");
    }
  }
}
