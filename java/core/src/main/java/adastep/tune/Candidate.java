package adastep.tune;

import adastep.solver.Schedule;

/**
 * An evaluated schedule.
 *
 * @param origin the name of the method or spacing that produced the timesteps
 * @param schedule the schedule
 * @param error the distance of its samples from the teacher's
 */
public record Candidate(String origin, Schedule schedule, Estimate error) {}
