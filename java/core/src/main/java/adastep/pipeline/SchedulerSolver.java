package adastep.pipeline;

import adastep.checkpoint.format.Config;
import adastep.model.SchedulerSpec.FinalLevel;
import java.util.ArrayList;
import java.util.List;

/** Selects the solver that implements a scheduler's step, and lists the unsupported options. */
final class SchedulerSolver {
  final String name;
  final double eta;
  final List<String> ignoredOptions = new ArrayList<>();

  private final Config config;
  private final boolean endsAtZeroSigma;

  SchedulerSolver(SchedulerClass schedulerClass, Config config, FinalLevel finalLevel) {
    this.config = config;
    endsAtZeroSigma = finalLevel == FinalLevel.CLEAN;
    name =
        switch (schedulerClass) {
          case DDPM, DDIM, PNDM, EULER_ANCESTRAL -> "ddim";
          case HEUN -> "dpmpp-1";
          case EULER -> selectEuler();
          case DPM_MULTISTEP -> selectDpmMultistep();
          case DPM_SINGLESTEP -> selectDpmSinglestep();
          case UNIPC -> selectUnipc();
          case DEIS -> selectDeis();
          case LMS -> "lms";
          case CONSISTENCY -> "consistency";
        };
    boolean isFirstOrderSde = schedulerClass == SchedulerClass.DPM_MULTISTEP && name.equals("ddim");
    eta = schedulerClass == SchedulerClass.EULER_ANCESTRAL || isFirstOrderSde ? 1 : 0;
  }

  private String selectEuler() {
    ignoreOptionIf("interpolation_type", hasValue("interpolation_type", "log_linear"));
    return "ddim";
  }

  private String selectDpmMultistep() {
    int order = readOrder();
    if (order == 1) {
      boolean isClippedSde = isSde() && config.getBoolean("thresholding", false);
      ignoreOptionIf("algorithm_type", isClippedSde || hasValue("algorithm_type", "sde-dpmsolver"));
      return isSde() ? "ddim" : "dpmpp-1";
    }
    ignoreOptionIf("solver_order", order == 3 && isSde());
    ignoreOptionIf("algorithm_type", hasValue("algorithm_type", "dpmsolver", "sde-dpmsolver"));
    ignoreOptionIf("solver_type", hasValue("solver_type", "heun"));
    ignoreOptionIf(
        "euler_at_final", !endsAtZeroSigma && config.getBoolean("euler_at_final", false));
    ignoreOptionIf(
        "lower_order_final",
        (order == 3 || !endsAtZeroSigma) && !config.getBoolean("lower_order_final", true));
    return isSde() ? "dpmpp-2m-sde" : order == 3 ? "dpmpp-3m" : "dpmpp-2m";
  }

  private String selectDpmSinglestep() {
    ignoreOptionIf("solver_order", readOrder() != 2);
    ignoreOptionIf("algorithm_type", isSde() || hasValue("algorithm_type", "dpmsolver"));
    ignoreOptionIf("solver_type", hasValue("solver_type", "heun"));
    ignoreOptionIf(
        "lower_order_final", !endsAtZeroSigma && config.getBoolean("lower_order_final", false));
    return "dpmpp-2s";
  }

  private String selectUnipc() {
    ignoreOptionIf("solver_order", readOrder() != 2);
    ignoreOptionIf("solver_type", hasValue("solver_type", "bh1"));
    ignoreOptionIf("predict_x0", !config.getBoolean("predict_x0", true));
    ignoreOptionIf("lower_order_final", !config.getBoolean("lower_order_final", true));
    ignoreOptionIf(
        "disable_corrector",
        config.hasValue("disable_corrector") && config.getDoubles("disable_corrector").length > 0);
    return "unipc";
  }

  private String selectDeis() {
    ignoreOptionIf("solver_order", readOrder() != 2);
    ignoreOptionIf("lower_order_final", !config.getBoolean("lower_order_final", true));
    return "deis";
  }

  private int readOrder() {
    return config.getInt("solver_order", 1, Integer.MAX_VALUE, 2);
  }

  private boolean isSde() {
    return hasValue("algorithm_type", "sde-dpmsolver++", "sde-dpmsolver");
  }

  private boolean hasValue(String key, String... values) {
    return config.hasValue(key) && List.of(values).contains(config.getString(key));
  }

  private void ignoreOptionIf(String key, boolean isUnimplemented) {
    if (isUnimplemented) {
      ignoredOptions.add(key);
    }
  }
}
