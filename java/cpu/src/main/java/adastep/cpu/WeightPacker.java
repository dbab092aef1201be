package adastep.cpu;

import adastep.backend.MemoryMeter;
import adastep.cpu.jni.CpuLibrary;
import adastep.graph.Weights;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Packs the parameters of a network's layers into one memory block, on all threads. Large layers
 * are read a few rows at a time, so that neither the heap nor native memory holds a second copy.
 */
final class WeightPacker {
  /** The approximate number of weights in one read. It fits in an L2 cache. */
  private static final int CHUNK_FLOATS = 1 << 17;

  /** The floats in the widest vector. A chunk has a multiple of this many rows. */
  private static final int ROW_ALIGNMENT = 16;

  /** The rows in one parallel part. No two parts then write to one cache line. */
  private static final int ROWS_PER_PART = 256;

  private record RowRange(NativeLayer layer, int startRow, int endRow) {}

  private final List<NativeLayer> layers;
  private final WorkerPool workerPool;
  private final MemoryMeter memoryMeter;
  private final long[] floatOffsets;

  WeightPacker(List<NativeLayer> layers, CpuBackend backend) {
    this.layers = layers;
    this.workerPool = backend.getWorkerPool();
    this.memoryMeter = backend.memory();
    this.floatOffsets = new long[layers.size() + 1];
    for (int i = 0; i < layers.size(); i++) {
      floatOffsets[i + 1] =
          floatOffsets[i] + NativeMemory.roundUpToCacheLine(layers.get(i).getPackedFloatCount());
    }
  }

  long getPackedFloatCount() {
    return floatOffsets[layers.size()];
  }

  /** Fills the {@link #getPackedFloatCount} floats at {@code address}. */
  void packLayers(long address) {
    workerPool.runTask(
        (i, _) -> packParameters(layers.get(i), address + floatOffsets[i] * Float.BYTES),
        layers.size());
    List<RowRange> ranges = splitRows();
    float[][] buffers = new float[workerPool.getThreadCount()][];
    Arrays.fill(buffers, new float[0]);
    workerPool.runTask(
        (i, workerIndex) -> buffers[workerIndex] = packRows(ranges.get(i), buffers[workerIndex]),
        ranges.size());
  }

  private void packParameters(NativeLayer layer, long address) {
    if (layer.parameters().isEmpty()) {
      return;
    }
    Weights weights = layer.parameters().getFirst();
    try (NativeMemory stagingMemory = new NativeMemory(memoryMeter)) {
      layer.packWeights(
          layer.packsRows() ? 0 : uploadWeights(weights, stagingMemory),
          uploadWeights(layer.parameters().getLast(), stagingMemory),
          address);
    }
    if (layer.packsRows() && !weights.supportsRangeReads()) {
      synchronized (this) {
        layer.packRows(0, countRows(layer), weights.readValues());
      }
    }
  }

  /**
   * Copies {@code weights} to {@code stagingMemory} and returns the address. The Java heap holds at
   * most one whole tensor at a time.
   */
  private long uploadWeights(Weights weights, NativeMemory stagingMemory) {
    if (!weights.supportsRangeReads()) {
      synchronized (this) {
        return stagingMemory.allocateCopy(weights.readValues());
      }
    }
    long address = stagingMemory.allocateFloats(weights.getSize());
    float[] chunk = new float[Math.min(CHUNK_FLOATS, weights.getSize())];
    for (long index = 0; index < weights.getSize(); index += chunk.length) {
      int count = (int) Math.min(chunk.length, weights.getSize() - index);
      weights.readRange((int) index, count, chunk, 0);
      CpuLibrary.adastep_cpu_write(address + index * Float.BYTES, chunk, count);
    }
    return address;
  }

  private List<RowRange> splitRows() {
    List<RowRange> ranges = new ArrayList<>();
    for (NativeLayer layer : layers) {
      if (layer.packsRows() && layer.parameters().getFirst().supportsRangeReads()) {
        for (int row = 0; row < countRows(layer); row += ROWS_PER_PART) {
          ranges.add(new RowRange(layer, row, Math.min(row + ROWS_PER_PART, countRows(layer))));
        }
      }
    }
    return ranges;
  }

  /** Packs {@code range} through {@code buffer}, or a larger one. Returns the buffer used. */
  private static float[] packRows(RowRange range, float[] buffer) {
    Weights weights = range.layer.parameters().getFirst();
    int rowLength = weights.getSize() / countRows(range.layer);
    int chunkRowCount =
        Math.min(
            Math.max(CHUNK_FLOATS / rowLength / ROW_ALIGNMENT, 1) * ROW_ALIGNMENT,
            range.endRow - range.startRow);
    float[] chunk =
        buffer.length >= chunkRowCount * rowLength ? buffer : new float[chunkRowCount * rowLength];
    for (int row = range.startRow; row < range.endRow; row += chunkRowCount) {
      int rowCount = Math.min(chunkRowCount, range.endRow - row);
      weights.readRange(row * rowLength, rowCount * rowLength, chunk, 0);
      range.layer.packRows(row, rowCount, chunk);
    }
    return chunk;
  }

  /** Returns the number of weight rows, each of which has one bias. */
  private static int countRows(NativeLayer layer) {
    return layer.parameters().getLast().getSize();
  }
}
