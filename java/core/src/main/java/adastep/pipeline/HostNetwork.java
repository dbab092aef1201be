package adastep.pipeline;

import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.backend.DeviceFullException;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.Graph;
import adastep.graph.Tensor;
import adastep.spi.Bindings;
import adastep.spi.DeviceNetwork;
import adastep.spi.DeviceProgram;
import adastep.spi.NetworkLoader;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Runs a graph on a device, with inputs and outputs in host memory. It splits any number of samples
 * into batches that fit. One thread uses it at a time.
 */
public final class HostNetwork implements AutoCloseable {
  private final Backend backend;
  private final Graph graph;
  private final DeviceNetwork network;
  private int maxBatchSize;
  private @Nullable BoundProgram boundProgram;

  /**
   * Uploads the weights of {@code graph}, and takes ownership of their {@code store}, also on
   * failure.
   */
  public HostNetwork(Backend backend, Graph graph, TensorStore store, int maxBatchSize) {
    this.backend = backend;
    this.graph = graph;
    try {
      network = NetworkLoader.of(backend).loadGraph(graph);
    } catch (RuntimeException | Error e) {
      store.close();
      throw e;
    }
    // A back end may read the weights again, to pack them for another batch size.
    network.getLifetime().createChild("checkpoint", store::close);
    this.maxBatchSize = Math.min(maxBatchSize, network.suggestBatchSize());
  }

  /**
   * Allocates the memory for {@code sampleCount} samples, or for fewer if those do not fit.
   *
   * @throws DeviceFullException if one sample does not fit
   */
  public void reserveMemory(int sampleCount) {
    getOrCreateProgram(sampleCount);
  }

  /**
   * Reads {@code sampleCount} samples from each of {@code inputs} and writes them to each of {@code
   * outputs}, and advances their positions. Both are in the order of the graph's names. It
   * allocates only when the batch size grows.
   */
  public void runSamples(int sampleCount, FloatBuffer[] inputs, FloatBuffer[] outputs) {
    BoundProgram bound = getOrCreateProgram(sampleCount);
    for (int start = 0; start < sampleCount; start += bound.batchSize) {
      int count = Math.min(bound.batchSize, sampleCount - start);
      for (int i = 0; i < inputs.length; i++) {
        bound.copySamples(i, count, inputs[i]);
      }
      bound.program.runBatch(count, bound.bindings);
      for (int i = 0; i < outputs.length; i++) {
        bound.copySamples(inputs.length + i, count, outputs[i]);
      }
    }
  }

  @Override
  public void close() {
    if (boundProgram != null) {
      boundProgram.close();
    }
    network.close();
  }

  private BoundProgram getOrCreateProgram(int sampleCount) {
    while (true) {
      int batchSize = Math.clamp(sampleCount, 1, maxBatchSize);
      if (boundProgram != null) {
        if (boundProgram.batchSize >= batchSize) {
          return boundProgram;
        }
        boundProgram.close();
        boundProgram = null;
      }
      try {
        boundProgram = new BoundProgram(batchSize);
      } catch (DeviceFullException e) {
        if (batchSize == 1) {
          throw e;
        }
        maxBatchSize = batchSize / 2;
      }
    }
  }

  /** A program, with a device buffer for each input and then each output. */
  private final class BoundProgram {
    final int batchSize;
    final DeviceProgram program;
    final Bindings bindings;
    final List<Buffer> buffers = new ArrayList<>();

    BoundProgram(int batchSize) {
      this.batchSize = batchSize;
      program = network.program(batchSize);
      bindings = program.createBindings();
      try {
        for (Map.Entry<String, Tensor> input : graph.getInputs().entrySet()) {
          bindings.bindInput(input.getKey(), allocateBuffer(input.getValue()), false);
        }
        for (Map.Entry<String, Tensor> output : graph.getOutputs().entrySet()) {
          bindings.bindOutput(output.getKey(), allocateBuffer(output.getValue()));
        }
      } catch (RuntimeException | Error e) {
        close();
        throw e;
      }
    }

    /** Copies {@code count} samples from or to {@code host}, for an input or an output. */
    void copySamples(int bufferIndex, int count, FloatBuffer host) {
      Buffer buffer = buffers.get(bufferIndex);
      int originalLimit = host.limit();
      host.limit(host.position() + (int) (buffer.size() / batchSize * count));
      try {
        if (bufferIndex < graph.getInputs().size()) {
          buffer.write(0, host);
        } else {
          buffer.read(0, host);
        }
      } finally {
        host.limit(originalLimit);
      }
    }

    private Buffer allocateBuffer(Tensor tensor) {
      buffers.add(backend.allocate(batchSize * tensor.getElementCount()));
      return buffers.getLast();
    }

    void close() {
      program.close();
      buffers.forEach(Buffer::close);
    }
  }
}
