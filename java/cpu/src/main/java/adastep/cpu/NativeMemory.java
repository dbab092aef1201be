package adastep.cpu;

import adastep.BadInputException;
import adastep.backend.MemoryMeter;
import adastep.cpu.jni.CpuLibrary;
import java.util.ArrayList;
import java.util.List;

/**
 * Native memory blocks that are freed together. The owning network or program closes this object
 * when its last use ends, so that no block is freed during a call.
 *
 * <p>{@code Arena} is not used because it zeroes every allocation, which commits all pages at once,
 * and because it does not request huge pages.
 */
final class NativeMemory implements AutoCloseable {
  private static final int FLOATS_PER_CACHE_LINE = 16;

  private final List<Long> addresses = new ArrayList<>();
  private final MemoryMeter memoryMeter;
  private long allocatedBytes;

  NativeMemory(MemoryMeter memoryMeter) {
    this.memoryMeter = memoryMeter;
  }

  /** Rounds {@code floatCount} up to whole cache lines, for alignment and against false sharing. */
  static long roundUpToCacheLine(long floatCount) {
    return Math.ceilDiv(floatCount, FLOATS_PER_CACHE_LINE) * FLOATS_PER_CACHE_LINE;
  }

  /**
   * Returns the address of {@code floatCount} uninitialised floats, outside the JVM's memory
   * limits.
   */
  long allocateFloats(long floatCount) {
    long address = CpuLibrary.adastep_cpu_allocate(floatCount);
    if (address == 0) {
      throw new BadInputException(
          "not enough memory to allocate " + ((floatCount * Float.BYTES) >> 20) + " MiB");
    }
    addresses.add(address);
    allocatedBytes += floatCount * Float.BYTES;
    memoryMeter.recordAllocation(floatCount * Float.BYTES);
    return address;
  }

  long allocateCopy(float[] values) {
    long address = allocateFloats(values.length);
    CpuLibrary.adastep_cpu_write(address, values, values.length);
    return address;
  }

  @Override
  public void close() {
    addresses.forEach(CpuLibrary::adastep_cpu_free);
    addresses.clear();
    memoryMeter.recordAllocation(-allocatedBytes);
    allocatedBytes = 0;
  }
}
