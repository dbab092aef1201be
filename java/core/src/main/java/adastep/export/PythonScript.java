package adastep.export;

import adastep.BadInputException;
import adastep.backend.StepRow;
import adastep.internal.PythonSource;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.SamplingConfig;
import adastep.model.SamplingConfig.Variance;
import adastep.model.Shape;
import adastep.solver.InitialState;
import adastep.solver.Schedule;
import adastep.solver.internal.StepTable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Exports a Python file that applies the solver's step table, because other samplers lack several
 * solvers, and some ignore custom timesteps or clipping. Every target embeds {@code stepper.py}.
 * The file contains only numbers and enum names, never text from a schedule file.
 */
final class PythonScript {
  private static final String BEGIN_MARKER = "# The schedule.\n";
  private static final String END_MARKER = "# End of the schedule.\n";

  private PythonScript() {}

  static ExportResult exportForDiffusers(Schedule schedule) {
    requireSupportedScale(
        ExportFormat.DIFFUSERS, ScaleType.of(schedule.levels()), hasIntegerTimesteps(schedule));
    List<String> remarks = new ArrayList<>();
    remarks.add("Import `use` from the script, and call `use(pipe)` before the pipeline.");
    schedule
        .strength()
        .ifPresent(strength ->
            remarks.add(
                "Call an image-to-image or inpainting pipeline with strength=%s."
                    .formatted(NoiseScale.formatNumber(strength))));
    if (getNetworkFingerprint(schedule).isEmpty()) {
      remarks.add(
          "The schedule has no network_fingerprint, so the script cannot check the model's weights.");
    }
    return new ExportResult(formatModule("tuned_scheduler", schedule), remarks);
  }

  static ExportResult exportForComfyUi(Schedule schedule) {
    requireSupportedScale(
        ExportFormat.COMFYUI, ScaleType.of(schedule.levels()), hasIntegerTimesteps(schedule));
    List<String> remarks = new ArrayList<>();
    remarks.add(
        "Save the file as custom_nodes/NAME.py, restart ComfyUI, and connect both outputs of the node \"Adastep: NAME\" to SamplerCustom.");
    if (!schedule.guidance().isEmpty()) {
      remarks.add("The schedule's guidance scales replace the workflow's cfg.");
    }
    if (schedule.initialState() == InitialState.NOISED_SAMPLE) {
      remarks.add("It starts from an image: connect VAE Encode to latent_image.");
    }
    return new ExportResult(formatModule("tuned_node", schedule), remarks);
  }

  static ExportResult exportStepper(Schedule schedule) {
    return new ExportResult(
        formatModule("tuned_stepper", schedule),
        List.of(
            "Import `generate_samples` from the file, and call it with the model, unit noise and the prediction type."));
  }

  /** Throws if {@code format} cannot call a model on a scale of {@code scaleType}. */
  static void requireSupportedScale(ExportFormat format, ScaleType scaleType, boolean isDiscrete) {
    if ((scaleType == ScaleType.SIGMAS && format == ExportFormat.DIFFUSERS)
        || (scaleType == ScaleType.BETAS && !isDiscrete)) {
      throw new BadInputException(
          "the target %s does not support %s: use `adastep export --to python`, or `adastep tune --for sigmas` and `adastep export --to sigmas`"
              .formatted(
                  format, scaleType == ScaleType.SIGMAS ? "plain sigmas" : "continuous betas"));
    }
  }

  /** Returns {@code moduleName} with the constants of {@code schedule}, in consecutive parts. */
  private static Iterable<String> formatModule(String moduleName, Schedule schedule) {
    double[] fixedLargeNoiseScales =
        createTable(schedule, Variance.FIXED_LARGE).rows().stream()
            .mapToDouble(StepRow::s)
            .toArray();
    StepTable table = createTable(schedule, Variance.FIXED_SMALL);
    IntFunction<List<List<Double>>> argumentsByStep =
        i -> getStepArguments(table, fixedLargeNoiseScales, i);
    IntStream.range(0, table.getStepCount())
        .mapToObj(argumentsByStep)
        .forEach(PythonScript::requireFinite);
    String template = PythonSource.readModule(moduleName);
    String header =
        template.substring(0, template.indexOf(BEGIN_MARKER))
            + formatConstants(schedule, table.noiseScale());
    String footer = "]\n" + template.substring(template.indexOf(END_MARKER) + END_MARKER.length());
    // A single timestep of 1 is the start of a continuous flow scale.
    boolean isDiscrete = hasIntegerTimesteps(schedule) && schedule.timesteps()[0] != 1;
    // The script can be ten times the size of the schedule file, so it is formatted lazily.
    IntFunction<String> chunkFormatter =
        i ->
            i < 0
                ? header
                : i < table.getStepCount()
                    ? formatStep(argumentsByStep.apply(i), isDiscrete, formatGuidance(schedule, i))
                    : footer;
    return () ->
        IntStream.rangeClosed(-1, table.getStepCount()).mapToObj(chunkFormatter).iterator();
  }

