package adastep.pipeline;

import adastep.checkpoint.format.Config;
import adastep.model.SchedulerSpec.Family;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;

/**
 * The diffusers scheduler classes, and the optional keys that each reads. {@code from_config}
 * copies the keys of the previous class into a config, where they have no effect.
 */
enum SchedulerClass {
  DDPM(
      List.of("DDPMScheduler", "DDPMParallelScheduler"),
      Family.DDPM,
      Keys.SPACING,
      Keys.CLIP,
      Keys.THRESHOLD,
      Keys.ZERO_SNR),
  DDIM(
      List.of("DDIMScheduler", "DDIMParallelScheduler"),
      Family.DDIM,
      Keys.SPACING,
      Keys.CLIP,
      Keys.THRESHOLD,
      Keys.ZERO_SNR,
      Keys.FINAL_ALPHA),
  PNDM(List.of("PNDMScheduler"), Family.DDIM, Keys.SPACING, Keys.FINAL_ALPHA),
  DPM_MULTISTEP(
      List.of("DPMSolverMultistepScheduler"),
      Family.MULTISTEP,
      Keys.SPACING,
      Keys.THRESHOLD,
      Keys.ZERO_SNR,
      Keys.SIGMAS,
      Keys.FLOW,
      Keys.FINAL_SIGMA,
      Keys.MIN_LAMBDA,
      Keys.LU_LAMBDAS),
  DPM_SINGLESTEP(
      List.of("DPMSolverSinglestepScheduler"),
      Family.MULTISTEP,
      Keys.THRESHOLD,
      Keys.SIGMAS,
      Keys.FLOW,
      Keys.FINAL_SIGMA,
      Keys.MIN_LAMBDA),
  UNIPC(
      List.of("UniPCMultistepScheduler"),
      Family.MULTISTEP,
      Keys.SPACING,
      Keys.THRESHOLD,
      Keys.ZERO_SNR,
      Keys.SIGMAS,
      Keys.FLOW,
      Keys.FINAL_SIGMA),
  DEIS(
      List.of("DEISMultistepScheduler"),
      Family.MULTISTEP,
      Keys.SPACING,
      Keys.THRESHOLD,
      Keys.SIGMAS,
      Keys.FLOW),
  EULER(
      List.of("EulerDiscreteScheduler"),
      Family.EULER,
      Keys.SPACING,
      Keys.ZERO_SNR,
      Keys.SIGMAS,
      Keys.FINAL_SIGMA,
      Keys.TIMESTEP_TYPE),
  EULER_ANCESTRAL(
      List.of("EulerAncestralDiscreteScheduler"), Family.EULER, Keys.SPACING, Keys.ZERO_SNR),
  LMS(List.of("LMSDiscreteScheduler"), Family.EULER, Keys.SPACING, Keys.SIGMAS),
  HEUN(List.of("HeunDiscreteScheduler"), Family.EULER, Keys.SPACING, Keys.CLIP, Keys.SIGMAS),
  CONSISTENCY(List.of("CMStochasticIterativeScheduler"), Family.CONSISTENCY);

  /** Groups of config keys. A scheduler class supports either all keys of a group or none. */
  @SuppressWarnings("ImmutableEnumChecker") // List.of is immutable.
  private enum Keys {
    SPACING("timestep_spacing", "steps_offset"),
    CLIP("clip_sample", "clip_sample_range"),
    THRESHOLD("thresholding"),
    ZERO_SNR("rescale_betas_zero_snr"),
    SIGMAS("use_karras_sigmas", "use_exponential_sigmas", "use_beta_sigmas"),
    LU_LAMBDAS("use_lu_lambdas"),
    FLOW("use_flow_sigmas"),
    MIN_LAMBDA("lambda_min_clipped"),
    FINAL_ALPHA("set_alpha_to_one"),
    FINAL_SIGMA("final_sigmas_type"),
    TIMESTEP_TYPE("timestep_type");

    private final List<String> names;

    Keys(String... names) {
      this.names = List.of(names);
    }
  }

  final Family family;

  @SuppressWarnings("ImmutableEnumChecker") // List.of is immutable.
  private final List<String> classNames;

  @SuppressWarnings("ImmutableEnumChecker") // Set.of is immutable.
  private final Set<Keys> supportedKeys;

  SchedulerClass(List<String> classNames, Family family, Keys... supportedKeys) {
    this.classNames = classNames;
    this.family = family;
    this.supportedKeys = Set.of(supportedKeys);
  }

  /** Returns the class that {@code _class_name} names. The default is {@code DDPMScheduler}. */
  static SchedulerClass of(Config config) {
    String[] names =
        Stream.of(values())
            .flatMap(schedulerClass -> schedulerClass.classNames.stream())
            .toArray(String[]::new);
    String name = config.getChoice("_class_name", names);
    return Stream.of(values())
        .filter(schedulerClass -> schedulerClass.classNames.contains(name))
        .findAny()
        .orElseThrow();
  }

  /** Returns {@code config} without the optional keys that this class does not read. */
  Config removeUnsupportedKeys(Config config) {
    return config.withoutKeys(
        Arrays.stream(Keys.values())
            .filter(keys -> !supportedKeys.contains(keys))
            .flatMap(keys -> keys.names.stream())
            .toList());
  }
}
