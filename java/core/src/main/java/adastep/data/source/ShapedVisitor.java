package adastep.data.source;

import adastep.data.SampleSource;
import adastep.model.Shape;

/** A visitor that also accepts images whose upscaling is deferred. */
public interface ShapedVisitor extends SampleSource.Visitor {
  /**
   * Receives a sample of {@code shape}. If {@code shape} differs from the source's, the values of
   * {@code sample} are in [0, 255].
   */
  void accept(long index, Shape shape, float[] sample);
}
