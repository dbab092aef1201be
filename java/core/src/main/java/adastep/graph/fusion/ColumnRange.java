package adastep.graph.fusion;

import adastep.graph.DataType;
import adastep.graph.Weights;

/** {@code columnCount} columns of the {@code rowCount} rows of {@code matrix}. */
record ColumnRange(Weights matrix, int rowCount, int startColumn, int columnCount)
    implements Weights {
  @Override
  public int getSize() {
    return rowCount * columnCount;
  }

  @Override
  public float[] readValues() {
    float[] values = new float[getSize()];
    readRange(0, values.length, values, 0);
    return values;
  }

  @Override
  public void readRange(int startIndex, int count, float[] destination, int destinationOffset) {
    if (count == 0) {
      return;
    }
    int matrixOffset = toMatrixIndex(startIndex);
    float[] matrixValues = new float[toMatrixIndex(startIndex + count - 1) + 1 - matrixOffset];
    matrix.readRange(matrixOffset, matrixValues.length, matrixValues, 0);
    for (int index = startIndex; index < startIndex + count; ) {
      int length = Math.min(columnCount - index % columnCount, startIndex + count - index);
      System.arraycopy(
          matrixValues,
          toMatrixIndex(index) - matrixOffset,
          destination,
          destinationOffset + index - startIndex,
          length);
      index += length;
    }
  }

  @Override
  public boolean supportsRangeReads() {
    return matrix.supportsRangeReads();
  }

  @Override
  public DataType getStoredType() {
    return matrix.getStoredType();
  }

  private int toMatrixIndex(int index) {
    return index / columnCount * (matrix.getSize() / rowCount) + startColumn + index % columnCount;
  }
}
