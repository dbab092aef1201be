package adastep.checkpoint.format;

import adastep.graph.Weights;

/** A tensor's elements in row-major order, which are read from their file on demand. */
public interface StoredWeights extends Weights {
  default float getElement(int index) {
    float[] value = new float[1];
    readRange(index, 1, value, 0);
    return value[0];
  }

  @Override
  void readRange(int startIndex, int count, float[] destination, int destinationOffset);

  @Override
  default boolean supportsRangeReads() {
    return true;
  }

  @Override
  default float[] readValues() {
    float[] values = new float[getSize()];
    readRange(0, values.length, values, 0);
    return values;
  }
}
