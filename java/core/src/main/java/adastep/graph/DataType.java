package adastep.graph;

/** The element type of a tensor. A back end may use a wider one, and accumulates in float32. */
public enum DataType {
  FLOAT32,
  FLOAT16,
  BFLOAT16,
  /** An index. It is stored as a float32 value, which is exact below 2^24. */
  INDEX;

  /** Returns the size of a stored element. Only the factors of a bfloat16 product are rounded. */
  public int getElementBytes() {
    return this == FLOAT16 ? Short.BYTES : Float.BYTES;
  }
}
