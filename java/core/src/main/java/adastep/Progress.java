package adastep;

/** Receives progress updates from a long operation. It may throw to cancel the operation. */
@FunctionalInterface
public interface Progress {
  /** Ignores all updates. */
  Progress NONE = (taskName, completedCount, totalCount) -> {};

  /**
   * Reports the progress of a task.
   *
   * @param taskName a description of the task
   * @param completedCount the number of completed units
   * @param totalCount the total number of units, or -1 if unknown
   */
  void reportProgress(String taskName, long completedCount, long totalCount);
}
