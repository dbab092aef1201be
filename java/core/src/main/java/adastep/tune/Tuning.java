package adastep.tune;

import adastep.schedule.BoundTuner;
import adastep.schedule.LossProfile;
import adastep.solver.Schedule;
import java.util.Optional;

/**
 * The result of {@link Tuner#tune}.
 *
 * @param schedule the tuned schedule
 * @param origin the name of the method or spacing that produced the timesteps
 * @param baseline {@code leading} spacing with the same step count, from which the paper's methods
 *     start
 * @param boundTuner evaluates the paper's bound for any timesteps
 * @param loss the DAE loss in the bound; empty if the theoretical loss was used
 * @param evidence the measurements against the teacher; empty if evaluation was skipped
 * @param callCount the number of model calls, one per sample, including those for smaller step
 *     counts
 */
public record Tuning(
    Schedule schedule,
    String origin,
    Schedule baseline,
    BoundTuner boundTuner,
    Optional<LossProfile> loss,
    Optional<Evidence> evidence,
    long callCount) {}
