package adastep.data.source;

import adastep.data.SampleSource;
import adastep.model.Shape;
import java.util.function.LongPredicate;

/** A view of contiguous samples in an array. */
@SuppressWarnings("ArrayRecordComponent") // Never compared, and too large to copy.
public record InMemorySampleSource(Shape shape, float[] samples) implements SampleSource {
  @Override
  public long size() {
    return samples.length / shape.elements();
  }

  @Override
  public void readSamples(LongPredicate indexFilter, Visitor visitor) {
    float[] sample = new float[shape.elements()];
    for (int index = 0; index < size(); index++) {
      if (indexFilter.test(index)) {
        System.arraycopy(samples, index * sample.length, sample, 0, sample.length);
        visitor.accept(index, sample);
      }
    }
  }
}
