package adastep.backend;

import adastep.graph.DataType;
import adastep.graph.Weights;

/** Weights that behave as those of a file: rounded to a stored type, and readable by range. */
public final class RoundedWeights implements Weights {
  private final float[] values;
  private final DataType storedType;

  public RoundedWeights(float[] values, DataType storedType) {
    this.values = new float[values.length];
    this.storedType = storedType;
    for (int i = 0; i < values.length; i++) {
      this.values[i] =
          switch (storedType) {
            case FLOAT16 -> Float.float16ToFloat(Float.floatToFloat16(values[i]));
            case BFLOAT16 -> Float.intBitsToFloat(Float.floatToRawIntBits(values[i]) & 0xFFFF0000);
            default -> values[i];
          };
    }
  }

  @Override
  public int getSize() {
    return values.length;
  }

  @Override
  public float[] readValues() {
    return values.clone();
  }

  @Override
  public void readRange(int startIndex, int count, float[] destination, int destinationOffset) {
    System.arraycopy(values, startIndex, destination, destinationOffset, count);
  }

  @Override
  public boolean supportsRangeReads() {
    return true;
  }

  @Override
  public DataType getStoredType() {
    return storedType;
  }
}
