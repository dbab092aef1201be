package adastep.pipeline;

import adastep.backend.Buffer;
import org.jspecify.annotations.Nullable;

/**
 * A network input with one row per sample. It records the key of each row, so that an unchanged row
 * is not written again. Its address is fixed, so a captured schedule reads the current rows.
 */
final class RowBuffer {
  final Buffer buffer;
  final RowKeys keys;
  private final int rowWidth;
  private final @Nullable Buffer[] rowViews;

  /** Divides {@code buffer}, which the caller closes, into rows of {@code rowWidth} floats. */
  RowBuffer(Buffer buffer, int rowWidth) {
    this.buffer = buffer;
    this.rowWidth = rowWidth;
    keys = new RowKeys((int) (buffer.size() / rowWidth));
    rowViews = new Buffer[keys.getCapacity()];
  }

  Buffer getRow(int index) {
    Buffer view = rowViews[index];
    if (view == null) {
      view = buffer.slice((long) index * rowWidth, rowWidth);
      rowViews[index] = view;
    }
    return view;
  }
}
