package adastep.cli.benchmark;

import adastep.backend.Network;
import adastep.backend.Precision;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.Weights;
import adastep.spi.NetworkLoader;
import java.util.Map;
import java.util.SplittableRandom;

/** A device's roofline: the rates of a large copy and of a large matrix product. */
public record PeakRates(double bytesPerSecond, double flopsPerSecond) {
  private static final int IMAGE_SIZE = 32;
  private static final int CHANNEL_COUNT = 2048;

  /** The batch size used if one sample takes under {@code MIN_SATURATING_SECONDS}, as on a GPU. */
  private static final int LARGE_BATCH_SIZE = 32;

  private static final double MIN_SATURATING_SECONDS = 5e-3;

  public static PeakRates measureRates(MedianTimer timer, Precision precision) {
    return new PeakRates(measureCopyRate(timer), measureMatmulRate(timer, precision));
  }

  private static double measureCopyRate(MedianTimer timer) {
    long floatCount = KernelInputs.COLD_POOL_FLOATS;
    try (KernelInputs inputs =
        new KernelInputs(
            timer.getBackend(), floatCount, BenchmarkKernel.COPY.arrayCount, 0, Long.MAX_VALUE)) {
      double seconds =
          timer.measureSeconds(inputs.createCall(BenchmarkKernel.COPY, CacheState.WARM));
      return (double) (BenchmarkKernel.COPY.arrayCount * floatCount * Float.BYTES) / seconds;
    }
  }

  /** Times a linear layer, between two others that expand and reduce the channel count. */
  private static double measureMatmulRate(MedianTimer timer, Precision precision) {
    GraphBuilder graphBuilder = new GraphBuilder();
    Tensor x =
        graphBuilder.addCast(
            graphBuilder.addInput("input", DataType.FLOAT32, IMAGE_SIZE, IMAGE_SIZE, 1),
            DataType.valueOf(precision.name()));
    SplittableRandom random = new SplittableRandom(0);
    for (int channelCount : new int[] {CHANNEL_COUNT, CHANNEL_COUNT, 1}) {
      float[] weights = new float[channelCount * x.getChannelCount()];
      for (int i = 0; i < weights.length; i++) {
        weights[i] = (float) (random.nextDouble(-1, 1) / Math.sqrt(x.getChannelCount()));
      }
      x = graphBuilder.addLinear(x, channelCount, Weights.of(weights), null);
    }
    Graph matmulGraph =
        graphBuilder.build(Map.of("output", graphBuilder.addCast(x, DataType.FLOAT32)));
    try (Network network = NetworkLoader.of(timer.getBackend()).loadGraph(matmulGraph)) {
      NetworkTime.Operation matmulOperation =
          NetworkTime.measureOperations(timer, network, 1).get(1);
      if (matmulOperation.seconds() < MIN_SATURATING_SECONDS) {
        matmulOperation = NetworkTime.measureOperations(timer, network, LARGE_BATCH_SIZE).get(1);
      }
      return matmulOperation.flopsPerSecond();
    }
  }
}
