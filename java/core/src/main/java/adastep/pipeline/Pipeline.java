package adastep.pipeline;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Network;
import adastep.backend.Precision;
import adastep.checkpoint.Checkpoint;
import adastep.internal.Checks;
import adastep.model.Autoencoder;
import adastep.model.Condition;
import adastep.model.FeatureExtractor;
import adastep.model.ModelSpec;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.model.internal.ConditionList;
import java.util.List;
import java.util.Optional;
import java.util.function.LongToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * A checkpoint on a device: its denoiser with guidance, and its text encoder and autoencoder if it
 * has them. Immutable, so any number of threads can share it. Its views share the weights.
 */
public final class Pipeline implements ScoreModel, AutoCloseable {
  private final Denoiser denoiser;
  private final ConditionEncoder encoder;
  private final String fingerprint;
  private final double guidance;
  private final List<Condition> conditions;
  private final @Nullable LongToIntFunction labelFunction;

  /** Takes ownership of {@code denoiser}, whose network's lifetime owns all other components. */
  Pipeline(Denoiser denoiser, ConditionEncoder encoder, String fingerprint, double guidance) {
    this.denoiser = denoiser;
    this.encoder = encoder;
    this.fingerprint = fingerprint;
    this.guidance = guidance;
    conditions = List.of();
    labelFunction = null;
  }

  private Pipeline(
      Pipeline source,
      double guidance,
      List<Condition> conditions,
      @Nullable LongToIntFunction labelFunction) {
    denoiser = source.denoiser;
    encoder = source.encoder;
    fingerprint = source.fingerprint;
    this.guidance = guidance;
    this.conditions = conditions;
    this.labelFunction = labelFunction;
  }

  /**
   * Validates the configs, the memory requirement and every tensor's name and shape, and then
   * uploads the denoiser. The other components are uploaded on first use.
   */
  public static Pipeline load(Checkpoint checkpoint, Backend backend, Precision precision) {
    return new PipelineLoader(checkpoint, backend, precision).loadPipeline();
  }

  @Override
  public int getClassCount() {
    return denoiser.getClassCount();
  }

  @Override
  public Pipeline withLabels(LongToIntFunction newLabelFunction) {
    encoder.requireClasses();
    return new Pipeline(this, guidance, conditions, newLabelFunction);
  }

  @Override
  public Pipeline withConditions(List<Condition> newConditions) {
    newConditions.forEach(this::checkCondition);
    return new Pipeline(this, guidance, List.copyOf(newConditions), labelFunction);
  }

  @Override
  public Pipeline withGuidance(double newGuidance) {
    Checks.requireFiniteNonNegative("guidance", newGuidance);
    checkGuidance(newGuidance);
    return new Pipeline(this, Math.max(1, newGuidance), conditions, labelFunction);
  }

  @Override
  public void checkCondition(Condition condition) {
    checkGuidance(condition.getGuidance().orElse(1));
    encoder.checkCondition(condition);
  }

  /** Encodes the prompts of this view's conditions, and frees the text encoder's weights. */
  public void releaseTextEncoder() {
    encoder.getTextConditioner().ifPresent(text -> text.releaseWeights(conditions));
  }

  public boolean isPromptTruncated(String prompt) {
    return encoder.getTextConditioner().map(text -> text.isTruncated(prompt)).orElse(false);
  }

  /** Returns the denoiser's operations and weights on the device. */
  public Network getNetwork() {
    return denoiser.getNetwork();
  }

  @Override
  public List<Condition> getConditions() {
    return conditions;
  }

  @Override
  public double getGuidance() {
    return guidance;
  }

  @Override
  public boolean acceptsPrompts() {
    return encoder.getTextConditioner().isPresent();
  }

  @Override
  public boolean supportsGuidance() {
    return isConditional() && !spec().isConsistencyModel();
  }

  @Override
  public boolean hasMaskInput() {
    return encoder.hasMaskInput();
  }

  @Override
  public Optional<Autoencoder> getAutoencoder() {
    return encoder.getAutoencoder();
  }

  @Override
  public ModelSpec spec() {
    return denoiser.spec();
  }

  @Override
  public Backend backend() {
    return denoiser.backend();
  }

  @Override
  public String fingerprint() {
    return fingerprint;
  }

  @Override
  public String getNetworkFingerprint() {
    return denoiser.getNetworkFingerprint();
  }

  @Override
  public int suggestBatchSize() {
    return Math.max(1, denoiser.suggestBatchSize() / (guidance > 1 ? 2 : 1));
  }

  @Override
  public Predictor createPredictor(int batchSize) {
    return isConditional()
        ? new GuidedPredictor(denoiser, createConditionings(batchSize), guidance, batchSize)
        : denoiser.createPredictor(batchSize);
  }

  @Override
  public Optional<FeatureExtractor> createFeatureExtractor(int maxBatchSize) {
    return denoiser
        .withConditioning(createConditionings(maxBatchSize)::getConditional)
        .createFeatureExtractor(maxBatchSize);
  }

  /** Frees all components, and closes the predictors of this pipeline and of its views. */
  @Override
  public void close() {
    denoiser.close();
  }

  private boolean isConditional() {
    return acceptsPrompts() || getClassCount() > 0;
  }

  private SampleConditionings createConditionings(int batchSize) {
    Checks.requireAtLeastOne("batch size", batchSize);
    return new SampleConditionings(
        encoder, new ConditionList(conditions), labelFunction, batchSize);
  }

  private void checkGuidance(double scale) {
    if (scale > 1 && !supportsGuidance()) {
      throw new BadInputException(
          "guidance requires a diffusion model with prompts or labels; got guidance=" + scale);
    }
  }
}
