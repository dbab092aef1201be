package adastep.cli.benchmark;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Kernels;
import adastep.backend.Purpose;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;

/** Random input arrays of one size, and kernel calls bound to them. */
final class KernelInputs implements AutoCloseable {
  /** 256 MiB, which is several times a GPU's L2 cache or a processor's L3. */
  static final long COLD_POOL_FLOATS = 1 << 26;

  private static final int SAMPLE_FLOATS = 64 * 64;
  private static final int ALIGNMENT_FLOATS = 64;

  /** Small arrays are at least one page apart, which bounds their count. */
  private static final int MIN_STRIDE_FLOATS = 1024;

  private static final StepRow EULER_MARUYAMA = StepRow.eulerMaruyama(0.01, 0);
  private static final float[] PATH_ROW = {0.97f, 0.03f, 0.01f, 0.24f};

  private final Backend backend;
  private final Batch batch;
  private final List<Long> offsets = new ArrayList<>();
  private final List<Buffer> allocatedBuffers = new ArrayList<>();
  private final List<Buffer> pools = new ArrayList<>();

  /**
   * Allocates {@code arrayCount} pools, each of at least {@code poolFloatCount} floats.
   *
   * @throws BadInputException if the pools exceed {@code maxBytes} or the device's memory
   */
  KernelInputs(
      Backend backend, long elementCount, int arrayCount, long poolFloatCount, long maxBytes) {
    this.backend = backend;
    batch = createBatch(elementCount);
    long stride = Math.max(MIN_STRIDE_FLOATS, roundUp(batch.size(), ALIGNMENT_FLOATS));
    long floatCount = roundUp(Math.max(poolFloatCount, stride), stride);
    long byteCount = arrayCount * floatCount * Float.BYTES;
    if (byteCount > maxBytes) {
      throw new BadInputException(
          "the arrays require %s MiB of memory; the limit is %s MiB"
              .formatted(byteCount >> 20, maxBytes >> 20));
    }
    for (long offset = 0; offset < floatCount; offset += stride) {
      offsets.add(offset);
    }
    // Shuffling prevents the prefetcher from loading the next call's arrays.
    Collections.shuffle(offsets, new Random(0));
    try {
      for (int i = 0; i < arrayCount; i++) {
        pools.add(allocateNoise(floatCount));
      }
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  /** Rounds {@code elementCount} down to whole 64x64 samples. A smaller count is one sample. */
  static Batch createBatch(long elementCount) {
    long elementsPerSample = Math.min(elementCount, SAMPLE_FLOATS);
    return new Batch(elementsPerSample)
        .moveTo(0, 0, Math.toIntExact(elementCount / elementsPerSample));
  }

  Runnable createCall(BenchmarkKernel kernel, CacheState cacheState) {
    Buffer auxiliaryBuffer =
        switch (kernel) {
          case LOSS -> allocateNoise(batch.getSampleCount());
          case PATH -> createPathRows();
          default -> pools.get(0);
        };
    Buffer center = allocateNoise(batch.getElementsPerSample());
    Runnable[] calls =
        offsets.stream()
            .limit(cacheState == CacheState.COLD ? offsets.size() : 1)
            .map(offset -> pools.stream().map(pool -> pool.slice(offset, batch.size())).toList())
            .map(arrays -> bindKernel(kernel, arrays, auxiliaryBuffer, center))
            .toArray(Runnable[]::new);
    int[] callIndex = {0};
    return () -> {
      callIndex[0] = (callIndex[0] + 1) % calls.length;
      calls[callIndex[0]].run();
    };
  }

  @Override
  public void close() {
    allocatedBuffers.forEach(Buffer::close);
  }

  private Runnable bindKernel(
      BenchmarkKernel kernel, List<Buffer> arrays, Buffer auxiliaryBuffer, Buffer center) {
    Kernels kernels = backend.kernels();
    Buffer firstArray = arrays.get(0);
    return switch (kernel) {
      case COPY -> () -> kernels.copyBuffer(arrays.get(1), firstArray);
      case NORMAL -> () -> kernels.normal(batch, Purpose.START, 0, firstArray);
      case STEP -> {
        StepBuffers buffers =
            new StepBuffers(arrays.get(1), arrays.get(2), firstArray, List.of(), null);
        yield () -> kernels.step(batch, EULER_MARUYAMA, buffers);
      }
      case LOSS -> () -> kernels.daeLoss(batch, 0, firstArray, 1, firstArray, auxiliaryBuffer);
      case PATH -> () -> kernels.simulatePath(batch, center, auxiliaryBuffer, firstArray);
    };
  }

  private Buffer createPathRows() {
    long floatCount =
        roundUp((BenchmarkKernel.PATH_STEPS + 1L) * PATH_ROW.length, Kernels.PATH_FLOATS_PER_DRAW);
    float[] rows = new float[(int) floatCount];
    for (int i = 0; i < rows.length; i++) {
      rows[i] = PATH_ROW[i % PATH_ROW.length];
    }
    Buffer buffer = allocateNoise(floatCount);
    buffer.write(rows);
    return buffer;
  }

  /** Allocates random values, because kernels can run faster on zeros. */
  private Buffer allocateNoise(long floatCount) {
    Buffer buffer = backend.allocate(floatCount);
    allocatedBuffers.add(buffer);
    backend.kernels().normal(new Batch(floatCount), Purpose.START, allocatedBuffers.size(), buffer);
    return buffer;
  }

  private static long roundUp(long value, long multiple) {
    return Math.ceilDiv(value, multiple) * multiple;
  }
}
