package adastep.tune.internal;

import adastep.model.Condition;
import adastep.model.ScoreModel;
import adastep.model.internal.ConditionHash;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.stream.IntStream;

/** Assigns disjoint subsets of a model's conditions to the training and the held-out seeds. */
public final class ConditionSplit {
  private static final int CONDITIONS_PER_HELD_OUT_CONDITION = 4;

  /** A shorter list is too small a sample to fit on only a part of it. */
  private static final int MIN_DISTINCT_CONDITIONS = 8;

  /**
   * The period of the conditions in the sample index. The first held-out index is 576 modulo this,
   * so it has room for the maximum numbers of training seeds and of held-out seeds.
   */
  private static final int PERIOD = 1024;

  private static final int HELD_OUT_OFFSET = (int) (Teacher.FIRST_HELD_OUT_INDEX % PERIOD);

  private ConditionSplit() {}

  /**
   * Returns how many distinct values of {@code conditions} are held out. Classes are never held
   * out, because the schedule runs on the same classes that it is tuned on.
   */
  public static int countHeldOutConditions(List<Condition> conditions) {
    if (conditions.stream().anyMatch(condition -> condition.getLabel().isPresent())) {
      return 0;
    }
    int distinctCount = listDistinctConditions(conditions).size();
    return distinctCount < MIN_DISTINCT_CONDITIONS
        ? 0
        : distinctCount / CONDITIONS_PER_HELD_OUT_CONDITION;
  }

  /** Returns the first occurrence of each value, compared by contents. */
  public static List<Condition> listDistinctConditions(List<Condition> conditions) {
    List<String> hashes = ConditionHash.computeIndividualHashes(conditions);
    Set<String> seenHashes = new HashSet<>();
    List<Condition> distinctConditions = new ArrayList<>();
    for (int i = 0; i < conditions.size(); i++) {
      if (seenHashes.add(hashes.get(i))) {
        distinctConditions.add(conditions.get(i));
      }
    }
    return distinctConditions;
  }

  /** Returns a view with split conditions, or {@code model} if none is held out. */
  public static ScoreModel splitConditions(ScoreModel model) {
    int heldOutCount = countHeldOutConditions(model.getConditions());
    if (heldOutCount == 0) {
      return model;
    }
    List<Condition> conditions = new ArrayList<>(listDistinctConditions(model.getConditions()));
    // A list may be sorted by subject, and a small budget uses only the first conditions.
    Collections.shuffle(conditions, new Random(0));
    int trainingCount = conditions.size() - heldOutCount;
    return model.withConditions(
        IntStream.range(0, PERIOD)
            .map(i ->
                i < HELD_OUT_OFFSET
                    ? i % trainingCount
                    : trainingCount + (i - HELD_OUT_OFFSET) % heldOutCount)
            .mapToObj(conditions::get)
            .toList());
  }
}
