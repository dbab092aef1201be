package adastep.bench;

import adastep.api.Device;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Purpose;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import java.util.List;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.TearDown;

/** Times the noise, step and DAE loss kernels, by default on arrays larger than the CPU caches. */
public class KernelBenchmark extends BenchmarkDefaults {
  private static final StepRow EULER_MARUYAMA = StepRow.eulerMaruyama(0.01, 0);

  @Param("cpu")
  public String device = "";

  @Param("8192")
  public int samples;

  @Param("3072")
  public int elements;

  private Device openedDevice;
  private Batch batch;
  private StepBuffers buffers;
  private Buffer losses;

  @Setup
  public void setUp() {
    openedDevice = Device.open(device);
    batch = new Batch(elements).moveTo(1, 0, samples);
    buffers =
        new StepBuffers(
            createNoiseBuffer(0), createNoiseBuffer(1), createNoiseBuffer(2), List.of(), null);
    losses = openedDevice.allocate(samples);
  }

  @TearDown
  public void tearDown() {
    openedDevice.close();
  }

  @Benchmark
  public void generateNoise() {
    openedDevice.kernels().normal(batch, Purpose.START, 0, buffers.next());
    openedDevice.backend().synchronize();
  }

  @Benchmark
  public void applyStep() {
    openedDevice.kernels().step(batch, EULER_MARUYAMA, buffers);
    openedDevice.backend().synchronize();
  }

  @Benchmark
  public void computeDaeLoss() {
    openedDevice.kernels().daeLoss(batch, 0, buffers.x(), 1, buffers.x(), losses);
    openedDevice.backend().synchronize();
  }

  private Buffer createNoiseBuffer(int stepIndex) {
    Buffer buffer = openedDevice.allocate(batch.size());
    openedDevice.kernels().normal(batch, Purpose.START, stepIndex, buffer);
    return buffer;
  }
}
