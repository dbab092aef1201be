package adastep.cli.benchmark;

import java.util.Locale;

/** The kernels that {@link KernelSweep} times, with their cost per element. */
public enum BenchmarkKernel {
  /** The platform's memory copy, which is the baseline for the other kernels. */
  COPY(2, 0),
  NORMAL(1, BenchmarkKernel.NOISE_OPERATIONS),
  /** The paper's Eq. 4. */
  STEP(3, BenchmarkKernel.NOISE_OPERATIONS + 5),
  /** The DAE loss of a model that predicts noise. */
  LOSS(1, BenchmarkKernel.NOISE_OPERATIONS + 3),
  /** A Gaussian's fused path: the initial noise and {@link #PATH_STEPS} steps. */
  PATH(1, (BenchmarkKernel.NOISE_OPERATIONS + 6) * (BenchmarkKernel.PATH_STEPS + 1));

  static final int PATH_STEPS = 100;

  /** 15 integer operations for Philox and 5 for Box-Muller, counting a sine or logarithm as one. */
  private static final int NOISE_OPERATIONS = 20;

  /** The number of arrays, each of which is read or written once. */
  final int arrayCount;

  final int operationsPerElement;

  BenchmarkKernel(int arrayCount, int operationsPerElement) {
    this.arrayCount = arrayCount;
    this.operationsPerElement = operationsPerElement;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
