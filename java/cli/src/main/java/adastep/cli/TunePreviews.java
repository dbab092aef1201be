package adastep.cli;

import adastep.cli.chart.Page;
import adastep.data.Pictures;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.tune.internal.Teacher;
import java.nio.FloatBuffer;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongFunction;
import java.util.stream.IntStream;

/** Decodes the samples of the first held-out seeds for the image tables of a tuning report. */
final class TunePreviews {
  private static final int MAX_ROW_WIDTH = 1024;

  /** Larger images are reduced by an integer factor, which limits the size of the page. */
  private static final int MAX_IMAGE_WIDTH = 384;

  private static final int MIN_CAPTION_WIDTH = 128;

  record ImageRow(String caption, List<String> imageUris) {}

  /** {@code conditions} has one caption per column, or is empty. */
  record ImageTable(List<String> conditions, List<ImageRow> rows) {
    boolean hasConditions() {
      return !conditions.isEmpty();
    }
  }

  private final ScoreModel model;
  private final LongFunction<String> captionFunction;
  private final Shape imageShape;
  private final int reductionFactor;

  /** Decoding is expensive, and a sample appears in several tables. */
  private final IdentityHashMap<float[], String> imageUris = new IdentityHashMap<>();

  /** {@code captionFunction} maps a sample index to its prompt or label, or an empty string. */
  TunePreviews(ScoreModel model, LongFunction<String> captionFunction) {
    this.model = model;
    this.captionFunction = captionFunction;
    imageShape = model.getOutputShape();
    reductionFactor =
        imageShape.isImage()
            ? Math.min(imageShape.height(), Math.ceilDiv(imageShape.width(), MAX_IMAGE_WIDTH))
            : 1;
  }

  /** Returns whether samples are images. Four channels without a decoder are latents. */
  boolean hasImages() {
    return imageShape.isImage() && (imageShape.channels() == 1 || imageShape.channels() == 3);
  }

  /** Returns a table with one row per entry, each a caption and the samples of the same seeds. */
  ImageTable createTable(List<Map.Entry<String, List<float[]>>> samplesByCaption) {
    boolean hasConditions = !captionFunction.apply(Teacher.FIRST_HELD_OUT_INDEX).isEmpty();
    int columnWidth =
        Math.max(imageShape.width() / reductionFactor, hasConditions ? MIN_CAPTION_WIDTH : 1);
    int columnCount =
        Math.min(samplesByCaption.getFirst().getValue().size(), MAX_ROW_WIDTH / columnWidth);
    return new ImageTable(
        IntStream.range(0, hasConditions ? columnCount : 0)
            .mapToObj(column -> captionFunction.apply(Teacher.FIRST_HELD_OUT_INDEX + column))
            .toList(),
        samplesByCaption.stream()
            .map(entry ->
                new ImageRow(
                    entry.getKey(),
                    entry.getValue().stream()
                        .limit(columnCount)
                        .map(sample -> imageUris.computeIfAbsent(sample, this::encodeSample))
                        .toList()))
            .toList());
  }

  private String encodeSample(float[] sample) {
    float[] image = model.getAutoencoder().map(decoder -> decoder.decode(sample)).orElse(sample);
    int height = imageShape.height() / reductionFactor;
    int width = imageShape.width() / reductionFactor;
    float[] reducedImage = new float[imageShape.channels() * height * width];
    for (int channel = 0; channel < imageShape.channels(); channel++) {
      for (int y = 0; y < height * reductionFactor; y++) {
        for (int x = 0; x < width * reductionFactor; x++) {
          reducedImage[(channel * height + y / reductionFactor) * width + x / reductionFactor] +=
              image[(channel * imageShape.height() + y) * imageShape.width() + x]
                  / (reductionFactor * reductionFactor);
        }
      }
    }
    Shape reducedShape = Shape.of(imageShape.channels(), height, width);
    return Page.toDataUri(
        Pictures.png(Pictures.toImage(reducedShape, FloatBuffer.wrap(reducedImage), 0)));
  }
}
