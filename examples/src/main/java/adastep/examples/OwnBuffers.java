package adastep.examples;

import adastep.api.Device;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Kernels;
import adastep.backend.Purpose;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import java.util.Arrays;
import java.util.List;
import org.bytedeco.javacpp.FloatPointer;

/**
 * Runs the three kernels on memory that the caller owns. On a GPU, wrap a device pointer instead.
 */
public final class OwnBuffers {
  private OwnBuffers() {}

  public static void main(String[] args) {
    System.out.println(Arrays.toString(computeLosses(4, 10_000)));
  }

  /** Returns each sample's DAE loss for a prediction that is independent noise of variance 1. */
  static float[] computeLosses(int sampleCount, int elementCount) {
    Batch batch = new Batch(elementCount).moveTo(42, 0, sampleCount);
    try (Device device = Device.open("cpu");
        FloatPointer callerMemory = new FloatPointer(batch.size());
        Buffer x = device.backend().wrap(callerMemory.address(), batch.size());
        Buffer losses = device.allocate(sampleCount);
        Buffer score = device.allocate(batch.size())) {
      Kernels kernels = device.kernels();
      kernels.normal(batch, Purpose.START, 0, x);
      for (int step = 0; step < 100; step++) {
        // The score of a standard normal is -x, so Eq. 4 preserves the distribution.
        kernels.step(batch, StepRow.of(-1, 0, 0), new StepBuffers(x, null, score, List.of(), null));
        kernels.step(batch, StepRow.eulerMaruyama(0.01, step), StepBuffers.inPlace(x, score));
      }
      kernels.daeLoss(batch, 0, x, 1, x, losses);
      return losses.toArray();
    }
  }
}
