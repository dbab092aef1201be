package adastep.quality;

import static adastep.spi.FeatureKernels.FLOATS_PER_DOUBLE;

import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.spi.FeatureKernels;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Sums the outer products of feature rows, minus the first row, in float64 on a device. */
final class DeviceProductSums implements AutoCloseable {
  private static final int ROWS_PER_READ = 64;

  private final FeatureKernels kernels;
  private final int width;
  private final Buffer memory;
  private final Buffer sums;
  private final Buffer origin;
  private long totalRowCount;

  DeviceProductSums(Backend backend, FeatureKernels kernels, int width) {
    this.kernels = kernels;
    this.width = width;
    long sumsSize = (long) FLOATS_PER_DOUBLE * width * width;
    memory = backend.allocate(sumsSize + width);
    sums = memory.slice(0, sumsSize);
    origin = memory.slice(sumsSize, width);
  }

  long getRowCount() {
    return totalRowCount;
  }

  void addRows(int rowCount, Buffer rows) {
    if (totalRowCount == 0) {
      rows.getBackend().kernels().copyBuffer(rows.slice(0, width), origin);
    }
    kernels.addOuterProducts(rowCount, rows, origin, /* accumulate= */ totalRowCount > 0, sums);
    totalRowCount += rowCount;
  }

  void readLowerTriangle(double[][] target) {
    ByteBuffer bytes =
        ByteBuffer.allocateDirect(ROWS_PER_READ * width * Double.BYTES)
            .order(ByteOrder.nativeOrder());
    for (int firstRow = 0; firstRow < width; firstRow += ROWS_PER_READ) {
      int rowCount = Math.min(ROWS_PER_READ, width - firstRow);
      sums.read(
          (long) FLOATS_PER_DOUBLE * firstRow * width,
          bytes.asFloatBuffer().limit(FLOATS_PER_DOUBLE * rowCount * width));
      for (int i = 0; i < rowCount; i++) {
        bytes.asDoubleBuffer().get(i * width, target[firstRow + i], 0, firstRow + i + 1);
      }
    }
  }

  @Override
  public void close() {
    memory.close();
  }
}
