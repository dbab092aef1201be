package adastep.cli;

import adastep.api.Model;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.ScoreModel;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/** {@code adastep info} with a model's flags. Without them, {@link InfoCommand} runs. */
@Command(
    description =
        "Lists the available devices and libraries, and how to install missing ones. With a model's flags, loads and describes that model instead.")
final class ModelInfoCommand implements Runnable {
  @Mixin private final ModelOptions modelOptions = new ModelOptions();
  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    try (console;
        modelOptions) {
      modelOptions.setDefaultPrompts(List.of(""));
      Map<String, Object> fields = describeModel(modelOptions.openModel(console));
      console.printResult(
          fields.entrySet().stream()
              .map(field -> "%-18s%s".formatted(field.getKey(), field.getValue()))
              .collect(Collectors.joining("\n")),
          fields);
    }
  }

  private Map<String, Object> describeModel(Model model) {
    ModelSpec spec = model.spec();
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("model", modelOptions.getModelName());
    fields.put("device", model.backend().getName());
    fields.put("precision", model.getPrecision().toString());
    fields.put("shape", model.getImageShape().dimensions());
    if (model.getAutoencoder().isPresent()) {
      fields.put("latentShape", spec.shape().dimensions());
    }
    fields.put("prediction", spec.prediction().toString());
    fields.put(
        "timesteps",
        NoiseScale.formatNumber(spec.scale().getMinTimestep())
            + " to "
            + NoiseScale.formatNumber(spec.scale().getMaxTimestep()));
    fields.put("solver", spec.scheduler() == null ? "ddim" : spec.scheduler().solver());
    fields.put("takesPrompts", model.acceptsPrompts());
    if (model.getClassCount() > 0 && model.getClassCount() != ScoreModel.UNKNOWN_CLASS_COUNT) {
      fields.put("classes", model.getClassCount());
    }
    fields.putAll(modelOptions.describeGuidedRun(model));
    fields.put("batch", model.suggestBatchSize());
    fields.put("fingerprint", model.fingerprint());
    return fields;
  }
}
