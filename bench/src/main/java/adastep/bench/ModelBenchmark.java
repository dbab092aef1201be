package adastep.bench;

import adastep.Progress;
import adastep.api.Device;
import adastep.api.Model;
import adastep.backend.Precision;
import adastep.checkpoint.Checkpoint;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.TearDown;

/** The base of benchmarks that load a model on a device. */
public abstract class ModelBenchmark extends BenchmarkDefaults {
  @Param("cpu")
  public String device = "";

  /**
   * A value of {@code --model}, such as {@code seeded:DIRECTORY} for a directory without weights.
   */
  @Param("mnist")
  public String model = "";

  @Param("default")
  public String precision = "";

  @Param("1")
  public int batch;

  @SuppressWarnings("NullAway.Init") // Each subclass calls loadModel in its setup method.
  private Device openedDevice;

  @TearDown
  public void tearDown() {
    openedDevice.close();
  }

  Model loadModel() {
    openedDevice = Device.open(device);
    return openedDevice.load(
        Checkpoint.open(model, Progress.NONE),
        precision.equals("default")
            ? openedDevice.backend().getDefaultPrecision()
            : Precision.parse(precision));
  }
}
