package adastep.backend;

import adastep.Lifetime;
import adastep.graph.Graph;
import adastep.graph.fusion.FusedGraph;
import adastep.spi.Bindings;
import adastep.spi.DeviceNetwork;
import adastep.spi.DeviceProgram;
import adastep.spi.NetworkLoader;
import java.nio.FloatBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;

/** A {@link JavaBackend} that also runs networks, through {@link ReferenceOps}. */
public class ReferenceBackend implements Backend, NetworkLoader {
  private final JavaBackend delegate = new JavaBackend();

  @Override
  public String getName() {
    return "reference";
  }

  @Override
  public String getDescription() {
    return "networks in double precision";
  }

  @Override
  public Lifetime getLifetime() {
    return delegate.getLifetime();
  }

  @Override
  public Buffer allocate(long elementCount) {
    return delegate.allocate(elementCount);
  }

  @Override
  public Buffer wrap(long address, long elementCount) {
    return delegate.wrap(address, elementCount);
  }

  @Override
  public Kernels kernels() {
    return delegate.kernels();
  }

  @Override
  public Precision getDefaultPrecision() {
    return Precision.FLOAT32;
  }

  @Override
  public void requireNetworkSupport() {}

  @Override
  public DeviceNetwork loadGraph(Graph graph) {
    return new ReferenceNetwork(this, graph, getLifetime().createChild("network", () -> {}));
  }

  @Override
  public void synchronize() {}

  @Override
  public MemoryMeter memory() {
    return delegate.memory();
  }

  /** Implements {@link DeviceProgram#runBatch}, on validated buffers. */
  protected void runGraph(Graph graph, int sampleCount, Bindings bindings) {
    Map<String, float[]> inputs = new HashMap<>();
    graph
        .getInputs()
        .forEach((name, tensor) -> {
          long elementCount =
              (bindings.isShared(inputs.size()) ? 1 : sampleCount) * tensor.getElementCount();
          inputs.put(name, bindings.getInput(inputs.size()).slice(0, elementCount).toArray());
        });
    int outputIndex = 0;
    for (float[] output :
        new TreeMap<>(ReferenceOps.evaluateGraph(graph, sampleCount, inputs)).values()) {
      bindings.getOutput(outputIndex++).write(0, FloatBuffer.wrap(output));
    }
  }

  private record ReferenceNetwork(ReferenceBackend owner, Graph graph, Lifetime getLifetime)
      implements DeviceNetwork {
    @Override
    public int suggestBatchSize() {
      return 2;
    }

    @Override
    public DeviceProgram program(int batchSize) {
      Lifetime programLifetime = getLifetime.createChild("program", () -> {});
      return new DeviceProgram(owner.delegate, FusedGraph.of(graph), batchSize) {
        @Override
        protected Lifetime getLifetime() {
          return programLifetime;
        }

        @Override
        protected void launchBatch(int sampleCount, Bindings bindings) {
          owner.runGraph(graph, sampleCount, bindings);
        }

        @Override
        protected double[] launchTimed(Bindings bindings) {
          throw new UnsupportedOperationException("ReferenceBackend does not support timing");
        }
      };
    }
  }
}
