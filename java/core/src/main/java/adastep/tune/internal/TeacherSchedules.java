package adastep.tune.internal;

import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.schedule.Spacing;
import adastep.schedule.internal.Timesteps;
import adastep.solver.InitialState;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.util.stream.IntStream;

/** Builds the many-step schedules of a {@link Teacher}. */
public final class TeacherSchedules {
  /** The value of {@code sigma / alpha} below which the steps are uniform in sigma. */
  private static final double TRANSITION_NOISE_RATIO = 0.15;

  private TeacherSchedules() {}

  /**
   * Returns a teacher schedule with the clipping of {@code student}. It is stochastic if {@code
   * student} is.
   */
  public static Schedule createSchedule(ModelSpec spec, Schedule student, int steps) {
    Solver solver =
        student.eta() > 0
            ? Solver.DDIM
            : student.isStochastic() ? Solver.DPMPP_2M_SDE : Solver.UNIPC;
    // The schedule's JSON is the cache key, which must not include the network fingerprint.
    Schedule teacherSchedule = student.withSolver(solver).withNetworkFingerprint("");
    return student.initialState() == InitialState.NOISED_SAMPLE
        ? teacherSchedule.withTimesteps(
            spec.scale(), computeTimesteps(spec, steps, student.timesteps()[0]))
        : teacherSchedule
            .withTimesteps(spec.scale(), computeTimesteps(spec, steps))
            .withInitialState(InitialState.NOISE);
  }

  /** Returns up to {@code steps} deterministic steps from noise to the student's first level. */
  public static Schedule createPrefixSchedule(ModelSpec spec, Schedule student, int steps) {
    Level finalLevel = student.levels().getFirst();
    double maxTimestep = Math.max(finalLevel.time(), Spacing.findMaxUsableTimestep(spec));
    double[] timesteps =
        IntStream.range(0, steps)
            .mapToDouble(i ->
                spec.scale()
                    .findNearestTimestep(
                        maxTimestep + (finalLevel.time() - maxTimestep) * i / steps))
            .distinct()
            .toArray();
    return student
        .withSolver(Solver.DPMPP_2M)
        .withTimesteps(spec.scale(), timesteps)
        .withInitialState(InitialState.NOISE)
        .withFinalLevel(finalLevel);
  }

  /**
   * Returns up to {@code steps} timesteps, spaced so that each step has approximately equal error.
   */
  public static double[] computeTimesteps(ModelSpec spec, int steps) {
    return computeTimesteps(spec, steps, Spacing.findMaxUsableTimestep(spec));
  }

  private static double[] computeTimesteps(ModelSpec spec, int steps, double maxTimestep) {
    NoiseScale scale = spec.scale();
    double minTimestep = Timesteps.findMinUsableTimestep(scale);
    int timestepCount =
        scale.isDiscrete() ? (int) Math.min(steps, maxTimestep - minTimestep + 1) : steps;
    // Uniform steps in asinh(sigma / alpha) are uniform in sigma at low noise, and in lambda at
    // high noise.
    Level maxLevel = scale.getLevel(maxTimestep);
    double noiseRatio = Math.min(maxLevel.sigma() / maxLevel.alpha(), 1e3);
    double maxAsinhRatio =
        Math.log(
            noiseRatio / TRANSITION_NOISE_RATIO
                + Math.hypot(noiseRatio / TRANSITION_NOISE_RATIO, 1));
    double[] timesteps =
        IntStream.range(0, timestepCount)
            .mapToDouble(i ->
                scale.findTimestepForLambda(
                    -Math.log(
                        TRANSITION_NOISE_RATIO
                            * Math.sinh(maxAsinhRatio * (timestepCount - i) / timestepCount))))
            .toArray();
    timesteps[0] = maxTimestep;
    return Timesteps.roundToDistinct(scale, timesteps);
  }
}
