package adastep.features;

import adastep.backend.Buffer;
import adastep.data.Resize;
import adastep.data.source.ImagePreprocessor;
import adastep.data.source.PreparedImage;
import adastep.model.Shape;
import adastep.spi.DeviceProgram;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * One pass of images through a {@link FeatureNetwork}, in full batches. The features of a batch are
 * delivered after the next one is launched, so host and device execution overlap.
 */
public final class FeatureExtraction {
  /** Bounds the heap usage of one parallel preprocessing step. */
  private static final int MAX_PREPARED_IMAGES = 32;

  private final FeatureNetwork network;
  private final Resize resize;
  private final InputBatch inputs;
  private final DeviceProgram program;
  private final Buffer output;
  private final FeatureSink sink;

  /** The number of rows in {@code output} that have not been read. */
  private int pendingRowCount;

  FeatureExtraction(
      FeatureNetwork network,
      Resize resize,
      InputBatch inputs,
      DeviceProgram program,
      Buffer output,
      FeatureSink sink) {
    this.network = network;
    this.resize = resize;
    this.inputs = inputs;
    this.program = program;
    this.output = output;
    this.sink = sink;
    inputs.clear();
  }

  /**
   * Adds {@code sampleCount} samples in [-1, 1], from the position of {@code samples}. They are
   * quantized as if saved to PNG files.
   */
  public void addSamples(Shape shape, int sampleCount, FloatBuffer samples) {
    for (int startIndex = 0; startIndex < sampleCount; startIndex += MAX_PREPARED_IMAGES) {
      List<PreparedImage> images =
          IntStream.range(startIndex, Math.min(sampleCount, startIndex + MAX_PREPARED_IMAGES))
              .parallel()
              .mapToObj(index -> {
                float[] sample = new float[shape.elements()];
                samples.get(samples.position() + index * sample.length, sample);
                return new ImagePreprocessor(
                        network.getInputShape(), resize, inputs.resizesOnDevice())
                    .preprocessSample(shape, sample);
              })
              .toList();
      images.forEach(image -> addImage(image.shape(), image.values()));
    }
  }

  /** Runs the last partial batch, and delivers all remaining features. */
  public void finish() {
    if (inputs.getImageCount() > 0) {
      launchBatch();
    }
    deliverRows(readPendingRows());
  }

  void addImage(Shape shape, float[] image) {
    inputs.addImage(shape, image);
    if (inputs.getImageCount() == network.getBatchSize()) {
      launchBatch();
    }
  }

  private void launchBatch() {
    float[] previousRows = readPendingRows();
    pendingRowCount = inputs.getImageCount();
    program.runBatch(
        pendingRowCount,
        program
            .createBindings()
            .bindInput(ClassifierBuilder.IMAGE, inputs.flushImages(), false)
            .bindOutput(ClassifierBuilder.FEATURES, output));
    inputs.clear();
    sink.acceptBatch(pendingRowCount, output);
    deliverRows(previousRows);
  }

  private float[] readPendingRows() {
    float[] rows = output.slice(0, (long) pendingRowCount * network.getFeatureCount()).toArray();
    pendingRowCount = 0;
    return rows;
  }

  private void deliverRows(float[] rows) {
    for (int offset = 0; offset < rows.length; offset += network.getFeatureCount()) {
      sink.accept(Arrays.copyOfRange(rows, offset, offset + network.getFeatureCount()));
    }
  }
}
