package adastep.tune.internal;

import adastep.solver.Schedule;
import adastep.tune.Candidate;
import adastep.tune.Estimate;

/** An unevaluated schedule, and the name of the method or spacing that produced its timesteps. */
public record ScheduleProposal(String origin, Schedule schedule) {
  ScheduleProposal(Enum<?> methodOrSpacing, Schedule schedule) {
    this(methodOrSpacing.toString(), schedule);
  }

  public Candidate toCandidate(double[] errors) {
    return new Candidate(origin, schedule, Estimate.of(errors));
  }
}
