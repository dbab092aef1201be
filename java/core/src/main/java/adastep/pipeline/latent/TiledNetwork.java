package adastep.pipeline.latent;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.DeviceFullException;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.Weights;
import adastep.model.Shape;
import adastep.nn.vae.AutoencoderGraph;
import adastep.pipeline.HostNetwork;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A decoder or encoder on a device, for one image size, in the largest tiles that fit. */
final class TiledNetwork implements AutoCloseable {
  private static final FloatBuffer EMPTY_BUFFER = FloatBuffer.allocate(0);

  private final Shape latentShape;
  private final int inputSize;
  private final int outputSize;
  private final HostNetwork network;
  private final @Nullable Codebook codebook;

  /** Null if the whole image is one tile. */
  private final @Nullable TileGrid grid;

  private final FloatBuffer[] inputs = {EMPTY_BUFFER};
  private final FloatBuffer[] outputs = {EMPTY_BUFFER};
  private FloatBuffer quantizedLatents = EMPTY_BUFFER;

  private TiledNetwork(
      TilePlanner planner,
      Shape latentShape,
      Shape tileShape,
      HostNetwork network,
      @Nullable Codebook codebook) {
    this.latentShape = latentShape;
    this.network = network;
    this.codebook = codebook;
    Shape inputShape = planner.direction().getInputShape(planner.config(), latentShape);
    Shape outputShape = planner.direction().getOutputShape(planner.config(), latentShape);
    inputSize = inputShape.elements();
    outputSize = outputShape.elements();
    grid =
        tileShape.equals(latentShape)
            ? null
            : new TileGrid(latentShape, tileShape, inputShape, outputShape);
  }

  /**
   * Loads the network for the largest tile whose activations fit both {@code maxActivationBytes}
   * and the device.
   */
  static TiledNetwork load(
      TilePlanner planner,
      Shape latentShape,
      long maxActivationBytes,
      Supplier<TensorStore> weightsOpener,
      Backend backend) {
    List<Shape> tileShapes = planner.listFittingShapes(latentShape, maxActivationBytes);
    for (int i = 0; ; i++) {
      Shape tileShape = tileShapes.get(i);
      long maxBatchSize =
          maxActivationBytes == Long.MAX_VALUE
              ? Integer.MAX_VALUE
              : maxActivationBytes / planner.estimateActivationBytes(tileShape);
      TensorStore store = weightsOpener.get();
      AutoencoderGraph graph;
      Codebook codebook;
      try {
        graph = AutoencoderGraph.of(planner.config(), store, tileShape, planner.dataType());
        Weights codes = planner.direction() == Direction.DECODE ? graph.codebook() : null;
        codebook = codes == null ? null : new Codebook(codes.readValues(), latentShape.channels());
      } catch (RuntimeException | Error e) {
        store.close();
        throw e;
      }
      HostNetwork network =
          new HostNetwork(
              backend,
              planner.direction().selectGraph(graph),
              store,
              Math.clamp(maxBatchSize, 1, Integer.MAX_VALUE));
      try {
        network.reserveMemory(1);
        return new TiledNetwork(planner, latentShape, tileShape, network, codebook);
      } catch (RuntimeException | Error e) {
        network.close();
        if (!(e instanceof DeviceFullException) || i == tileShapes.size() - 1) {
          throw e;
        }
      }
    }
  }

  /** Compares the dimensions without allocating an iterator. */
  boolean hasLatentShape(Shape shape) {
    return shape.dimensions().size() == 3
        && shape.channels() == latentShape.channels()
        && shape.height() == latentShape.height()
        && shape.width() == latentShape.width();
  }

  boolean isTiled() {
    return grid != null;
  }

  /**
   * Maps the remaining samples of {@code input} to {@code output}, and advances both. It does not
   * allocate after its first call, unless it is tiled or the sample count grows.
   */
  void runSamples(FloatBuffer input, FloatBuffer output) {
    int sampleCount = input.remaining() / inputSize;
    if (input.remaining() % inputSize != 0 || output.remaining() / outputSize < sampleCount) {
      throw new BadInputException(
          "expected whole samples of %d values, and %d output values for each; got %d input values and %d output values"
              .formatted(inputSize, outputSize, input.remaining(), output.remaining()));
    }
    FloatBuffer source = input;
    if (codebook != null) {
      if (quantizedLatents.capacity() < input.remaining()) {
        quantizedLatents = FloatBuffer.allocate(input.remaining());
      }
      source = quantizedLatents.clear().put(input).flip();
      codebook.quantizeLatents(source, latentShape.height() * latentShape.width());
    }
    if (grid == null) {
      runNetwork(sampleCount, source, output);
      return;
    }
    for (int i = 0; i < sampleCount; i++) {
      grid.applyFunction(
          takeSlice(source, inputSize),
          takeSlice(output, outputSize),
          (inputTile, outputTile) -> runNetwork(1, inputTile, outputTile));
    }
  }

  @Override
  public void close() {
    network.close();
  }

  private void runNetwork(int sampleCount, FloatBuffer input, FloatBuffer output) {
    inputs[0] = input;
    outputs[0] = output;
    try {
      network.runSamples(sampleCount, inputs, outputs);
    } finally {
      inputs[0] = EMPTY_BUFFER;
      outputs[0] = EMPTY_BUFFER;
    }
  }

  private static FloatBuffer takeSlice(FloatBuffer buffer, int length) {
    FloatBuffer slice = buffer.slice(buffer.position(), length);
    buffer.position(buffer.position() + length);
    return slice;
  }
}
