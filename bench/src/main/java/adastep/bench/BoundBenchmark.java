package adastep.bench;

import adastep.model.NoiseScale;
import adastep.schedule.BoundTuner;
import adastep.schedule.Smoothness;
import adastep.schedule.Spacing;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;

/** Times exact minimisation of the error bound over 1,000 timesteps of linear betas. */
public class BoundBenchmark extends BenchmarkDefaults {
  @Param("100")
  public int steps;

  private BoundTuner tuner;
  private double[] initialTimesteps;

  @Setup
  public void setUp() {
    double[] alphaBars =
        Arrays.stream(Spacing.computeLinearBetaTimes())
            .skip(1)
            .map(t -> Math.exp(-2 * t))
            .toArray();
    tuner =
        BoundTuner.ofTheoreticalLoss(NoiseScale.ofAlphaBars(alphaBars), 1, Smoothness.LIPSCHITZ, 1);
    initialTimesteps = IntStream.range(0, steps).mapToDouble(i -> 999 - i).toArray();
  }

  @Benchmark
  public double[] findExactMinimum() {
    return tuner.findExactMinimum(initialTimesteps);
  }
}
