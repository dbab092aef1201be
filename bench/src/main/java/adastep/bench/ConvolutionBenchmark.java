package adastep.bench;

import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Purpose;
import adastep.cpu.CpuBackend;
import adastep.cpu.InstructionSet;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.Weights;
import adastep.graph.Window;
import adastep.spi.Bindings;
import adastep.spi.DeviceProgram;
import adastep.spi.NetworkLoader;
import java.util.Map;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.TearDown;

/**
 * Times 16 identical convolutions of a 32x32 image on one thread, with the built-in kernels or
 * oneDNN. With {@code filterSize} 1, each is a matrix product.
 */
public class ConvolutionBenchmark extends BenchmarkDefaults {
  private static final int IMAGE_SIZE = 32;
  private static final int LAYER_COUNT = 16;

  @Param({"false", "true"})
  public boolean useOneDnn;

  @Param({"1", "3"})
  public int filterSize;

  @Param({"64", "256"})
  public int channels;

  private Backend backend;
  private DeviceProgram program;
  private Bindings bindings;

  @Setup
  public void setUp() {
    InstructionSet instructionSet = InstructionSet.detectFastest();
    backend =
        useOneDnn
            ? CpuBackend.openWithOneDnn(instructionSet, 1)
            : new CpuBackend(instructionSet, 1);
    program = NetworkLoader.of(backend).loadGraph(buildGraph()).program(1);
    Buffer input = backend.allocate(IMAGE_SIZE * IMAGE_SIZE);
    bindings =
        program
            .createBindings()
            .bindInput("input", input, false)
            .bindOutput("output", backend.allocate(IMAGE_SIZE * IMAGE_SIZE));
    backend.kernels().normal(new Batch(IMAGE_SIZE * IMAGE_SIZE), Purpose.START, 0, input);
  }

  @TearDown
  public void tearDown() {
    backend.close();
  }

  @Benchmark
  public void runConvolutions() {
    program.runBatch(1, bindings);
  }

  /** Starts and ends with one channel, so that the input and output copies are negligible. */
  private Graph buildGraph() {
    GraphBuilder graphBuilder = new GraphBuilder();
    Tensor x =
        addAveragingLayer(
            graphBuilder,
            graphBuilder.addInput("input", DataType.FLOAT32, IMAGE_SIZE, IMAGE_SIZE, 1),
            1,
            channels);
    for (int i = 0; i < LAYER_COUNT; i++) {
      x = addAveragingLayer(graphBuilder, x, filterSize, channels);
    }
    return graphBuilder.build(Map.of("output", addAveragingLayer(graphBuilder, x, 1, 1)));
  }

  private static Tensor addAveragingLayer(
      GraphBuilder graphBuilder, Tensor x, int windowSize, int outputChannels) {
    int fanIn = x.getChannelCount() * windowSize * windowSize;
    return graphBuilder.addConv2d(
        x,
        Window.createSamePadded(windowSize, windowSize),
        outputChannels,
        Weights.createFilled(outputChannels * fanIn, 1f / fanIn),
        null);
  }
}
