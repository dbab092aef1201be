package adastep.pipeline;

import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;

/** The memory of a {@link ConditioningCache}. It is not thread-safe. */
sealed interface RowStore {
  /** Returns the maximum number of rows. */
  int getCapacity();

  /** Stores {@code row} at {@code index}, which is at most the number of stored rows. */
  void storeRow(int index, Buffer row);

  /**
   * Writes a row of {@code target} for each of {@code keys}.
   *
   * @param locator returns the index of a key's row, which is valid until its next call
   */
  void writeRows(RowKeys keys, RowLocator locator, RowBuffer target);

  @FunctionalInterface
  interface RowLocator {
    int locateRow(RowKeys keys, int keyIndex);
  }

  /** Stores narrow rows on the heap, so that a large batch takes one upload, not many copies. */
  final class HostRows implements RowStore {
    private static final int MAX_FLOAT_COUNT = 1 << 21;

    private final int rowWidth;
    private final FloatBuffer rows;
    private FloatBuffer stagingBuffer = FloatBuffer.allocate(0);

    HostRows(int rowWidth, int maxRowCount) {
      this.rowWidth = rowWidth;
      rows = FloatBuffer.allocate(Math.min(MAX_FLOAT_COUNT / rowWidth, maxRowCount) * rowWidth);
    }

    @Override
    public int getCapacity() {
      return rows.capacity() / rowWidth;
    }

    @Override
    public void storeRow(int index, Buffer row) {
      row.read(0, rows.clear().limit((index + 1) * rowWidth).position(index * rowWidth));
    }

    @Override
    public void writeRows(RowKeys keys, RowLocator locator, RowBuffer target) {
      if (stagingBuffer.capacity() < keys.getSize() * rowWidth) {
        stagingBuffer = FloatBuffer.allocate(keys.getSize() * rowWidth);
      }
      stagingBuffer.clear();
      for (int i = 0; i < keys.getSize(); i++) {
        stagingBuffer.put(rows.array(), locator.locateRow(keys, i) * rowWidth, rowWidth);
      }
      target.buffer.write(0, stagingBuffer.flip());
      for (int i = 0; i < keys.getSize(); i++) {
        target.keys.copyKey(i, keys, i);
      }
    }
  }

  /** Stores wide rows on the device, and allocates each on first use. */
  final class DeviceRows implements RowStore {
    /** 256 MiB fits the keys and values of 34 prompts for SD 1.5, and of 5 for SDXL. */
    private static final int MAX_FLOAT_COUNT = 1 << 26;

    private final Backend backend;
    private final Lifetime owner;
    private final int capacity;
    private final List<Buffer> rows = new ArrayList<>();

    DeviceRows(Backend backend, Lifetime owner, int rowWidth, int minRowCount, int maxRowCount) {
      this.backend = backend;
      this.owner = owner;
      capacity = Math.clamp(MAX_FLOAT_COUNT / rowWidth, minRowCount, maxRowCount);
    }

    @Override
    public int getCapacity() {
      return capacity;
    }

    @Override
    public void storeRow(int index, Buffer row) {
      if (index == rows.size()) {
        Buffer newRow = backend.allocate(row.size());
        owner.createChild("conditioning row", newRow::close);
        rows.add(newRow);
      }
      backend.kernels().copyBuffer(row, rows.get(index));
    }

    @Override
    public void writeRows(RowKeys keys, RowLocator locator, RowBuffer target) {
      for (int i = 0; i < keys.getSize(); i++) {
        if (!target.keys.matchesKey(i, keys, i)) {
          int index = locator.locateRow(keys, i);
          backend.kernels().copyBuffer(rows.get(index), target.getRow(i));
        }
        target.keys.copyKey(i, keys, i);
      }
    }
  }
}
