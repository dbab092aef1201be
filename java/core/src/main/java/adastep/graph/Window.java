package adastep.graph;

/** The kernel size, stride and zero padding of a convolution or pooling operation. */
public record Window(
    int rows, int columns, int stride, int padTop, int padLeft, int padBottom, int padRight) {
  public static final Window POINTWISE = createSquare(1, 1, 0);
  public static final Window SAME_3X3 = createSquare(3, 1, 1);

  public static Window createSquare(int size, int stride, int padding) {
    return new Window(size, size, stride, padding, padding, padding, padding);
  }

  /**
   * Returns the window of stride 1 that preserves the image size, for odd {@code rows} and {@code
   * columns}.
   */
  public static Window createSamePadded(int rows, int columns) {
    return new Window(rows, columns, 1, rows / 2, columns / 2, rows / 2, columns / 2);
  }

  public int getTapCount() {
    return Math.multiplyExact(rows, columns);
  }

  /** Returns the {@code window} argument of the native kernels. */
  public int[] toArray() {
    return new int[] {rows, columns, stride, padTop, padLeft};
  }
}
