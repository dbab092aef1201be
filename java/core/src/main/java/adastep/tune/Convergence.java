package adastep.tune;

import java.util.List;

/**
 * The error as a function of the step count, measured on one subset of the held-out seeds.
 *
 * @param baselineCurve the best untuned spacing and solver, in order of increasing step count
 * @param selected the selected schedule
 */
public record Convergence(List<Candidate> baselineCurve, Candidate selected) {

  /**
   * {@return the interpolated step count at which the baseline reaches the error of {@code
   * selected}} It is infinite if no measured step count reaches it.
   */
  public double estimateEquivalentSteps() {
    double selectedError = selected.error().mean();
    for (int i = 0; i < baselineCurve.size(); i++) {
      if (baselineCurve.get(i).error().mean() <= selectedError) {
        return i == 0
            ? baselineCurve.getFirst().schedule().steps()
            : interpolateSteps(baselineCurve.get(i - 1), baselineCurve.get(i), selectedError);
      }
    }
    return Double.POSITIVE_INFINITY;
  }

  /** {@return the largest step count at which the baseline was measured} */
  public int getMaxBaselineSteps() {
    return baselineCurve.getLast().schedule().steps();
  }

  // Assumes that the error is a power of the step count.
  private static double interpolateSteps(
      Candidate coarseCandidate, Candidate fineCandidate, double targetError) {
    double fraction =
        Math.log(targetError / fineCandidate.error().mean())
            / Math.log(coarseCandidate.error().mean() / fineCandidate.error().mean());
    double stepRatio =
        (double) coarseCandidate.schedule().steps() / fineCandidate.schedule().steps();
    return fineCandidate.schedule().steps()
        * (Double.isNaN(fraction) ? 1 : Math.pow(stepRatio, fraction));
  }
}
