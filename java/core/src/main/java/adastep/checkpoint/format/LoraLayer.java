package adastep.checkpoint.format;

import java.util.Arrays;

/** The update {@code scale * up * down} of one linear or convolutional layer's weights. */
record LoraLayer(StoredTensor down, StoredTensor up, float scale) {
  /** Returns {@code base}, whose shape is {@code shape}, with the update added on each read. */
  StoredWeights mergeInto(StoredWeights base, int[] shape) {
    int rank = (int) down.shape[0];
    int rowLength = base.getSize() / shape[0];
    // A linear layer and a 1x1 convolution are interchangeable.
    if (shape.length < 2
        || down.shape[1] != shape[1]
        || down.getSize() != (long) rank * rowLength
        || up.shape[0] != shape[0]) {
      throw down.createException(
          "has shape %s and its up factor %s, which do not match the model's layer of shape %s"
              .formatted(
                  Arrays.toString(down.shape), Arrays.toString(up.shape), Arrays.toString(shape)));
    }
    return scale == 0 ? base : new MergedWeights(base, this, rank, rowLength);
  }

  private record MergedWeights(StoredWeights base, LoraLayer layer, int rank, int rowLength)
      implements StoredWeights {
    @Override
    public int getSize() {
      return base.getSize();
    }

    @Override
    public boolean supportsRangeReads() {
      return base.supportsRangeReads();
    }

    @Override
    public void readRange(int startIndex, int count, float[] destination, int destinationOffset) {
      base.readRange(startIndex, count, destination, destinationOffset);
      int firstRow = startIndex / rowLength;
      int rowCount = Math.ceilDiv(startIndex + count, rowLength) - firstRow;
      float[] upRows = new float[rowCount * rank];
      layer.up.readRange(firstRow * rank, upRows.length, upRows, 0);
      // The JIT vectorizes a loop over separate arrays at equal indices.
      float[] downValues = layer.down.readValues();
      float[][] downRows = new float[rank][];
      Arrays.setAll(
          downRows, k -> Arrays.copyOfRange(downValues, k * rowLength, (k + 1) * rowLength));
      float[] update = new float[rowLength];
      for (int row = 0; row < rowCount; row++) {
        Arrays.fill(update, 0);
        for (int k = 0; k < rank; k++) {
          addScaledRow(update, layer.scale * upRows[row * rank + k], downRows[k]);
        }
        int rowOffset = (firstRow + row) * rowLength - startIndex;
        for (int i = Math.max(0, -rowOffset); i < Math.min(rowLength, count - rowOffset); i++) {
          destination[destinationOffset + rowOffset + i] += update[i];
        }
      }
    }

    private static void addScaledRow(float[] sums, float factor, float[] row) {
      for (int i = 0; i < sums.length; i++) {
        sums[i] += factor * row[i];
      }
    }
  }
}
