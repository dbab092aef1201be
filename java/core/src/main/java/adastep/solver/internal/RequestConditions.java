package adastep.solver.internal;

import adastep.BadInputException;
import adastep.backend.Batch;
import adastep.model.Condition;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.model.internal.ConditionList;
import adastep.model.internal.Pixels;
import adastep.solver.Schedule;
import java.util.List;
import java.util.function.LongFunction;

/** Maps a sample index to the condition of a sampler's current request, or else to the model's. */
public final class RequestConditions implements LongFunction<Condition> {
  private final ScoreModel model;
  private final Schedule schedule;
  private final ConditionList modelConditions;
  private final Shape imageShape;
  private final boolean hasGuidedStep;
  private Condition request = Condition.NONE;

  public RequestConditions(ScoreModel model, Schedule schedule) {
    this.model = model;
    this.schedule = schedule;
    modelConditions = new ConditionList(model.getConditions());
    imageShape = model.getImageShape();
    hasGuidedStep = schedule.guidance().stream().anyMatch(scale -> scale != 1);
    modelConditions.conditions().forEach(this::checkAgainstSchedule);
  }

  @Override
  public Condition apply(long sampleIndex) {
    return request.equals(Condition.NONE) ? modelConditions.apply(sampleIndex) : request;
  }

  /** Throws unless the model and the schedule can use {@code condition}. It does not allocate. */
  public void checkRequest(Condition condition) {
    if (!condition.equals(Condition.NONE) || modelConditions.conditions().isEmpty()) {
      model.checkCondition(condition);
      checkAgainstSchedule(condition);
    }
  }

  /** Returns a request with every input that the model and the schedule are known to require. */
  public Condition createPlaceholder() {
    Condition placeholder = Condition.NONE;
    if (!modelConditions.conditions().isEmpty()) {
      return placeholder;
    }
    if (model.acceptsPrompts()) {
      placeholder = placeholder.withPrompt("");
    }
    if (model.getClassCount() > 0) {
      placeholder = placeholder.withLabel(0);
    }
    if (schedule.strength().isPresent() || model.hasMaskInput()) {
      float[] zeros = new float[imageShape.elements()];
      placeholder = placeholder.withImage(imageShape, zeros);
      return model.hasMaskInput() ? placeholder.withMask(imageShape, zeros) : placeholder;
    }
    return placeholder;
  }

  /** Lists the guidance scales that the schedule or the model's conditions set. */
  List<Double> listGuidanceScales() {
    if (!schedule.guidance().isEmpty()) {
      return schedule.guidance();
    }
    return modelConditions.conditions().stream()
        .map(condition -> Math.max(1, condition.getGuidance().orElse(model.getGuidance())))
        .toList();
  }

  void setRequest(Condition condition) {
    request = condition;
  }

  /** Returns whether any step of any sample of {@code batch} has an unconditional prediction. */
  boolean isGuided(Batch batch) {
    if (!model.supportsGuidance() || !schedule.guidance().isEmpty()) {
      return hasGuidedStep;
    }
    for (int i = 0; i < batch.getSampleCount(); i++) {
      if (apply(batch.getFirstIndex() + i).getGuidance().orElse(model.getGuidance()) > 1) {
        return true;
      }
    }
    return false;
  }

  private void checkAgainstSchedule(Condition condition) {
    if (condition.getGuidance().isPresent() && !schedule.guidance().isEmpty()) {
      throw new BadInputException(
          "the schedule sets each step's guidance scale, so the condition must not; got guidance=%s: omit it, or use schedule.withGuidance(List.of())"
              .formatted(condition.getGuidance().getAsDouble()));
    }
    if (condition.hasImage()) {
      Pixels.getImage(condition).requireConvertibleTo(imageShape);
      if (!condition.hasMask() && schedule.strength().isEmpty()) {
        throw new BadInputException(
            "an image without a mask requires a schedule with a strength: use Schedule.cutToStrength");
      }
    } else if (schedule.strength().isPresent()) {
      throw new BadInputException(
          "the schedule is for image-to-image sampling at strength %s, so it requires an image: pass --image, or use Condition.withImage"
              .formatted(schedule.strength().getAsDouble()));
    }
  }
}
