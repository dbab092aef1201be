package adastep.cpu;

import adastep.cpu.jni.CpuLibrary;
import adastep.graph.Tensor;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Finds the layers whose inputs are equal in both halves of a batch, so that they run on one half.
 * With guidance, these are the layers before the first cross-attention. Layers are indexed as in
 * {@link CpuNetwork#getLayers}.
 */
final class DuplicateTracker {
  private static final int CHUNK_FLOATS = 1024;

  /** The layers that write the inputs of each operation. Imports and exports have none. */
  private final int[][] writerIndices;

  private final boolean[] duplicateFlags;
  private final float[] firstChunk = new float[CHUNK_FLOATS];
  private final float[] secondChunk = new float[CHUNK_FLOATS];

  DuplicateTracker(FusedGraph graph) {
    int importCount = graph.getImports().size();
    List<FusedOp> ops = graph.getOps();
    writerIndices = new int[importCount + ops.size() + graph.getExports().size()][0];
    duplicateFlags = new boolean[writerIndices.length];
    Map<Tensor, Integer> writers = new HashMap<>();
    for (int i = 0; i < importCount; i++) {
      writers.put(graph.getImports().get(i).tensor(), i);
    }
    for (int i = 0; i < ops.size(); i++) {
      writerIndices[importCount + i] =
          ops.get(i).inputs().stream()
              .mapToInt(input -> Objects.requireNonNull(writers.get(input)))
              .toArray();
      writers.put(ops.get(i).output(), importCount + i);
    }
  }

  /**
   * Compares the halves of the {@code imageCount} images that an import wrote to {@code address}.
   */
  void compareImport(int layerIndex, long address, int imageCount, long floatsPerImage) {
    long halfCount = imageCount / 2 * floatsPerImage;
    boolean isEqual = imageCount % 2 == 0;
    for (long offset = 0; isEqual && offset < halfCount; offset += CHUNK_FLOATS) {
      int count = (int) Math.min(CHUNK_FLOATS, halfCount - offset);
      CpuLibrary.adastep_cpu_read(address + offset * Float.BYTES, firstChunk, count);
      CpuLibrary.adastep_cpu_read(address + (halfCount + offset) * Float.BYTES, secondChunk, count);
      isEqual = Arrays.equals(firstChunk, 0, count, secondChunk, 0, count);
    }
    duplicateFlags[layerIndex] = isEqual;
  }

  /** Returns whether all inputs of the layer have equal halves. Call it for each layer in order. */
  boolean propagateDuplicates(int layerIndex) {
    boolean isDuplicate = writerIndices[layerIndex].length > 0;
    for (int writerIndex : writerIndices[layerIndex]) {
      isDuplicate &= duplicateFlags[writerIndex];
    }
    duplicateFlags[layerIndex] = isDuplicate;
    return isDuplicate;
  }
}
