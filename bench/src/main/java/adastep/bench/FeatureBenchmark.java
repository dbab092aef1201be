package adastep.bench;

import adastep.Progress;
import adastep.api.Device;
import adastep.features.FeatureKind;
import adastep.features.FeatureNetwork;
import adastep.model.Shape;
import java.nio.FloatBuffer;
import java.util.Random;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.infra.Blackhole;

/** Times resizing and feature extraction for a batch of 32x32 samples. It downloads the weights. */
public class FeatureBenchmark extends BenchmarkDefaults {
  private static final Shape SAMPLE_SHAPE = Shape.of(3, 32, 32);

  @Param("cpu")
  public String device = "";

  @Param({"resnet18", "inception-torchvision"})
  public String features = "";

  @Param("16")
  public int batch;

  private Device openedDevice;
  private FeatureNetwork network;
  private FloatBuffer samples;

  @Setup
  public void setUp() {
    FeatureKind featureKind = FeatureKind.parse(features);
    openedDevice = Device.open(device);
    network =
        FeatureNetwork.load(
            featureKind,
            featureKind.getImageSize(),
            featureKind.findDefaultWeights(System.getenv()),
            openedDevice.backend(),
            openedDevice.backend().getDefaultPrecision(),
            Progress.NONE);
    samples = FloatBuffer.allocate(batch * SAMPLE_SHAPE.elements());
    Random random = new Random(0);
    for (int i = 0; i < samples.capacity(); i++) {
      samples.put(i, random.nextFloat(-1, 1));
    }
  }

  @TearDown
  public void tearDown() {
    openedDevice.close();
  }

  @Benchmark
  public void extractFeatures(Blackhole blackhole) {
    network.extractFeatures(SAMPLE_SHAPE, batch, samples, blackhole::consume);
  }
}
