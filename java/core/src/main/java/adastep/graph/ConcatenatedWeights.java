package adastep.graph;

import java.util.List;
import java.util.Objects;

/** The values of {@code parts}, in order. */
final class ConcatenatedWeights implements Weights {
  private final List<Weights> parts;
  private final int size;

  ConcatenatedWeights(List<Weights> parts) {
    this.parts = List.copyOf(parts);
    size = parts.stream().mapToInt(Weights::getSize).reduce(0, Math::addExact);
  }

  @Override
  public int getSize() {
    return size;
  }

  @Override
  public float[] readValues() {
    float[] values = new float[size];
    readRange(0, size, values, 0);
    return values;
  }

  @Override
  public void readRange(int startIndex, int count, float[] destination, int destinationOffset) {
    Objects.checkFromIndexSize(startIndex, count, size);
    int partStart = 0;
    for (Weights part : parts) {
      int overlapStart = Math.max(startIndex, partStart);
      int overlapEnd = Math.min(startIndex + count, partStart + part.getSize());
      if (overlapStart < overlapEnd) {
        part.readRange(
            overlapStart - partStart,
            overlapEnd - overlapStart,
            destination,
            destinationOffset + overlapStart - startIndex);
      }
      partStart += part.getSize();
    }
  }

  @Override
  public boolean supportsRangeReads() {
    return parts.stream().allMatch(Weights::supportsRangeReads);
  }

  @Override
  public DataType getStoredType() {
    List<DataType> types = parts.stream().map(Weights::getStoredType).distinct().toList();
    return types.size() == 1 ? types.getFirst() : DataType.FLOAT32;
  }
}
