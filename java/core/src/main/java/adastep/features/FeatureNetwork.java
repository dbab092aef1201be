package adastep.features;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.Progress;
import adastep.backend.Backend;
import adastep.backend.BatchSize;
import adastep.backend.Buffer;
import adastep.backend.Precision;
import adastep.checkpoint.format.TensorStore;
import adastep.checkpoint.format.WeightsFile;
import adastep.data.PixelRange;
import adastep.data.Resize;
import adastep.data.SampleSource;
import adastep.data.source.FileSampleSource;
import adastep.data.source.ShapedVisitor;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.model.Shape;
import adastep.spi.DeviceNetwork;
import adastep.spi.DeviceProgram;
import adastep.spi.NetworkLoader;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** Computes the features of images on a device, for one thread and one extraction at a time. */
public final class FeatureNetwork implements AutoCloseable {
  /** Replaces the back end's suggested batch size, which assumes a U-Net's large feature maps. */
  private static final int MAX_BATCH_SIZE = 32;

  /** Tensor cores need a larger batch to saturate in the final 8x8 layers. */
  private static final int MAX_FLOAT16_BATCH_SIZE = 256;

  private static final long SUBSET_SEED = 0;

  private final FeatureKind kind;
  private final FeatureSpace space;
  private final Shape inputShape;
  private final int featureCount;
  private final int batchSize;
  private final Backend backend;
  private final Precision precision;
  private final Lifetime lifetime;
  private final DeviceProgram program;
  private final InputBatch inputs;
  private final Buffer output;

  FeatureNetwork(
      FeatureKind kind,
      Graph graph,
      String fingerprint,
      Backend backend,
      Precision precision,
      int batchSize) {
    int imageSize = graph.getInputs().lastEntry().getValue().getSize(1);
    this.kind = kind;
    this.space =
        new FeatureSpace(kind.toString(), fingerprint, kind.getResize().toString(), imageSize);
    this.inputShape = Shape.of(3, imageSize, imageSize);
    this.featureCount = graph.getOutputs().lastEntry().getValue().getChannelCount();
    this.batchSize = batchSize;
    this.backend = backend;
    this.precision = precision;
    DeviceNetwork network = NetworkLoader.of(backend).loadGraph(graph);
    this.lifetime = network.getLifetime();
    try {
      this.program = network.program(batchSize);
      this.inputs = new InputBatch(kind, inputShape, batchSize, backend, lifetime);
      this.output = allocateBuffer(backend, (long) batchSize * featureCount, lifetime);
    } catch (RuntimeException e) {
      network.close();
      throw e;
    }
  }

  /**
   * Loads a network for images resized to {@code imageSize}, which is usually {@link
   * FeatureKind#getImageSize}.
   *
   * @param weightsLocation a hub name, a directory or a file, with torchvision's names for the
   *     tensors
   * @param progress receives the progress of downloads, in bytes
   */
  public static FeatureNetwork load(
      FeatureKind kind,
      int imageSize,
      String weightsLocation,
      Backend backend,
      Precision precision,
      Progress progress) {
    kind.checkImageSize(imageSize);
    backend.requireNetworkSupport();
    try (TensorStore store = WeightsFile.open(weightsLocation, kind::ignoresTensor, progress)) {
      Graph graph;
      try {
        graph = kind.buildGraph(store::takeTensor, imageSize, DataType.valueOf(precision.name()));
        store.requireAllTensorsUsed();
      } catch (BadInputException e) {
        throw new BadInputException(
            "%s does not contain trained weights of %s: pass other --weights, or the matching --features (%s)"
                .formatted(weightsLocation, kind, e.getMessage()),
            e);
      }
      String fingerprint = store.computeFingerprint(kind.toString());
      // Above the native image size, the batch size is scaled by areaRatio to bound memory usage.
      double areaRatio = Math.min(1, Math.pow((double) kind.getImageSize() / imageSize, 2));
      return BatchSize.atMost(
          precision == Precision.FLOAT16
              ? Integer.highestOneBit((int) (MAX_FLOAT16_BATCH_SIZE * areaRatio))
              : MAX_BATCH_SIZE,
          batchSize -> new FeatureNetwork(kind, graph, fingerprint, backend, precision, batchSize));
    }
  }

