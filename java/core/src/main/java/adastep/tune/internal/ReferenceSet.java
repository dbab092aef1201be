package adastep.tune.internal;

import adastep.tune.Distance;
import java.util.List;
import java.util.stream.IntStream;

/** The teacher's samples for consecutive sample indices from {@code firstIndex}. */
public record ReferenceSet(long firstIndex, List<float[]> samples) {
  public int size() {
    return samples.size();
  }

  /** Returns the distance of each of {@code actualSamples} from its reference. */
  double[] computeErrors(List<float[]> actualSamples, Distance distance) {
    return IntStream.range(0, size())
        .mapToDouble(i -> distance.between(actualSamples.get(i), samples.get(i)))
        .toArray();
  }

  /** Returns up to {@code maxCount} references, starting at {@code offset}. */
  public ReferenceSet slice(int offset, long maxCount) {
    return new ReferenceSet(
        firstIndex + offset, samples.subList(offset, (int) Math.min(size(), offset + maxCount)));
  }
}
