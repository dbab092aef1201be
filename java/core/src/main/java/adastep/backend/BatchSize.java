package adastep.backend;

import java.util.function.Consumer;
import java.util.function.IntFunction;
import java.util.function.IntUnaryOperator;

/**
 * Finds a batch size that fits in device memory by attempting the allocation. Each {@code factory}
 * allocates for its batch size argument, and must free its partial allocations if it throws.
 */
public final class BatchSize {
  private BatchSize() {}

  /**
   * Calls {@code factory} with decreasing batch sizes until it does not throw {@link
   * DeviceFullException}. Reduced sizes are powers of two, for which the engine cache is likely to
   * have timings.
   *
   * @param <T> the type of the resource
   * @param maxBatchSize the first batch size to try
   * @param factory allocates the resource for a batch size
   * @return the first resource that is allocated
   */
  public static <T> T atMost(int maxBatchSize, IntFunction<T> factory) {
    return allocateWithRetry(maxBatchSize, factory, Integer::highestOneBit);
  }

  /**
   * Calls {@code factory} with {@code batchSize}. If memory is insufficient, the exception reports
   * a smaller batch size that fits.
   *
   * @param <T> the type of the resource
   * @param batchSize the required batch size
   * @param factory allocates the resource for a batch size
   * @param closeAction frees a resource that was allocated to test a smaller size
   * @return the resource
   * @throws DeviceFullException if {@code batchSize} does not fit
   */
  public static <T> T allocateExactSize(
      int batchSize, IntFunction<T> factory, Consumer<T> closeAction) {
    try {
      return factory.apply(batchSize);
    } catch (DeviceFullException e) {
      if (batchSize == 1) {
        throw e;
      }
      IntFunction<Integer> probe =
          candidateSize -> {
            closeAction.accept(factory.apply(candidateSize));
            return candidateSize;
          };
      int feasibleSize =
          allocateWithRetry(reduceBatchSize(batchSize, e), probe, IntUnaryOperator.identity());
      throw e.getSuggestedBatchSize() == feasibleSize
          ? e
          : new DeviceFullException(
              "a batch of %s needs more device memory than is free: a batch of %s would fit"
                  .formatted(batchSize, feasibleSize),
              feasibleSize);
    }
  }

  private static <T> T allocateWithRetry(
      int maxBatchSize, IntFunction<T> factory, IntUnaryOperator roundingFunction) {
    for (int batchSize = maxBatchSize; ; ) {
      try {
        return factory.apply(batchSize);
      } catch (DeviceFullException e) {
        if (batchSize == 1) {
          throw e;
        }
        batchSize = roundingFunction.applyAsInt(reduceBatchSize(batchSize, e));
      }
    }
  }

  private static int reduceBatchSize(int batchSize, DeviceFullException failure) {
    int suggestedSize = failure.getSuggestedBatchSize();
    return suggestedSize > 0 && suggestedSize < batchSize ? suggestedSize : batchSize / 2;
  }
}