  public FeatureSpace getSpace() {
    return space;
  }

  /** Returns the number of features of one image. */
  public int getFeatureCount() {
    return featureCount;
  }

  public Backend getBackend() {
    return backend;
  }

  /** Returns a cache key for the features. Unlike {@link #getSpace}, it includes the precision. */
  public String getCacheKey() {
    return precision == Precision.FLOAT32 ? space.toString() : space + " in " + precision;
  }

  /**
   * Opens {@code datasetPath} for {@link #extractFeatures(SampleSource, long, FeatureSink)}.
   *
   * @param range the pixel range of its arrays, or null to infer it from their values
   */
  public SampleSource openDataset(Path datasetPath, @Nullable PixelRange range) {
    return FileSampleSource.openResized(
        datasetPath, inputShape, kind.getResize(), inputs.resizesOnDevice(), range);
  }

  /**
   * Decodes the up to {@code maxImageCount} images that extraction would select from {@code
   * datasetPath}, to reject a corrupt image early. On a GPU this is a no-op, since decoding takes
   * about as long as the extraction.
   */
  public void checkImages(
      Path datasetPath, @Nullable PixelRange range, long maxImageCount, Progress progress) {
    if (inputs.resizesOnDevice()) {
      return;
    }
    SampleSource source =
        FileSampleSource.openResized(datasetPath, Shape.of(3, 2, 2), Resize.PYTORCH, false, range);
    long totalCount = Math.min(maxImageCount, source.size());
    long[] checkedCount = {0};
    source.readRandomSubset(
        maxImageCount,
        SUBSET_SEED,
        (_, _) -> progress.reportProgress("Checking images", ++checkedCount[0], totalCount));
  }

  /** Starts an extraction, which invalidates any unfinished one. */
  public FeatureExtraction startExtraction(FeatureSink sink) {
    return new FeatureExtraction(this, kind.getResize(), inputs, program, output, sink);
  }

  /**
   * Extracts the features of up to {@code maxImageCount} of the {@code images} from {@link
   * #openDataset}.
   */
  public void extractFeatures(SampleSource images, long maxImageCount, FeatureSink sink) {
    if (!images.shape().equals(inputShape)) {
      throw new BadInputException(
          "the image shape for " + kind + " must be " + inputShape + "; got " + images.shape());
    }
    FeatureExtraction extraction = startExtraction(sink);
    images.readRandomSubset(
        maxImageCount,
        SUBSET_SEED,
        new ShapedVisitor() {
          @Override
          public void accept(long index, float[] image) {
            extraction.addImage(inputShape, image);
          }

          @Override
          public void accept(long index, Shape imageShape, float[] image) {
            extraction.addImage(imageShape, image);
          }
        });
    extraction.finish();
  }

  /**
   * Extracts the features of {@code sampleCount} {@code samples}, in the format of {@link
   * FeatureExtraction#addSamples}.
   */
  public void extractFeatures(
      Shape sampleShape, int sampleCount, FloatBuffer samples, FeatureSink sink) {
    FeatureExtraction extraction = startExtraction(sink);
    extraction.addSamples(sampleShape, sampleCount, samples);
    extraction.finish();
  }

  @Override
  public void close() {
    lifetime.close();
  }

  Shape getInputShape() {
    return inputShape;
  }

  int getBatchSize() {
    return batchSize;
  }

  /** Allocates a buffer of {@code floatCount} floats that is freed when {@code owner} closes. */
  static Buffer allocateBuffer(Backend backend, long floatCount, Lifetime owner) {
    Buffer buffer = backend.allocate(floatCount);
    owner.createChild("feature network", buffer::close);
    return buffer;
  }
}
