package adastep.model.internal;

import adastep.model.Condition;
import java.util.List;
import java.util.function.LongFunction;

/**
 * Maps sample {@code i} to entry {@code i % size}, or to {@link Condition#NONE} without entries.
 */
public record ConditionList(List<Condition> conditions) implements LongFunction<Condition> {
  @Override
  public Condition apply(long sampleIndex) {
    return conditions.isEmpty()
        ? Condition.NONE
        : conditions.get((int) (sampleIndex % conditions.size()));
  }
}
