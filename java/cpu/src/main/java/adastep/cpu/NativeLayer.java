package adastep.cpu;

import adastep.AdastepException;
import adastep.cpu.jni.CpuLibrary;
import adastep.graph.Weights;
import adastep.graph.fusion.FusedOp.ChannelView;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A handle to a native layer. {@code adastep_cpu.h} specifies the contract.
 *
 * @param parameters the weights and the bias, or empty
 * @param inputs the first, second and third input; null where absent
 */
record NativeLayer(long handle, List<Weights> parameters, List<@Nullable ChannelView> inputs) {
  NativeLayer {
    if (handle == 0) {
      throw new AdastepException(
          "native layer creation failed: out of memory, or oneDNN rejected the convolution");
    }
  }

  long getPackedFloatCount() {
    return CpuLibrary.adastep_cpu_layer_get_packed_float_count(handle);
  }

  void packWeights(long weightsAddress, long biasAddress, long packedAddress) {
    CpuLibrary.adastep_cpu_layer_pack(handle, weightsAddress, biasAddress, packedAddress);
  }

  boolean packsRows() {
    return CpuLibrary.adastep_cpu_layer_packs_rows(handle) != 0;
  }

  void packRows(int startRow, int rowCount, float[] values) {
    CpuLibrary.adastep_cpu_layer_pack_rows(handle, startRow, rowCount, values);
  }

  long getSharedScratchFloatCount(int imageCount, int threadCount) {
    return CpuLibrary.adastep_cpu_layer_get_shared_scratch_float_count(
        handle, imageCount, threadCount);
  }

  long getThreadScratchFloatCount() {
    return CpuLibrary.adastep_cpu_layer_get_thread_scratch_float_count(handle);
  }

  int countPhases(int imageCount, int threadCount) {
    return CpuLibrary.adastep_cpu_layer_count_phases(handle, imageCount, threadCount);
  }

  int countParts(int imageCount, int threadCount, int phaseIndex) {
    return CpuLibrary.adastep_cpu_layer_count_parts(handle, imageCount, threadCount, phaseIndex);
  }

  void freeHandle() {
    CpuLibrary.adastep_cpu_layer_free(handle);
  }
}
