package adastep.backend;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.graph.Weights;
import java.util.Arrays;

/**
 * Device values between NaN guards. An out-of-bounds read returns NaN, and {@link
 * #readAndCheckGuards} detects an out-of-bounds write.
 */
final class GuardedBuffer implements AutoCloseable {
  private static final int GUARD_FLOAT_COUNT = 64;

  private final Buffer buffer;

  GuardedBuffer(Backend backend, float[] values) {
    float[] paddedValues =
        Weights.createFilled(values.length + 2 * GUARD_FLOAT_COUNT, Float.NaN).readValues();
    System.arraycopy(values, 0, paddedValues, GUARD_FLOAT_COUNT, values.length);
    buffer = backend.allocate(paddedValues.length);
    buffer.write(paddedValues);
  }

  Buffer getContent() {
    return buffer.slice(GUARD_FLOAT_COUNT, buffer.size() - 2 * GUARD_FLOAT_COUNT);
  }

  float[] readAndCheckGuards() {
    float[] values = buffer.toArray();
    for (int i = 0; i < GUARD_FLOAT_COUNT; i++) {
      assertThat(values[i]).as("guard before the values").isNaN();
      assertThat(values[values.length - 1 - i]).as("guard after the values").isNaN();
    }
    return Arrays.copyOfRange(values, GUARD_FLOAT_COUNT, values.length - GUARD_FLOAT_COUNT);
  }

  @Override
  public void close() {
    buffer.close();
  }
}
