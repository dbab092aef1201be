package adastep.export;

import adastep.BadInputException;
import adastep.internal.ChoiceParser;
import adastep.model.Level;
import adastep.model.NoiseScale;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.OptionalDouble;
import java.util.Set;

/** The formats to which a schedule can be exported. */
public enum ExportFormat {
  /** A Python script that installs the schedule and its solver in a diffusers pipeline. */
  DIFFUSERS,
  /** A ComfyUI custom node that outputs a sampler and its sigmas. */
  COMFYUI,
  /** A Python stepper for any model and noise scale, without dependencies. */
  PYTHON,
  /** A sigma list for ComfyUI, k-diffusion and stable-diffusion.cpp. */
  SIGMAS,
  /** A table with one row per model call. */
  CSV;

  /**
   * The constraints under which this format reproduces a schedule exactly.
   *
   * @param solvers the supported solvers
   * @param supportsClipping whether clipping is supported
   * @param supportsStepGuidance whether the guidance scale may differ between steps
   * @param startTimestep the first timestep, if the format cannot represent the scale's maximum
   */
  public record Limits(
      Set<Solver> solvers,
      boolean supportsClipping,
      boolean supportsStepGuidance,
      OptionalDouble startTimestep) {}

  public static ExportFormat parse(String name) {
    return ChoiceParser.parse("target", values(), name);
  }

  /**
   * Converts {@code schedule}, or throws an exception that names the violated constraint and an
   * alternative command.
   */
  public ExportResult exportSchedule(Schedule schedule) {
    return switch (this) {
      case DIFFUSERS -> PythonScript.exportForDiffusers(schedule);
      case COMFYUI -> PythonScript.exportForComfyUi(schedule);
      case PYTHON -> PythonScript.exportStepper(schedule);
      case SIGMAS -> SigmaList.of(schedule);
      case CSV -> LevelTable.of(schedule);
    };
  }

  /**
   * Returns the constraints for {@code scale} and {@code eta}, or throws if no schedule can be
   * exported.
   */
  public Limits computeLimits(NoiseScale scale, double eta) {
    double middleTimestep =
        scale.findNearestTimestep((scale.getMinTimestep() + scale.getMaxTimestep()) / 2);
    List<Level> levels =
        List.of(scale.getLevel(scale.getMaxTimestep()), scale.getLevel(middleTimestep));
    if (this == DIFFUSERS || this == COMFYUI) {
      PythonScript.requireSupportedScale(this, ScaleType.of(levels), scale.isDiscrete());
    }
    if (this != SIGMAS) {
      return new Limits(EnumSet.allOf(Solver.class), true, true, OptionalDouble.empty());
    }
    ScaleType scaleType = ScaleType.of(levels);
    Set<Solver> solvers = SigmaList.getSamplerRemarks(scaleType, eta).keySet();
    if (solvers.isEmpty()) {
      throw new BadInputException("eta must be 0 to export sigmas for a flow model; got " + eta);
    }
    return new Limits(
        solvers,
        false,
        false,
        SigmaList.hasFiniteSigma(scaleType, levels.getFirst())
            ? OptionalDouble.empty()
            : OptionalDouble.of(scale.getMaxTimestep() - 1));
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
