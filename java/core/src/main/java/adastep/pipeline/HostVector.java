package adastep.pipeline;

import java.nio.FloatBuffer;
import java.util.Arrays;

/** An array that is never modified, compared by content. Its hash is computed once. */
final class HostVector {
  static final HostVector EMPTY = new HostVector(new float[0]);

  private final float[] values;
  private final int hash;

  HostVector(float[] values) {
    this.values = values;
    hash = Arrays.hashCode(values);
  }

  int getLength() {
    return values.length;
  }

  void appendTo(FloatBuffer target) {
    target.put(values);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof HostVector vector
        && hash == vector.hash
        && Arrays.equals(values, vector.values);
  }

  @Override
  public int hashCode() {
    return hash;
  }
}
