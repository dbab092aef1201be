package adastep.solver.internal;

import adastep.backend.Batch;
import adastep.backend.StepRow;
import adastep.model.Level;
import adastep.model.Predictor;
import java.nio.FloatBuffer;

/**
 * Advances a {@link SolverState} through the steps of a {@link StepTable}, for the samples that
 * {@code batch} currently selects. It owns no device memory.
 */
public final class SolverLoop {
  /** Callbacks of {@link #runSteps}, which may throw to stop the loop. */
  public interface Observer {
    Observer NONE = new Observer() {};

    default void beforePrediction(int step) {}

    default void afterPrediction(int step) {}

    default void afterStep(int step) {}
  }

  private final Predictor predictor;
  private final Batch batch;
  private final SolverState state;
  private final StepTable table;
  private final NoiseStrategy noiseStrategy;
  private final StepRow initialRow;

  public SolverLoop(
      Predictor predictor,
      Batch batch,
      SolverState state,
      StepTable table,
      NoiseStrategy noiseStrategy) {
    this.predictor = predictor;
    this.batch = batch;
    this.state = state;
    this.table = table;
    this.noiseStrategy = noiseStrategy;
    initialRow = table.createInitialRow();
  }

  public SolverLoop withState(SolverState newState) {
    return new SolverLoop(predictor, batch, newState, table, noiseStrategy);
  }

  public SolverState getState() {
    return state;
  }

  /** Scales the unit noise in the state to the first level. */
  public void scaleInitialNoise() {
    state.transformState(batch, initialRow);
  }

  /** Replaces the unit noise in the state by each sample's image, noised to the first level. */
  public void noiseImages(ImageLatents images) {
    for (int i = 0; i < batch.getSampleCount(); i++) {
      FloatBuffer latents = FloatBuffer.wrap(images.getLatents(batch.getFirstIndex() + i));
      state.getOutput().write(i * batch.getOutputElementsPerSample(), latents);
    }
    Level level = table.levels().getFirst();
    state.applyCorrection(batch, StepRow.of(level.sigma(), level.alpha(), 0));
  }

  public void runSteps(Observer observer) {
    for (int step = 0; step < table.getStepCount(); step++) {
      observer.beforePrediction(step);
      callModel(step);
      observer.afterPrediction(step);
      applyStep(step);
      observer.afterStep(step);
    }
  }

  public void callModel(int step) {
    predictor.predictGuided(
        batch, table.levels().get(step), table.getGuidance(step), state.getX(), state.getOutput());
  }

  /** Returns the equivalent of {@link #callModel} as an entry for {@link Predictor#predictAll}. */
  public Predictor.Call createCall(int step) {
    return new Predictor.Call(
        table.levels().get(step), state.getX(), state.getOutput(), table.getGuidance(step));
  }

  /** Updates the state from the model output of {@code step}. */
  public void applyStep(int step) {
    noiseStrategy.applyStep(state, batch, step, table.rows().get(step));
  }
}
