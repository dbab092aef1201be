package adastep.api;

import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Network;
import adastep.backend.Precision;
import adastep.internal.Checks;
import adastep.model.Autoencoder;
import adastep.model.Condition;
import adastep.model.FeatureExtractor;
import adastep.model.ModelSpec;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.model.internal.ConditionHash;
import adastep.model.internal.ConditionList;
import adastep.model.internal.Pixels;
import adastep.pipeline.Pipeline;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import java.util.List;
import java.util.Optional;
import java.util.function.LongToIntFunction;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A model on a device. It is immutable, so samplers on several threads can share its weights.
 * Closing it closes its samplers.
 */
public final class Model implements ScoreModel, AutoCloseable {
  private final ScoreModel network;
  private final @Nullable LongToIntFunction labelFunction;

  /**
   * {@code network} with {@code labelFunction} applied. It is separate because a custom model's
   * view may not override {@code getClassCount} or {@code withLabels}.
   */
  private final ScoreModel labeledNetwork;

  private final Precision precision;
  private final Lifetime lifetime;
  private final List<Condition> conditions;
  private final boolean hasLatentOutput;

  Model(ScoreModel network, Precision precision, Lifetime lifetime) {
    this(network, null, precision, lifetime, network.getConditions(), false);
  }

  private Model(
      ScoreModel network,
      @Nullable LongToIntFunction labelFunction,
      Precision precision,
      Lifetime lifetime,
      List<Condition> conditions,
      boolean hasLatentOutput) {
    this.network = network;
    this.labelFunction = labelFunction;
    this.labeledNetwork = labelFunction == null ? network : network.withLabels(labelFunction);
    this.precision = precision;
    this.lifetime = lifetime;
    this.conditions = conditions;
    this.hasLatentOutput = hasLatentOutput;
  }

  /**
   * {@return a wrapper of a custom model} It closes with the model's back end.
   *
   * @param model a model whose states are float32
   */
  public static Model of(ScoreModel model) {
    return new Model(
        model, Precision.FLOAT32, model.backend().getLifetime().createChild("model", () -> {}));
  }

  /**
   * {@return a new sampler, for use by one thread at a time}
   *
   * @param schedule the solver and its timesteps
   * @param batchSize the maximum number of images per model call
   */
  public Sampler sampler(Schedule schedule, int batchSize) {
    return Sampler.of(this, schedule, batchSize, lifetime);
  }

  @Override
  public int getClassCount() {
    return network.getClassCount();
  }

  /**
   * {@return a view that shares this model's weights} Closing either closes both.
   *
   * @param labelFunction maps a sample index to its class label
   */
  @Override
  public Model withLabels(LongToIntFunction labelFunction) {
    return new Model(network, labelFunction, precision, lifetime, conditions, hasLatentOutput);
  }

  /**
   * {@return a view in which sample {@code i} uses {@code newConditions.get(i %
   * newConditions.size())}} Closing either closes both.
   *
   * @param newConditions one or more conditions
   */
  @Override
  public Model withConditions(List<Condition> newConditions) {
    List<Condition> copy = List.copyOf(newConditions);
    Checks.requireAtLeastOne("the number of conditions", copy.size());
    for (Condition condition : copy) {
      checkCondition(condition);
      if (condition.hasImage()) {
        Pixels.getImage(condition).requireConvertibleTo(getImageShape());
      }
    }
    return new Model(
        network instanceof Pipeline || network instanceof Model
            ? network.withConditions(copy)
            : network,
        labelFunction,
        precision,
        lifetime,
        copy,
        hasLatentOutput);
  }

  /**
   * {@return a view with another default guidance scale} Closing either closes both.
   *
   * @param guidance the scale; as in diffusers, at most 1 disables guidance
   */
  @Override
  public Model withGuidance(double guidance) {
    return new Model(
        network.withGuidance(guidance),
        labelFunction,
        precision,
        lifetime,
        conditions,
        hasLatentOutput);
  }

  /** {@return a view whose samplers do not decode their latents} Closing either closes both. */
  public Model withLatentOutput() {
    return new Model(network, labelFunction, precision, lifetime, conditions, true);
  }

  /**
   * Encodes the prompts of {@link #getConditions}, and frees the text encoder's weights. A prompt
   * that is not in the cache of recent prompts loads them again.
   */
  public void releaseTextEncoder() {
    findPipeline().ifPresent(Pipeline::releaseTextEncoder);
  }

  /**
   * {@return whether the text encoder omits the end of {@code prompt}}
   *
   * @param prompt a prompt or a negative prompt
   */
  public boolean isPromptTruncated(String prompt) {
    return findPipeline().map(pipeline -> pipeline.isPromptTruncated(prompt)).orElse(false);
  }

  /**
   * {@return a hash of {@link #getConditions} and {@link #getGuidance}, or an empty string for a
   * model without either} The key of stored samples consists of {@link #fingerprint} and this hash.
   */
  public String computeConditionHash() {
    if (conditions.isEmpty() && getGuidance() == 1) {
      return "";
    }
    Condition defaults = Condition.NONE.withGuidance(getGuidance());
    return ConditionHash.computeHash(
        Stream.concat(Stream.of(defaults), conditions.stream()).toList());
  }

  @Override
  public Shape getOutputShape() {
    return hasLatentOutput ? spec().shape() : network.getOutputShape();
  }

  @Override
  public Optional<Autoencoder> getAutoencoder() {
    return network.getAutoencoder();
  }

  @Override
  public List<Condition> getConditions() {
    return conditions;
  }

  @Override
  public void checkCondition(Condition condition) {
    network.checkCondition(condition);
  }

  @Override
  public boolean acceptsPrompts() {
    return network.acceptsPrompts();
  }

  @Override
  public boolean supportsGuidance() {
    return network.supportsGuidance();
  }

  @Override
  public double getGuidance() {
    return network.getGuidance();
  }

  @Override
  public boolean hasMaskInput() {
    return network.hasMaskInput();
  }

  /** {@return the underlying network, for timing its operations, or empty for a custom model} */
  public Optional<Network> network() {
    return findPipeline().map(Pipeline::getNetwork);
  }

  /** {@return the precision of the network's arithmetic} */
  public Precision getPrecision() {
    return precision;
  }

  @Override
  public ModelSpec spec() {
    return network.spec();
  }

  @Override
  public Backend backend() {
    return network.backend();
  }

  @Override
  public String fingerprint() {
    return network.fingerprint();
  }

  @Override
  public String getNetworkFingerprint() {
    return network.getNetworkFingerprint();
  }

  @Override
  public int suggestBatchSize() {
    return network.suggestBatchSize();
  }

  @Override
  public Predictor createPredictor(int batchSize) {
    Predictor predictor = labeledNetwork.createPredictor(batchSize);
    if (!conditions.isEmpty()) {
      predictor.setConditions(new ConditionList(conditions));
    }
    return predictor;
  }

  @Override
  public Optional<FeatureExtractor> createFeatureExtractor(int maxBatchSize) {
    return labeledNetwork.createFeatureExtractor(maxBatchSize);
  }

  @Override
  public void close() {
    lifetime.close();
  }

  private Optional<Pipeline> findPipeline() {
    return switch (network) {
      case Pipeline pipeline -> Optional.of(pipeline);
      case Model wrappedModel -> wrappedModel.findPipeline();
      default -> Optional.empty();
    };
  }
}
