package adastep.pipeline.latent;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.model.Shape;
import adastep.nn.vae.AutoencoderConfig;
import adastep.nn.vae.AutoencoderGraph;
import java.nio.FloatBuffer;
import java.util.EnumMap;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * Decodes a sampler's latents and encodes images. Each network is loaded on first use, and again
 * when the image size changes. Samples are in NCHW order, and images range from about -1 to 1. It
 * is thread-safe.
 */
public final class LatentCodec implements AutoCloseable {
  /**
   * The device memory of one network, for one sample.
   *
   * @param activationBytes the bytes for the whole image
   * @param tiledActivationBytes the bytes for the smallest tile
   */
  public record MemoryEstimate(long weightBytes, long activationBytes, long tiledActivationBytes) {}

  /** The data type that replaces float16 for a network or a sample that overflows it. */
  private static final DataType UPCAST_TYPE = DataType.BFLOAT16;

  private final AutoencoderConfig config;
  private final Supplier<TensorStore> weightsOpener;
  private final Backend backend;
  private final Map<Direction, TiledNetwork> networks = new EnumMap<>(Direction.class);
  private final DataType dataType;
  private long maxActivationBytes = Long.MAX_VALUE;
  private boolean isClosed;

  /** Creates a codec. Each call of {@code weightsOpener} must return a new store. */
  public LatentCodec(
      AutoencoderConfig config,
      Supplier<TensorStore> weightsOpener,
      Backend backend,
      Precision precision) {
    this.config = config;
    this.weightsOpener = weightsOpener;
    this.backend = backend;
    dataType = selectDataType(config, precision);
  }

  /** Returns the decoder's memory on {@code backend}, for the stored types in {@code store}. */
  public static MemoryEstimate estimateDecoderMemory(
      AutoencoderConfig config,
      TensorStore store,
      Shape latentShape,
      Backend backend,
      Precision precision) {
    TilePlanner planner =
        new TilePlanner(config, Direction.DECODE, selectDataType(config, precision));
    return new MemoryEstimate(
        planner.estimateWeightBytes(store, latentShape, backend),
        planner.estimateActivationBytes(latentShape),
        planner.estimateActivationBytes(planner.listTileShapes(latentShape).getLast()));
  }

  /**
   * Returns a hash of the settings and weights. It checks each tensor's name and shape, without
   * uploading it.
   */
  public String computeFingerprint() {
    try (TensorStore store = weightsOpener.get()) {
      Shape latentShape = Shape.of(config.getLatentChannelCount(), 1, 1);
      AutoencoderGraph.of(config, store, latentShape, DataType.FLOAT32);
      return store.computeFingerprint(config.describeSettings());
    }
  }

  /**
   * Limits the memory beyond the decoder's weights. The decoder and the encoder unload each other
   * if they exceed {@code activationBytes} together. An image that exceeds it, or the device's free
   * memory, is processed in tiles. The smallest tile may still exceed it.
   */
  public synchronized void setMemoryLimit(long activationBytes) {
    if (activationBytes != maxActivationBytes) {
      maxActivationBytes = activationBytes;
      releaseNetworks();
    }
  }

  /** Returns whether latents of {@code latentShape} are decoded in tiles. It loads no weights. */
  public synchronized boolean isTiled(Shape latentShape) {
    TiledNetwork network = networks.get(Direction.DECODE);
    if (network != null && network.hasLatentShape(latentShape)) {
      return network.isTiled();
    }
    return !new TilePlanner(config, Direction.DECODE, dataType)
        .listFittingShapes(latentShape, maxActivationBytes)
        .contains(latentShape);
  }

  /** Decodes all remaining samples of {@code latents}, and advances both buffers. */
  public void decodeLatents(Shape latentShape, FloatBuffer latents, FloatBuffer images) {
    runNetwork(Direction.DECODE, latentShape, latents, images);
  }

  public float[] decodeLatents(Shape latentShape, float[] latents) {
    return runNetwork(Direction.DECODE, latentShape, latents);
  }

  /**
   * Encodes all remaining samples of {@code images} to the posterior's mean, and advances both
   * buffers.
   */
  public void encodeImages(Shape imageShape, FloatBuffer images, FloatBuffer latents) {
    runNetwork(Direction.ENCODE, getLatentShape(config, imageShape), images, latents);
  }

  public float[] encodeImages(Shape imageShape, float[] images) {
    return runNetwork(Direction.ENCODE, getLatentShape(config, imageShape), images);
  }

  @Override
  public synchronized void close() {
    isClosed = true;
    releaseNetworks();
  }

