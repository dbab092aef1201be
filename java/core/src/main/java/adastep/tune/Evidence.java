package adastep.tune;

import adastep.solver.Schedule;
import adastep.tune.internal.CandidateSelector;
import adastep.tune.internal.ScheduleFactory;
import java.util.List;
import java.util.OptionalDouble;

/**
 * The measurements of a tuning run against the teacher.
 *
 * @param selected the result of the selected candidate
 * @param heldOutResults the candidates measured on the held-out seeds, starting with the baseline
 *     and the paper's GC
 * @param screenedCandidates the candidates measured on a subset of the training seeds
 * @param convergence the error of {@link #getBestStockResult} at other step counts
 * @param teacher the many-step schedule that produced the references
 * @param references the teacher's samples for the first held-out seeds
 */
public record Evidence(
    HeldOutResult selected,
    List<HeldOutResult> heldOutResults,
    List<Candidate> screenedCandidates,
    Convergence convergence,
    Schedule teacher,
    List<float[]> references) {

  /**
   * A candidate that was measured on the held-out seeds.
   *
   * @param candidate the schedule and its error
   * @param samples its samples for the seeds of {@link Evidence#references}
   * @param loss the loss by which candidates are ranked, if it includes the model's features
   * @param featureGap the squared distance between its samples' mean features and the data's, if
   *     tuning used {@link DataFeatures}
   */
  public record HeldOutResult(
      Candidate candidate, List<float[]> samples, OptionalDouble loss, OptionalDouble featureGap) {}

  /**
   * {@return the untuned schedule: {@code leading} spacing, or {@code trailing} on a continuous
   * scale}
   */
  public HeldOutResult getBaseline() {
    return heldOutResults.getFirst();
  }

  /** {@return the result of the paper's GC} */
  public HeldOutResult getGcResult() {
    return heldOutResults.get(1);
  }

  /**
   * {@return the result of the checkpoint's own scheduler} It is {@link #getBaseline} if the two
   * are equal, or if the model has no scheduler.
   */
  public HeldOutResult getSchedulerResult() {
    return heldOutResults.stream()
        .filter(result -> result.candidate().origin().equals(ScheduleFactory.SCHEDULER_ORIGIN))
        .findFirst()
        .orElseGet(this::getBaseline);
  }

  /** {@return the result with the minimum error among the scheduler and the fixed spacings} */
  public HeldOutResult getBestStockResult() {
    return CandidateSelector.findBestStockResult(heldOutResults);
  }
}
