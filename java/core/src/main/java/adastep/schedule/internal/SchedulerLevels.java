package adastep.schedule.internal;

import adastep.BadInputException;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.SchedulerSpec;
import adastep.model.SchedulerSpec.Family;
import adastep.model.SchedulerSpec.SigmaSpacing;
import adastep.model.SchedulerSpec.Sigmas;
import adastep.schedule.Spacing;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;

/**
 * Computes the levels that diffusers' {@code set_timesteps} produces for a checkpoint's scheduler.
 */
public final class SchedulerLevels {
  private final ModelSpec spec;
  private final SchedulerSpec scheduler;
  private final NoiseScale scale;
  private final int steps;
  private final Spacing spacing;

  public SchedulerLevels(ModelSpec spec, SchedulerSpec scheduler, int steps) {
    this.spec = spec;
    this.scheduler = scheduler;
    this.scale = spec.scale();
    this.steps = steps;
    Timesteps.checkStepCount(scale, steps);
    // The other spacings of N points would select the minimum timestep for steps=1.
    spacing =
        steps == 1 && scheduler.family() != Family.MULTISTEP
            ? Spacing.TRAILING
            : Spacing.parse(scheduler.spacing());
  }

  /** Returns the level of each model call. A sigma spacing produces levels between timesteps. */
  public List<Level> computeLevels() {
    if (scheduler.family() == Family.CONSISTENCY) {
      return computeConsistencyLevels();
    }
    double[] timesteps = computeTimesteps();
    if (scheduler.family() == Family.DDPM || scheduler.family() == Family.DDIM) {
      return Arrays.stream(timesteps).mapToObj(scale::getLevel).toList();
    }
    SigmaTable table = new SigmaTable(scale);
    return scheduler.sigmas().spacing() == SigmaSpacing.TIMESTEPS
        ? Arrays.stream(timesteps).mapToObj(timestep -> interpolateLevel(table, timestep)).toList()
        : respaceSigmas(table, timesteps);
  }

  /** Returns the level at which the step from {@code lastLevel} ends. */
  public Level computeFinalLevel(Level lastLevel) {
    double previousTimestep = lastLevel.time() - Math.floor((scale.getMaxTimestep() + 1) / steps);
    Level level =
        scheduler.family() == Family.DDIM && previousTimestep >= 0
            ? scale.getLevel(previousTimestep)
            : switch (scheduler.finalLevel()) {
              case CLEAN -> Level.CLEAN;
              case TIMESTEP_ZERO ->
                  scale.getLevel(0).computeLambda() > lastLevel.computeLambda()
                      ? scale.getLevel(0)
                      : lastLevel;
              case LAST_CALL -> lastLevel;
            };
    return scheduler.family() == Family.EULER
        ? new Level(1, level.sigma() / level.alpha(), level.time())
        : level;
  }

  /**
   * Returns whether unit noise is scaled by the first sigma, instead of the total standard
   * deviation.
   */
  public boolean startsFromSigma() {
    return scheduler.family() == Family.CONSISTENCY
        || (scheduler.family() == Family.EULER && spacing != Spacing.LEADING);
  }

  private double[] computeTimesteps() {
    if (scheduler.family() == Family.EULER && spacing == Spacing.LINSPACE) {
      double[] fractionalTimesteps =
          evaluateRule(i -> (float) ((steps - 1 - i) * (scale.getMaxTimestep() / (steps - 1))));
      double[] clampedTimesteps =
          Timesteps.clampToMax(fractionalTimesteps, Spacing.findMaxUsableTimestep(spec));
      return clampedTimesteps[1] < clampedTimesteps[0]
          ? clampedTimesteps
          : Timesteps.roundToDistinct(scale, clampedTimesteps);
    }
    double[] timesteps =
        scheduler.family() == Family.MULTISTEP
            ? evaluateRule(createMultistepRule())
            : spacing.timesteps(spec, steps);
    return Timesteps.roundToDistinct(
        scale, Timesteps.clampToMax(timesteps, Spacing.findMaxUsableTimestep(spec)));
  }

  private IntToDoubleFunction createMultistepRule() {
    long usableTimestepCount =
        IntStream.rangeClosed(0, (int) scale.getMaxTimestep())
            .filter(timestep -> scale.getLevel(timestep).computeLambda() >= scheduler.minLambda())
            .count();
    return switch (spacing) {
      case LEADING ->
          i ->
              (double)
                  ((steps - i) * (usableTimestepCount / (steps + 1))
                      + spec.sampling().stepsOffset());
      case TRAILING ->
          Timesteps.createTrailingRule(
              (double) usableTimestepCount, (scale.getMaxTimestep() + 1) / steps);
      default -> i -> (steps - i) * ((usableTimestepCount - 1.0) / steps);
    };
  }

  private Level interpolateLevel(SigmaTable table, double timestep) {
    return timestep == Math.rint(timestep) && scale.getLevel(timestep).alpha() > 0
        ? scale.getLevel(timestep)
        : SigmaTable.createLevel(table.interpolateSigma(timestep), timestep);
  }

  /**
   * The sigma range is that of {@code timesteps} for Euler schedulers, and that of {@code table}
   * for multistep schedulers.
   */
  private List<Level> respaceSigmas(SigmaTable table, double[] timesteps) {
    Sigmas sigmas = scheduler.sigmas();
    boolean isEuler = scheduler.family() == Family.EULER;
    double minSigma =
        sigmas.min().orElse(table.interpolateSigma(isEuler ? timesteps[steps - 1] : 0));
    double maxSigma =
        sigmas
            .max()
            .orElse(
                table.interpolateSigma(
                    isEuler ? timesteps[0] : Spacing.findMaxUsableTimestep(spec)));
    if (steps > 1 && minSigma >= maxSigma) {
      throw new BadInputException(
          "the scheduler needs sigma_min < sigma_max; got sigma_min=%s, sigma_max=%s"
              .formatted(minSigma, maxSigma));
    }
    double stride = 1.0 / Math.max(1, steps - 1);
    return Arrays.stream(
            evaluateRule(i -> SigmaSequences.computeSigma(sigmas, minSigma, maxSigma, i * stride)))
        .mapToObj(
            sigma -> SigmaTable.createLevel(sigma, roundTimestep(table.interpolateTimestep(sigma))))
        .toList();
  }

  private double roundTimestep(double timestep) {
    return switch (scheduler.sigmas().rounding()) {
      case NONE -> (float) timestep;
      case NEAREST -> Math.rint(timestep);
      case DOWN -> Math.floor(timestep);
    };
  }

  private List<Level> computeConsistencyLevels() {
    Sigmas sigmas = scheduler.sigmas();
    if (steps > sigmas.gridSize()) {
      throw new BadInputException(
          "steps=%d exceeds the scheduler's num_train_timesteps=%d"
              .formatted(steps, sigmas.gridSize()));
    }
    double stride = Math.floorDiv(sigmas.gridSize(), steps) / (sigmas.gridSize() - 1.0);
    return IntStream.range(0, steps)
        .mapToDouble(i ->
            SigmaSequences.computeSigma(
                sigmas, scale.getMinTimestep(), scale.getMaxTimestep(), i * stride))
        .mapToObj(sigma -> scale.getLevel(scale.findNearestTimestep((float) sigma)))
        .toList();
  }

  private double[] evaluateRule(IntToDoubleFunction rule) {
    return IntStream.range(0, steps).mapToDouble(rule).toArray();
  }
}
