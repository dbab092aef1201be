package adastep.job;

import adastep.BadInputException;
import adastep.api.Model;
import adastep.model.ScoreModel;
import java.util.function.LongToIntFunction;

/**
 * Parses {@code --label}: a class index, or {@code cycle} or empty to cycle through the classes.
 */
public final class LabelSpec {
  private LabelSpec() {}

  /**
   * Returns {@code model} with the labels of {@code spec}. {@code modelName} is for error messages.
   */
  public static Model applyToModel(String spec, Model model, String modelName) {
    if (model.getClassCount() > 0) {
      return model.withLabels(parse(spec, model.getClassCount()));
    } else if (!spec.isEmpty()) {
      throw new BadInputException(
          "--label requires a class-conditional model; got %s, but %s has no classes"
              .formatted(spec, modelName));
    }
    return model;
  }

  /** Returns a function from image index to class index. */
  public static LongToIntFunction parse(String spec, int classCount) {
    if (spec.isEmpty() || spec.equalsIgnoreCase("cycle")) {
      // Checked on use, because the labels of a data set may still replace this function.
      return imageIndex -> {
        if (classCount == ScoreModel.UNKNOWN_CLASS_COUNT) {
          throw new BadInputException(
              "the model's config has no num_class_embeds, so labels cannot cycle: pass --label K");
        }
        return (int) (imageIndex % classCount);
      };
    }
    int classIndex = spec.matches("\\d{1,9}") ? Integer.parseInt(spec) : classCount;
    if (classIndex >= classCount) {
      throw new BadInputException(
          "--label must be cycle or a class in [0, " + (classCount - 1) + "]; got " + spec);
    }
    return _ -> classIndex;
  }
}
