package adastep.model;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.internal.Checks;
import java.util.List;
import java.util.Optional;
import java.util.function.LongToIntFunction;

/**
 * A diffusion model, as used by samplers and tuners. {@link HostModel} adapts a function on Java
 * arrays to this interface.
 */
public interface ScoreModel {
  /**
   * The {@link #getClassCount} of a model that embeds any integer label and does not record how
   * many it was trained on. Labels below this value are exact in float32.
   */
  int UNKNOWN_CLASS_COUNT = 1 << 24;

  /** {@return the model's shape, noise scale and prediction type} */
  ModelSpec spec();

  /** {@return the device that stores the model's states and outputs} */
  Backend backend();

  /** {@return the model's identifier in schedule files, such as a hash of its weights} */
  String fingerprint();

  /**
   * {@return a hash of the network's weights, or an empty string if there is none} An exported
   * script can recompute it from a diffusers pipeline in any precision.
   */
  default String getNetworkFingerprint() {
    return "";
  }

  /** {@return a batch size that saturates the device and fits in its memory} */
  int suggestBatchSize();

  /**
   * Allocates the resources that one thread needs to call the model.
   *
   * @param maxBatchSize the maximum number of samples per call
   * @return a predictor, which the caller must close
   */
  Predictor createPredictor(int maxBatchSize);

  /**
   * {@return an extractor of this model's perceptual features, which the caller must close} If it
   * is empty, a tuner compares samples only element by element.
   *
   * @param maxBatchSize the maximum number of samples per call
   */
  default Optional<FeatureExtractor> createFeatureExtractor(int maxBatchSize) {
    return Optional.empty();
  }

  /** {@return the number of classes, or 0 for an unconditional model} */
  default int getClassCount() {
    return 0;
  }

  /**
   * {@return a view of this model with a class label for each sample} An unconditional model
   * returns itself.
   *
   * @param labelFunction maps a sample index to its label
   */
  default ScoreModel withLabels(LongToIntFunction labelFunction) {
    return this;
  }

  /** {@return whether each sample requires a {@linkplain Condition#ofPrompt prompt}} */
  default boolean acceptsPrompts() {
    return false;
  }

  /** {@return whether the model has an unconditional prediction for classifier-free guidance} */
  default boolean supportsGuidance() {
    return false;
  }

  /**
   * {@return the guidance scale of conditions that have none, at least 1} Above 1, a model call
   * evaluates the network twice.
   */
  default double getGuidance() {
    return 1;
  }

  /**
   * {@return a view of this model with another default guidance scale}
   *
   * @param guidance the scale; as in diffusers, at most 1 disables guidance
   * @throws BadInputException if the model cannot change its scale to {@code guidance}
   */
  default ScoreModel withGuidance(double guidance) {
    Checks.requireFiniteNonNegative("guidance", guidance);
    if (Math.max(1, guidance) != getGuidance()) {
      throw new BadInputException(
          "the model does not implement withGuidance, so guidance must be %s; got %s"
              .formatted(getGuidance(), guidance));
    }
    return this;
  }

  /** {@return the list of which sample {@code i} takes entry {@code i % size}, or an empty list} */
  default List<Condition> getConditions() {
    return List.of();
  }

  /**
   * {@return a view of this model in which sample {@code i} takes entry {@code i % size}}
   *
   * @param conditions one or more conditions that {@link #checkCondition} accepts
   * @throws BadInputException unless this is an {@code adastep.api.Model}, or overrides this method
   */
  default ScoreModel withConditions(List<Condition> conditions) {
    throw new BadInputException("conditions require a Model: wrap the model with Model.of");
  }

  /**
   * Checks that the model can use every input of a condition, apart from its image and mask, which
   * the sampler applies. A model that accepts more also implements {@link Predictor#setConditions}.
   *
   * @param condition the condition of a request
   * @throws BadInputException if an input is unsupported, or a required one is missing
   */
  default void checkCondition(Condition condition) {
    if (condition.getPrompt().isPresent() || condition.getNegativePrompt().isPresent()) {
      throw new BadInputException("the model has no text encoder, so it takes no prompt");
    }
    if (condition.getLabel().isPresent() || condition.getNegativeLabel().isPresent()) {
      throw new BadInputException(
          getClassCount() == 0
              ? "the model is not class-conditional, so it takes no label"
              : "the model takes labels only through withLabels");
    }
    if (condition.getObservation().length > 0) {
      throw new BadInputException(
          "the model takes no observation: create it with HostModel.ofConditional");
    }
    if (condition.getGuidance().orElse(1) > 1) {
      throw new BadInputException(
          "guidance requires a model with prompts or labels; got guidance="
              + condition.getGuidance().getAsDouble());
    }
  }

  /**
   * {@return whether the network reads the mask and the masked image} The sampler then does not
   * restore the unmasked region after each step.
   */
  default boolean hasMaskInput() {
    return false;
  }

  /** {@return the autoencoder of a latent model, or empty if there is none to run} */
  default Optional<Autoencoder> getAutoencoder() {
    return Optional.empty();
  }

  /** {@return the shape of a decoded image, or that of {@link #spec} without an autoencoder} */
  default Shape getImageShape() {
    return getAutoencoder().map(Autoencoder::getImageShape).orElse(spec().shape());
  }

  /**
   * {@return the shape of a sampler's output} If it differs from that of {@link #spec}, the sampler
   * decodes each sample with {@link #getAutoencoder}.
   */
  default Shape getOutputShape() {
    return getImageShape();
  }
}
