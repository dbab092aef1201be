package adastep.data.source;

import adastep.data.PixelRange;

/**
 * An image with its stored values. It is read one row at a time, to avoid copying a large image.
 *
 * @param channels 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA
 * @param isEightBit whether the values are bytes, which are rounded after each operation
 */
record DecodedImage(
    int channels,
    int height,
    int width,
    PixelRange range,
    boolean isEightBit,
    RowReader rowReader) {
  /** Reads one channel of row {@code y} into {@code row}. */
  @FunctionalInterface
  interface RowReader {
    void readRow(int channel, int y, float[] row);
  }
}
