package adastep.tune.internal;

import adastep.solver.Schedule;
import adastep.tune.Candidate;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.DoubleStream;

/**
 * Ranks proposals by successive halving: each round evaluates more seeds and keeps the best {@code
 * 1 / REDUCTION_FACTOR}.
 */
final class SuccessiveHalving {
  private static final int REDUCTION_FACTOR = 4;

  private record ScoredProposal(ScheduleProposal proposal, List<Double> errors) {
    Candidate toCandidate() {
      return proposal.toCandidate(errors.stream().mapToDouble(Double::doubleValue).toArray());
    }
  }

  private SuccessiveHalving() {}

  /**
   * Ranks {@code proposals}, which have equal step counts, by increasing error. Proposals that
   * would exceed {@code maxCalls} are omitted, but the first always runs on at least one seed.
   */
  static List<Candidate> rankProposals(
      ScheduleEvaluator evaluator,
      List<ScheduleProposal> proposals,
      ReferenceSet references,
      long maxCalls) {
    long remainingRuns = Math.max(1, maxCalls / proposals.getFirst().schedule().steps());
    Set<Schedule> distinctSchedules = new HashSet<>();
    List<ScoredProposal> ranking =
        new ArrayList<>(
            proposals.stream()
                .filter(proposal -> distinctSchedules.add(proposal.schedule()))
                .limit(remainingRuns)
                .map(proposal -> new ScoredProposal(proposal, new ArrayList<>()))
                .toList());
    int usedSeedCount = 0;
    for (int activeCount = ranking.size();
        remainingRuns >= activeCount && usedSeedCount < references.size();
        activeCount = Math.ceilDiv(activeCount, REDUCTION_FACTOR)) {
      List<ScoredProposal> activeProposals = ranking.subList(0, activeCount);
      ReferenceSet roundReferences =
          references.slice(
              usedSeedCount, Math.max(1, remainingRuns / countRounds(activeCount) / activeCount));
      evaluator.runSchedules(
          activeProposals.stream()
              .map(scoredProposal -> scoredProposal.proposal.schedule())
              .toList(),
          roundReferences,
          (index, samples, batchReferences) ->
              DoubleStream.of(evaluator.computeErrors(samples, batchReferences))
                  .forEach(activeProposals.get(index).errors::add));
      activeProposals.sort(
          Comparator.comparingDouble(
              scoredProposal -> scoredProposal.toCandidate().error().mean()));
      usedSeedCount += roundReferences.size();
      remainingRuns -= (long) activeCount * roundReferences.size();
      if (countRounds(activeCount) == 1) {
        break;
      }
    }
    return ranking.stream().map(ScoredProposal::toCandidate).toList();
  }

  private static int countRounds(int activeCount) {
    return activeCount <= REDUCTION_FACTOR
        ? 1
        : 1 + countRounds(Math.ceilDiv(activeCount, REDUCTION_FACTOR));
  }
}
