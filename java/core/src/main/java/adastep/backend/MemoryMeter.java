package adastep.backend;

/** Counts the bytes allocated for a device's buffers, weights and arenas. It is thread-safe. */
public final class MemoryMeter {
  private long allocatedBytes;
  private long peakBytes;

  /** Creates a meter with no allocations. */
  public MemoryMeter() {}

  /**
   * Records an allocation or a deallocation.
   *
   * @param byteCount the size, negative for a deallocation
   */
  public synchronized void recordAllocation(long byteCount) {
    allocatedBytes += byteCount;
    peakBytes = Math.max(peakBytes, allocatedBytes);
  }

  /** {@return the number of bytes currently allocated} */
  public synchronized long getAllocatedBytes() {
    return allocatedBytes;
  }

  /**
   * {@return the maximum of {@link #allocatedBytes} since the last reset} Memory that a driver or
   * library allocates internally is not counted.
   */
  public synchronized long peakBytes() {
    return peakBytes;
  }

  /** Resets {@link #peakBytes} to the current allocation. */
  public synchronized void resetPeak() {
    peakBytes = allocatedBytes;
  }
}
