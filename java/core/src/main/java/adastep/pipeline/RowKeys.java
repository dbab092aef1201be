package adastep.pipeline;

import java.util.Arrays;

/**
 * A list of the inputs from which conditioning rows are computed: a timestep, a label and a vector.
 * It is mutable, so that a sampling loop does not allocate.
 */
final class RowKeys {
  private final float[] timesteps;
  private final int[] labels;
  private final HostVector[] vectors;
  private int size;

  RowKeys(int capacity) {
    timesteps = new float[capacity];
    labels = new int[capacity];
    vectors = new HostVector[capacity];
    Arrays.fill(vectors, HostVector.EMPTY);
  }

  int getSize() {
    return size;
  }

  int getCapacity() {
    return labels.length;
  }

  float getTimestep(int index) {
    return timesteps[index];
  }

  int getLabel(int index) {
    return labels[index];
  }

  HostVector getVector(int index) {
    return vectors[index];
  }

  /** Retains the first {@code newSize} keys. */
  void truncateKeys(int newSize) {
    size = Math.min(size, newSize);
  }

  void appendKey(float timestep, int label, HostVector vector) {
    timesteps[size] = timestep;
    labels[size] = label;
    vectors[size++] = vector;
  }

  /** Copies a key of {@code source} to {@code index}, which is at most the size. */
  void copyKey(int index, RowKeys source, int sourceIndex) {
    timesteps[index] = source.timesteps[sourceIndex];
    labels[index] = source.labels[sourceIndex];
    vectors[index] = source.vectors[sourceIndex];
    size = Math.max(size, index + 1);
  }

  /** Returns whether the key at {@code index} exists, and equals a key of {@code other}. */
  boolean matchesKey(int index, RowKeys other, int otherIndex) {
    return index < size
        && timesteps[index] == other.timesteps[otherIndex]
        && labels[index] == other.labels[otherIndex]
        && vectors[index].equals(other.vectors[otherIndex]);
  }

  /** Returns the first index of a key of {@code other}, or -1 if it is absent. */
  int findKey(RowKeys other, int otherIndex) {
    for (int index = 0; index < size; index++) {
      if (matchesKey(index, other, otherIndex)) {
        return index;
      }
    }
    return -1;
  }

  /** Retains only the first key if all are equal, and returns whether they were. */
  boolean mergeUniformKeys() {
    for (int index = 1; index < size; index++) {
      if (!matchesKey(index, this, 0)) {
        return false;
      }
    }
    truncateKeys(1);
    return true;
  }
}
