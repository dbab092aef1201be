package adastep.bench;

import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.apache.commons.rng.core.source64.XoRoShiRo128PlusPlus;
import org.apache.commons.rng.sampling.distribution.ZigguratSampler;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;

/**
 * Times the fastest other JVM generators of normal variates, in parallel with one generator per
 * sample.
 */
public class ZigguratBenchmark extends BenchmarkDefaults {
  @Param("8192")
  public int samples;

  @Param("3072")
  public int elements;

  private float[][] noise;

  @Setup
  public void setUp() {
    noise = new float[samples][elements];
  }

  @Benchmark
  public void generateWithJdk() {
    IntStream.range(0, samples).parallel().forEach(this::fillFromJdk);
  }

  @Benchmark
  public void generateWithCommonsRng() {
    IntStream.range(0, samples).parallel().forEach(this::fillFromCommonsRng);
  }

  private void fillFromJdk(int sampleIndex) {
    SplittableRandom random = new SplittableRandom(sampleIndex);
    float[] output = noise[sampleIndex];
    for (int i = 0; i < output.length; i++) {
      output[i] = (float) random.nextGaussian();
    }
  }

  private void fillFromCommonsRng(int sampleIndex) {
    ZigguratSampler sampler =
        ZigguratSampler.NormalizedGaussian.of(
            new XoRoShiRo128PlusPlus(sampleIndex, 0x9E3779B97F4A7C15L));
    float[] output = noise[sampleIndex];
    for (int i = 0; i < output.length; i++) {
      output[i] = (float) sampler.sample();
    }
  }
}