  private static boolean hasIntegerTimesteps(Schedule schedule) {
    return Arrays.stream(schedule.timesteps()).allMatch(t -> t == Math.rint(t));
  }

  /**
   * Returns the fingerprint if it is hexadecimal, or else an empty string, to prevent code
   * injection into the script.
   */
  private static String getNetworkFingerprint(Schedule schedule) {
    return schedule.networkFingerprint().matches("[0-9a-f]{8}")
        ? schedule.networkFingerprint()
        : "";
  }

  private static String formatConstants(Schedule schedule, double noiseScale) {
    return """
    SOLVER = "%s"
    SCALE = "%s"
    CLIP = %s
    NOISE_SCALE = %s
    STARTS_FROM_IMAGE = %s
    STRENGTH = %s
    NETWORK_FINGERPRINT = "%s"
    STEPS = [
    """
        .formatted(
            schedule.solver(),
            ScaleType.find(schedule.levels()).map(ScaleType::toString).orElse("other"),
            schedule.isClippingEnabled() ? NoiseScale.formatNumber(schedule.clip()) : "math.inf",
            NoiseScale.formatNumber(noiseScale),
            schedule.initialState() == InitialState.NOISED_SAMPLE ? "True" : "False",
            schedule.strength().isPresent() ? schedule.strength().getAsDouble() : "None",
            getNetworkFingerprint(schedule));
  }

  private static String formatGuidance(Schedule schedule, int index) {
    return schedule.guidance().isEmpty()
        ? ""
        : "        guidance=" + schedule.guidance().get(index) + ",\n";
  }

  /** Returns the level, weights, history, record and noise arguments of step {@code index}. */
  private static List<List<Double>> getStepArguments(
      StepTable table, double[] fixedLargeNoiseScales, int index) {
    Level level = table.levels().get(index);
    StepRow row = table.rows().get(index);
    return List.of(
        List.of(level.time(), level.alpha(), level.sigma()),
        List.of(row.a(), row.b(), row.c()),
        row.d(),
        List.of(row.u(), row.v()),
        List.of(row.s(), fixedLargeNoiseScales[index]));
  }

  /** Formats the timestep as a Python int only if {@code isDiscrete}. */
  private static String formatStep(
      List<List<Double>> arguments, boolean isDiscrete, String guidanceLine) {
    Object[] values = arguments.stream().map(PythonScript::formatList).toArray();
    if (!isDiscrete) {
      values[0] = arguments.getFirst();
    }
    return "    Step(\n        level=%s,\n        weights=%s,\n        history=%s,\n        record=%s,\n        noise=%s,\n"
            .formatted(values)
        + guidanceLine
        + "    ),\n";
  }

  // The script converts every model output to a clean sample, so rows for Prediction.SAMPLE are
  // valid for any model. StepTable reads neither the shape nor the scale.
  private static StepTable createTable(Schedule schedule, Variance variance) {
    var sampling = new SamplingConfig(false, 1, variance, SamplingConfig.DEFAULT.spacing(), 0);
    return StepTable.of(
        new ModelSpec(Shape.of(1), NoiseScale.flow(), Prediction.SAMPLE, false, sampling),
        schedule);
  }

  private static void requireFinite(List<List<Double>> arguments) {
    if (!arguments.stream().flatMap(List::stream).allMatch(Double::isFinite)) {
      throw new BadInputException("the schedule's levels give solver weights that are not finite");
    }
  }

  private static String formatList(List<Double> values) {
    return values.stream()
        .map(NoiseScale::formatNumber)
        .collect(Collectors.joining(", ", "[", "]"));
  }
}
