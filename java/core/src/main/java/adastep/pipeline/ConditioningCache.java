package adastep.pipeline;

import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.graph.Graph;
import adastep.graph.Tensor;
import adastep.model.Level;
import adastep.nn.DenoiserGraph;
import adastep.spi.Bindings;
import adastep.spi.DeviceNetwork;
import adastep.spi.DeviceProgram;
import adastep.spi.NetworkLoader;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.Map;

/**
 * Runs a graph that does not depend on the sample once for each distinct input, and caches the most
 * recent outputs, or rows, in a ring buffer that all of a model's predictors share.
 */
final class ConditioningCache {
  /** Bounds the allocation-free linear search to about a microsecond. */
  private static final int MAX_ROW_COUNT = 1024;

  /** A wider row takes longer to upload than to copy on the device. */
  private static final int MAX_HOST_ROW_WIDTH = 1 << 16;

  final int rowWidth;
  private final int batchSize;
  private final DeviceProgram program;
  private final Bindings bindings;

  /** Contains the timesteps of a batch, then its labels, then its vectors. */
  private final FloatBuffer hostInputs;

  private final Buffer deviceInputs;
  private final RowBuffer outputRows;
  private final RowStore store;
  private final RowKeys storedKeys;
  private final RowKeys pendingKeys;
  private final RowStore.RowLocator locator = this::findOrComputeRow;
  private List<Level> scheduleLevels = List.of();
  private int nextRowIndex;

  /**
   * Loads {@code graph} on {@code backend}. It is freed when {@code owner} closes.
   *
   * @param batchSize the maximum number of rows to compute in one launch
   */
  ConditioningCache(Backend backend, Graph graph, int batchSize, Lifetime owner) {
    this.batchSize = batchSize;
    Map.Entry<String, Tensor> output = graph.getOutputs().firstEntry();
    rowWidth = Math.toIntExact(output.getValue().getElementCount());
    DeviceNetwork network = NetworkLoader.of(backend).loadGraph(graph);
    owner.createChild("conditioning network", network::close);
    program = network.program(batchSize);
    boolean isText = graph.getInputs().containsKey(DenoiserGraph.HIDDEN_STATES);
    Tensor vector =
        graph.getInputs().get(isText ? DenoiserGraph.HIDDEN_STATES : DenoiserGraph.POOLED_TEXT);
    int vectorFloatCount =
        vector == null ? 0 : Math.toIntExact(batchSize * vector.getElementCount());
    hostInputs = FloatBuffer.allocate(2 * batchSize + vectorFloatCount);
    long outputFloatCount = (long) batchSize * rowWidth;
    Buffer memory = backend.allocate(outputFloatCount + hostInputs.capacity());
    network.getLifetime().createChild("conditioning rows", memory::close);
    outputRows = new RowBuffer(memory.slice(0, outputFloatCount), rowWidth);
    deviceInputs = memory.slice(outputFloatCount, hostInputs.capacity());
    bindings = program.createBindings().bindOutput(output.getKey(), outputRows.buffer);
    for (String name : graph.getInputs().keySet()) {
      Buffer input =
          switch (name) {
            case DenoiserGraph.TIMESTEP -> deviceInputs.slice(0, batchSize);
            case DenoiserGraph.LABEL -> deviceInputs.slice(batchSize, batchSize);
            default -> deviceInputs.slice(2L * batchSize, vectorFloatCount);
          };
      bindings.bindInput(name, input, false);
    }
    store =
        isText || rowWidth > MAX_HOST_ROW_WIDTH
            ? new RowStore.DeviceRows(
                backend, network.getLifetime(), rowWidth, batchSize + 1, MAX_ROW_COUNT)
            : new RowStore.HostRows(rowWidth, MAX_ROW_COUNT);
    storedKeys = new RowKeys(store.getCapacity());
    pendingKeys = new RowKeys(batchSize);
  }

  /**
   * Writes the row of each of {@code keys} to {@code target}, unless it is already there.
   *
   * @param levels a schedule, whose later timesteps fill the rest of a launch's batch
   */
  void writeRows(RowKeys keys, List<Level> levels, RowBuffer target) {
    for (int i = 0; i < keys.getSize(); i++) {
      if (!target.keys.matchesKey(i, keys, i)) {
        synchronized (this) {
          scheduleLevels = levels;
          store.writeRows(keys, locator, target);
        }
        return;
      }
      // An identical vector compares faster than an equal one in the next call.
      target.keys.copyKey(i, keys, i);
    }
  }

  private int findOrComputeRow(RowKeys keys, int keyIndex) {
    int index = storedKeys.findKey(keys, keyIndex);
    if (index >= 0) {
      return index;
    }
    selectPendingKeys(keys, keyIndex);
    computePendingRows();
    int firstRowIndex = nextRowIndex;
    for (int i = 0; i < pendingKeys.getSize(); i++) {
      store.storeRow(nextRowIndex, outputRows.getRow(i));
      storedKeys.copyKey(nextRowIndex, pendingKeys, i);
      nextRowIndex = (nextRowIndex + 1) % store.getCapacity();
    }
    return firstRowIndex;
  }

  /**
   * Selects up to a batch of missing keys: those from {@code firstIndex} on, and then the same
   * conditions at the schedule's later timesteps.
   */
  private void selectPendingKeys(RowKeys keys, int firstIndex) {
    pendingKeys.truncateKeys(0);
    pendingKeys.copyKey(0, keys, firstIndex);
    for (int i = firstIndex + 1; i < keys.getSize() && pendingKeys.getSize() < batchSize; i++) {
      appendIfMissing(keys.getTimestep(i), keys, i);
    }
    int requestedCount = pendingKeys.getSize();
    for (int step = 0; step < scheduleLevels.size() && pendingKeys.getSize() < batchSize; step++) {
      float timestep = (float) scheduleLevels.get(step).time();
      for (int i = 0; i < requestedCount && pendingKeys.getSize() < batchSize; i++) {
        if (timestep < pendingKeys.getTimestep(i)) {
          appendIfMissing(timestep, pendingKeys, i);
        }
      }
    }
  }

  private void appendIfMissing(float timestep, RowKeys source, int sourceIndex) {
    int index = pendingKeys.getSize();
    pendingKeys.appendKey(timestep, source.getLabel(sourceIndex), source.getVector(sourceIndex));
    if (pendingKeys.findKey(pendingKeys, index) < index
        || storedKeys.findKey(pendingKeys, index) >= 0) {
      pendingKeys.truncateKeys(index);
    }
  }

  private void computePendingRows() {
    hostInputs.clear().position(2 * batchSize);
    for (int i = 0; i < pendingKeys.getSize(); i++) {
      hostInputs.put(i, pendingKeys.getTimestep(i));
      hostInputs.put(batchSize + i, (float) pendingKeys.getLabel(i));
      pendingKeys.getVector(i).appendTo(hostInputs);
    }
    deviceInputs.write(0, hostInputs.flip());
    program.runBatch(pendingKeys.getSize(), bindings);
  }
}
