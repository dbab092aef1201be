package adastep.solver.internal;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.DeviceFullException;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import adastep.model.Condition;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.solver.Schedule;
import adastep.solver.StepListener;
import adastep.spi.CapturedSchedule;
import adastep.spi.CapturingPredictor;
import adastep.spi.ReservingPredictor;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Owns a sampler's device memory, and runs the solver on each batch: with one launch per step, or
 * with one captured launch for the entire schedule.
 */
public final class BatchRunner implements StepListener.Preview, SolverLoop.Observer {
  /** A captured schedule stores every launch of every step, and its replay cannot be cancelled. */
  private static final int MAX_CAPTURED_STEPS = 100;

  private final ScoreModel model;
  private final StepTable table;
  private final double clip;
  private final int capacity;
  private final CallGuard guard;
  private final Batch batch;
  private final Predictor predictor;
  private final SolverState state;
  private final SolverLoop loop;
  private final boolean startsFromImage;
  private final RequestConditions conditions;
  private final ImageLatents imageLatents;
  private final Inpainter inpainter;

  private volatile @Nullable StepListener listener;
  private LongConsumer onModelCalls = _ -> {};
  private int currentStep;
  private boolean hasRunFullBatch;
  private boolean capturePending;
  private @Nullable CapturedSchedule capturedSchedule;

  /** Allocates memory for {@code capacity} samples, which is freed when {@code owner} closes. */
  public BatchRunner(
      ScoreModel model,
      Schedule schedule,
      StepTable table,
      RequestConditions conditions,
      int capacity,
      CallGuard guard,
      Lifetime owner) {
    this.model = model;
    this.table = table;
    this.clip = schedule.clip();
    this.conditions = conditions;
    startsFromImage = schedule.strength().isPresent();
    this.capacity = capacity;
    this.guard = guard;
    batch = model.spec().newBatch().moveTo(0, 0, capacity);
    boolean usesThresholding =
        Double.isFinite(clip) && model.spec().sampling().thresholdQuantile().isPresent();
    capturePending = table.getStepCount() <= MAX_CAPTURED_STEPS && !usesThresholding;
    predictor = model.createPredictor(capacity);
    owner.createChild("sampler", predictor::close);
    predictor.prepare(table.levels());
    if (predictor instanceof ReservingPredictor reservingPredictor) {
      conditions.listGuidanceScales().forEach(reservingPredictor::reserveMemory);
    }
    state = new SolverState(model.backend(), model.spec(), capacity, table.computeHistoryLength());
    owner.createChild("sampler", state::close);
    loop = new SolverLoop(predictor, batch, state, table, NoiseStrategy.INDEPENDENT);
    imageLatents = new ImageLatents(model, conditions);
    inpainter = new Inpainter(model, table.levels(), conditions, imageLatents);
  }

  /** Returns the states: unit noise before {@link #runSchedule}, and samples after it. */
  public Buffer getX() {
    return state.getX();
  }

  /** Sets the condition of the following batches, without validation. */
  public void beginRequest(Condition condition) {
    conditions.setRequest(condition);
    imageLatents.clearCache();
    predictor.setConditions(conditions);
  }

  public void setListener(@Nullable StepListener listener) {
    this.listener = listener;
  }

  public void selectBatch(long seed, long firstIndex, int sampleCount) {
    batch.moveTo(seed, firstIndex, sampleCount);
  }

  public void generateInitialNoise() {
    state.generateInitialNoise(batch);
  }

  /**
   * Runs all steps on the unit noise in {@link #getX}, allocating only for images and masks.
   *
   * @param onModelCalls receives the number of launched model calls, one per sample and step
   */
  public void runSchedule(LongConsumer onModelCalls) {
    inpainter.beginBatch(batch, state.getX());
    if (startsFromImage) {
      loop.noiseImages(imageLatents);
    } else {
      loop.scaleInitialNoise();
    }
    if (listener == null && !guard.hasTimeout()) {
      guard.throwIfCancelled();
      if (tryReplay()) {
        onModelCalls.accept((long) batch.getSampleCount() * table.getStepCount());
        return;
      }
    }
    this.onModelCalls = onModelCalls;
    try {
      loop.runSteps(this);
    } finally {
      this.onModelCalls = _ -> {};
    }
  }

  @Override
  public void beforePrediction(int step) {
    guard.throwIfCancelled();
    guard.throwIfTimedOut();
  }

  @Override
  public void afterPrediction(int step) {
    currentStep = step;
    StepListener currentListener = listener;
    if (currentListener != null) {
      currentListener.onStep(step, this);
    }
    onModelCalls.accept(batch.getSampleCount());
  }

  @Override
  public void afterStep(int step) {
    inpainter.restoreUnmaskedRegion(batch, step, state.getX());
  }

  /**
   * Runs all steps in one launch, or returns false if no captured schedule applies. The capture
   * overhead exceeds the speedup of one replay, so capture is deferred to the second full batch.
   */
  public boolean tryReplay() {
    if (batch.getSampleCount() < capacity || !isCapturable()) {
      return false;
    }
    if (hasRunFullBatch) {
      tryCapture();
    }
    hasRunFullBatch = true;
    if (capturedSchedule != null) {
      capturedSchedule.replayBatch(batch);
    }
    return capturedSchedule != null;
  }

  /** Attempts the capture at most once. The current batch must be full. */
  public void tryCapture() {
    if (capturePending && isCapturable()) {
      capturePending = false;
      try {
        capturedSchedule =
            predictor instanceof CapturingPredictor capturingPredictor
                ? capturingPredictor
                    .captureSchedule(batch, state.createCaptureSteps(table))
                    .orElse(null)
                : null;
      } catch (DeviceFullException _) {
        // Per-step launches require no additional memory, and produce identical results.
        capturedSchedule = null;
      }
    }
  }

  /** A captured schedule has one unguided network call and one solver row per step. */
  private boolean isCapturable() {
    return !inpainter.isActive() && !conditions.isGuided(batch);
  }

  @Override
  public long getFirstIndex() {
    return batch.getFirstIndex();
  }

  @Override
  public int getSampleCount() {
    return batch.getSampleCount();
  }

  @Override
  public void readPredictions(FloatBuffer target) {
    if (target.remaining() < batch.size()) {
      throw new BadInputException(
          "target must have at least %s floats remaining for the preview; got %s"
              .formatted(batch.size(), target.remaining()));
    }
    var sampleCoefficients =
        model.spec().prediction().computeSampleCoefficients(table.levels().get(currentStep));
    StepRow row =
        StepRow.of(0, 0, 1)
            .withPrediction(
                sampleCoefficients.stateWeight(), sampleCoefficients.outputWeight(), clip);
    try (Buffer prediction = model.backend().allocate(batch.size())) {
      var buffers = new StepBuffers(state.getX(), state.getOutput(), prediction, List.of(), null);
      state.applyRow(batch, row, buffers);
      prediction.read(0, target.slice().limit((int) batch.size()));
      target.position(target.position() + (int) batch.size());
    }
  }
}
