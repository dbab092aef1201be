package adastep.export;

import adastep.BadInputException;
import adastep.model.Level;
import adastep.model.NoiseScale;
import adastep.solver.InitialState;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Exports N + 1 decreasing sigmas that end in 0, in the convention of the {@link ScaleType}. */
final class SigmaList {
  /** Nine significant digits distinguish any two float32 values. */
  private static final MathContext FLOAT_PRECISION = new MathContext(9);

  private static final double NOISE_SCALE_TOLERANCE = 0.01;

  /** The flow sigma with the lambda that the multistep solvers substitute at zero SNR. */
  private static final double FLOW_MAX_SIGMA = 1 / (1 + 0x1p-12);

  private SigmaList() {}

  static ExportResult of(Schedule schedule) {
    ScaleType scaleType = ScaleType.of(schedule.levels());
    Level firstLevel = schedule.levels().getFirst();
    String samplerRemark = getSamplerRemarks(scaleType, schedule.eta()).get(schedule.solver());
    String remedy =
        "`adastep tune --steps %s --for sigmas`, with the same --model, produces a compatible schedule"
            .formatted(schedule.steps());
    String nodeRemedy = ", and `adastep export --to comfyui` applies this one";
    if (schedule.guidance().stream().distinct().count() > 1) {
      throw new BadInputException(
          "a list of sigmas cannot hold a guidance scale per step. " + remedy + nodeRemedy);
    }
    if (samplerRemark == null) {
      throw new BadInputException(
          "samplers that take sigmas have no solver that equals %s%s%s. %s"
              .formatted(
                  schedule.solver(),
                  schedule.eta() > 0 ? " with eta" : "",
                  scaleType == ScaleType.FLOW ? " on a flow model" : "",
                  remedy + nodeRemedy));
    }
    if (!hasFiniteSigma(scaleType, firstLevel)) {
      throw new BadInputException(
          "timestep %s has zero SNR, so its sigma is infinite. %s"
              .formatted(NoiseScale.formatNumber(firstLevel.time()), remedy));
    }
    if (!schedule.finalLevel().equals(Level.CLEAN)) {
      throw new BadInputException("a list of sigmas must end on the clean sample. " + remedy);
    }
    List<String> remarks = new ArrayList<>(List.of(samplerRemark));
    if (!schedule.guidance().isEmpty()) {
      remarks.add("Set cfg to " + NoiseScale.formatNumber(schedule.guidance().getFirst()) + ".");
    }
    if (schedule.isClippingEnabled()) {
      remarks.add(
          "The schedule was tuned with clipping, which sigmas cannot represent, so samples will differ. "
              + remedy
              + ".");
    }
    double noiseScaleRatio = schedule.initialState().getNoiseScale(firstLevel) / firstLevel.sigma();
    if (schedule.initialState() == InitialState.NOISED_SAMPLE) {
      remarks.add("It was tuned to start from an image that is noised to the first sigma.");
    } else if (noiseScaleRatio > 1 + NOISE_SCALE_TOLERANCE) {
      remarks.add(
          "It was tuned to start from unit noise times %s, not times the first sigma. %s."
              .formatted(
                  formatDecimal(noiseScaleRatio * computeSigma(scaleType, firstLevel)), remedy));
    }
    // ComfyUI would replace a sigma of 1 by a value that depends on the model's shift.
    boolean needsFiniteLambda = schedule.solver() == Solver.DPMPP_2M_SDE;
    return new ExportResult(
        Stream.concat(schedule.levels().stream(), Stream.of(Level.CLEAN))
            .map(level ->
                needsFiniteLambda && level.alpha() == 0
                    ? FLOW_MAX_SIGMA
                    : computeSigma(scaleType, level))
            .map(SigmaList::formatDecimal)
            .collect(Collectors.joining(",", "", "\n")),
        remarks);
  }

  /**
   * Maps each solver that is supported for {@code scaleType} and {@code eta} to the remark that
   * names the equivalent external sampler.
   */
  static Map<Solver, String> getSamplerRemarks(ScaleType scaleType, double eta) {
    Map<Solver, String> remarks = new EnumMap<>(Solver.class);
    if (eta == 0) {
      remarks.put(Solver.DDIM, "Use these with the sampler euler.");
    }
    if (scaleType == ScaleType.FLOW) {
      // The other samplers assume lambda = -log(sigma) and alpha = 1, or extrapolate the
      // velocity.
      if (eta == 0) {
        remarks.put(
            Solver.DPMPP_2M_SDE,
            "Use these with ComfyUI's sampler dpmpp_2m_sde. In stable-diffusion.cpp, dpm++2m_sde does not take flow models.");
      }
      return remarks;
    }
    remarks.putIfAbsent(
        Solver.DDIM,
        formatSamplerRemark("euler_ancestral", "euler_a") + " Set eta to " + eta + ".");
    remarks.put(Solver.DPMPP_2M, formatSamplerRemark("dpmpp_2m", "dpm++2m"));
    remarks.put(Solver.DPMPP_2M_SDE, formatSamplerRemark("dpmpp_2m_sde", "dpm++2m_sde"));
    remarks.put(
        Solver.IPNDM,
        "Use these with the sampler ipndm. Unlike ComfyUI, stable-diffusion.cpp also extrapolates its last step: to match it exactly, tune with --solver dpmpp-2m.");
    return remarks;
  }

  private static String formatSamplerRemark(String comfyUiName, String cppName) {
    return "Use these with the sampler %s, which stable-diffusion.cpp calls %s."
        .formatted(comfyUiName, cppName);
  }

  static boolean hasFiniteSigma(ScaleType scaleType, Level level) {
    return Double.isFinite(computeSigma(scaleType, level));
  }

  private static double computeSigma(ScaleType scaleType, Level level) {
    return scaleType == ScaleType.FLOW ? level.sigma() : level.sigma() / level.alpha();
  }

  // ComfyUI parses 1e-3 as two numbers.
  private static String formatDecimal(double value) {
    BigDecimal rounded = BigDecimal.valueOf(value).round(FLOAT_PRECISION).stripTrailingZeros();
    return rounded.setScale(Math.max(1, rounded.scale())).toPlainString();
  }
}