  private float[] runNetwork(Direction direction, Shape latentShape, float[] input) {
    long sampleCount = input.length / direction.getInputShape(config, latentShape).elements();
    long outputSize = sampleCount * direction.getOutputShape(config, latentShape).elements();
    if (outputSize >= Integer.MAX_VALUE) {
      throw new BadInputException(
          "the output must have under 2^31 values; got %d samples with %d values"
              .formatted(sampleCount, outputSize));
    }
    float[] output = new float[(int) outputSize];
    runNetwork(direction, latentShape, FloatBuffer.wrap(input), FloatBuffer.wrap(output));
    return output;
  }

  private synchronized void runNetwork(
      Direction direction, Shape latentShape, FloatBuffer input, FloatBuffer output) {
    if (isClosed) {
      throw new IllegalStateException("the autoencoder is closed");
    }
    int inputStart = input.position();
    int outputStart = output.position();
    getOrLoadNetwork(direction, latentShape).runSamples(input, output);
    // Some configs of networks that overflow float16, such as SDXL's first, predate force_upcast.
    if (dataType == DataType.FLOAT16 && !isFinite(output, outputStart, output.position())) {
      rerunOverflowedSamples(
          direction,
          latentShape,
          input.slice(inputStart, input.position() - inputStart),
          output.slice(outputStart, output.position() - outputStart));
    }
  }

  /**
   * Recomputes in {@code UPCAST_TYPE} each sample with a finite input and a non-finite output.
   * Other samples and later calls stay in float16, so that no result depends on another sample.
   */
  private void rerunOverflowedSamples(
      Direction direction, Shape latentShape, FloatBuffer input, FloatBuffer output) {
    int inputSize = direction.getInputShape(config, latentShape).elements();
    int outputSize = direction.getOutputShape(config, latentShape).elements();
    int[] sampleIndices =
        IntStream.range(0, input.limit() / inputSize)
            .filter(i -> isFinite(input, i * inputSize, (i + 1) * inputSize))
            .filter(i -> !isFinite(output, i * outputSize, (i + 1) * outputSize))
            .toArray();
    if (sampleIndices.length == 0) {
      return;
    }
    // The memory limit covers the weights of only one data type.
    releaseNetworks();
    TilePlanner planner = new TilePlanner(config, direction, UPCAST_TYPE);
    try (TiledNetwork network =
        TiledNetwork.load(planner, latentShape, maxActivationBytes, weightsOpener, backend)) {
      for (int i : sampleIndices) {
        network.runSamples(
            input.slice(i * inputSize, inputSize), output.slice(i * outputSize, outputSize));
      }
    }
  }

  private TiledNetwork getOrLoadNetwork(Direction direction, Shape latentShape) {
    TiledNetwork network = networks.get(direction);
    if (network == null || !network.hasLatentShape(latentShape)) {
      releaseNetwork(direction);
      if (!networks.isEmpty() && estimateCombinedBytes(latentShape) > maxActivationBytes) {
        releaseNetworks();
      }
      TilePlanner planner = new TilePlanner(config, direction, dataType);
      network = TiledNetwork.load(planner, latentShape, maxActivationBytes, weightsOpener, backend);
      networks.put(direction, network);
    }
    return network;
  }

  /** Returns the memory of both networks, without the decoder's weights. */
  private long estimateCombinedBytes(Shape latentShape) {
    TilePlanner encoder = new TilePlanner(config, Direction.ENCODE, dataType);
    try (TensorStore store = weightsOpener.get()) {
      return encoder.estimateWeightBytes(store, latentShape, backend)
          + encoder.estimateActivationBytes(latentShape)
          + new TilePlanner(config, Direction.DECODE, dataType)
              .estimateActivationBytes(latentShape);
    }
  }

  private void releaseNetworks() {
    networks.values().forEach(TiledNetwork::close);
    networks.clear();
  }

  private void releaseNetwork(Direction direction) {
    TiledNetwork network = networks.remove(direction);
    if (network != null) {
      network.close();
    }
  }

  private static boolean isFinite(FloatBuffer values, int startIndex, int endIndex) {
    for (int i = startIndex; i < endIndex; i++) {
      if (!Float.isFinite(values.get(i))) {
        return false;
      }
    }
    return true;
  }

  private static Shape getLatentShape(AutoencoderConfig config, Shape imageShape) {
    if (imageShape.dimensions().size() != 3
        || imageShape.channels() != config.getInputChannelCount()) {
      throw new BadInputException(
          "the autoencoder encodes images of %d channels; got shape %s"
              .formatted(config.getInputChannelCount(), imageShape));
    }
    return config.getLatentShape(imageShape.height(), imageShape.width());
  }

  private static DataType selectDataType(AutoencoderConfig config, Precision precision) {
    return precision == Precision.FLOAT16 && config.forcesUpcast()
        ? UPCAST_TYPE
        : DataType.valueOf(precision.name());
  }
}
