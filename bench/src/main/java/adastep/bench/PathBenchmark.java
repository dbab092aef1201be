package adastep.bench;

import adastep.analytic.GaussianPath;
import adastep.api.Device;
import adastep.backend.Buffer;
import adastep.paper.GaussianTask;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.TearDown;

/** Times complete Euler-Maruyama paths to the paper's Gaussian target, in the fused kernel. */
public class PathBenchmark extends BenchmarkDefaults {
  @Param("cpu")
  public String device = "";

  @Param("1048576")
  public int paths;

  @Param("100")
  public int steps;

  private Device openedDevice;
  private GaussianPath gaussianPath;
  private Buffer finalStates;

  @Setup
  public void setUp() {
    openedDevice = Device.open(device);
    gaussianPath =
        GaussianTask.SMALL_OSCILLATION.createPath(GaussianTask.createUniformTimes(3, steps));
    finalStates = openedDevice.allocate(paths);
  }

  @TearDown
  public void tearDown() {
    openedDevice.close();
  }

  @Benchmark
  public void simulatePaths() {
    gaussianPath.simulate(1, 0, paths, finalStates);
  }
}
