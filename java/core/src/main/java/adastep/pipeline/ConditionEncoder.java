package adastep.pipeline;

import adastep.BadInputException;
import adastep.model.Autoencoder;
import adastep.model.Condition;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.model.internal.Pixels;
import adastep.nn.DenoiserConfig;
import java.util.Optional;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/** Validates conditions for one pipeline, and encodes their labels and masks. It is thread-safe. */
final class ConditionEncoder {
  private final String modelName;
  private final DenoiserConfig config;
  private final Optional<TextConditioner> textConditioner;
  private final Optional<Autoencoder> autoencoder;

  ConditionEncoder(
      String modelName,
      DenoiserConfig config,
      @Nullable TextConditioner textConditioner,
      @Nullable Autoencoder autoencoder) {
    this.modelName = modelName;
    this.config = config;
    this.textConditioner = Optional.ofNullable(textConditioner);
    this.autoencoder = Optional.ofNullable(autoencoder);
  }

  Optional<TextConditioner> getTextConditioner() {
    return textConditioner;
  }

  Optional<Autoencoder> getAutoencoder() {
    return autoencoder;
  }

  boolean hasMaskInput() {
    return config.getImageChannelCount() > 0;
  }

  boolean hasClasses() {
    return config.getClassCount() > 0;
  }

  void requireClasses() {
    if (!hasClasses()) {
      throw new BadInputException(modelName + " is not class-conditional, so it takes no label");
    }
  }

  /** Accepts a missing label, which a label function may supply. It does not allocate. */
  void checkCondition(Condition condition) {
    if (textConditioner.isPresent() && condition.getPrompt().isEmpty()) {
      throw new BadInputException(
          modelName + " is text-conditional, so it requires a prompt: pass Condition.ofPrompt");
    }
    if (textConditioner.isEmpty()
        && (condition.getPrompt().isPresent() || condition.getNegativePrompt().isPresent())) {
      throw new BadInputException(modelName + " has no text encoder, so it takes no prompt");
    }
    if (condition.getLabel().isPresent()) {
      checkLabel(condition.getLabel().getAsInt());
    }
    OptionalInt negativeLabel = condition.getNegativeLabel();
    if (negativeLabel.isPresent() && negativeLabel.getAsInt() != config.getNullLabel().orElse(0)) {
      checkLabel(negativeLabel.getAsInt());
    } else if (negativeLabel.isPresent()) {
      requireClasses();
    }
    if (condition.getObservation().length > 0) {
      throw new BadInputException(modelName + " takes no observation");
    }
    if (hasMaskInput() && !condition.hasMask()) {
      throw new BadInputException(
          modelName + " is an inpainting model, so it requires an image and a mask");
    }
  }

  int checkLabel(int label) {
    requireClasses();
    if (label < 0 || label >= config.getClassCount()) {
      throw new BadInputException(
          "label must be in [0, %d] for %s; got %d"
              .formatted(config.getClassCount() - 1, modelName, label));
    }
    return label;
  }

  BadInputException createMissingLabelException() {
    return new BadInputException(
        "%s is class-conditional, so it requires a label from 0 to %d"
            .formatted(modelName, config.getClassCount() - 1));
  }

  /** Returns the label of the unconditional prediction for a sample with {@code label}. */
  int selectNegativeLabel(Condition condition, int label) {
    if (condition.getNegativeLabel().isPresent()) {
      return condition.getNegativeLabel().getAsInt();
    }
    if (textConditioner.isPresent()) {
      return label;
    }
    if (config.getClassCount() == ScoreModel.UNKNOWN_CLASS_COUNT) {
      throw new BadInputException(
          "the config of %s has no num_class_embeds, so guidance requires Condition.withNegativeLabel"
              .formatted(modelName));
    }
    return config.getNullLabel().orElse(config.getClassCount() - 1);
  }

  /** Returns an inpainting network's further input channels: the mask, and the masked latents. */
  float[] encodeMaskedImage(Pixels image, Pixels mask) {
    Autoencoder imageEncoder = autoencoder.orElseThrow();
    Shape imageShape = imageEncoder.getImageShape();
    float[] maskedImage = image.convertTo(imageShape);
    for (int i = 0; i < maskedImage.length; i++) {
      if (mask.isRepainted(imageShape, i)) {
        maskedImage[i] = 0;
      }
    }
    float[] latents = imageEncoder.encode(maskedImage);
    Shape latentShape = config.getShape();
    int planeSize = latentShape.height() * latentShape.width();
    float[] planes = new float[planeSize + latents.length];
    for (int i = 0; i < planeSize; i++) {
      planes[i] = mask.isRepainted(latentShape, i) ? 1 : 0;
    }
    System.arraycopy(latents, 0, planes, planeSize, latents.length);
    return planes;
  }
}
