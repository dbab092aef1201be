package adastep.data.source;

import adastep.data.SampleSource;
import adastep.model.Shape;

/**
 * A preprocessed image in CHW order. If {@code shape} is the target shape, {@code values} are in
 * [-1, 1]. Otherwise the resize is deferred to a {@link ResizeFilter}, and they are in [0, 255].
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared, and too large to copy.
public record PreparedImage(Shape shape, float[] values) {
  void passToVisitor(long index, SampleSource.Visitor visitor) {
    if (visitor instanceof ShapedVisitor shapedVisitor) {
      shapedVisitor.accept(index, shape, values);
    } else {
      visitor.accept(index, values);
    }
  }
}
