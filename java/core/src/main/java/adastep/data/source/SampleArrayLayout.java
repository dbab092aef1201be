package adastep.data.source;

import adastep.data.PixelRange;
import adastep.model.Shape;
import java.util.List;
import java.util.Optional;

/**
 * The arrangement of samples in an array.
 *
 * @param sampleCount the number of samples
 * @param sampleShape the shape of each sample, in CHW order even if {@code channelsLast}
 */
record SampleArrayLayout(long sampleCount, Shape sampleShape, boolean channelsLast) {
  /** The size limit of one sample: 4,096x4,096 in RGBA, or less on a small heap. */
  private static final long MAX_SAMPLE_ELEMENTS =
      Math.min(1 << 26, Runtime.getRuntime().maxMemory() / 32);

  /**
   * Interprets {@code dimensions} as samples that have {@code targetShape} or are convertible to
   * it.
   */
  static Optional<SampleArrayLayout> of(List<Long> dimensions, Shape targetShape) {
    if (dimensions.isEmpty() || dimensions.contains(0L)) {
      return Optional.empty();
    }
    List<Long> targetDimensions = targetShape.dimensions().stream().map(Long::valueOf).toList();
    List<Long> sampleDimensions = dimensions.subList(1, dimensions.size());
    long sampleCount = dimensions.getFirst();
    if (sampleDimensions.equals(targetDimensions)
        || sampleDimensions.equals(List.of((long) targetShape.elements()))) {
      return Optional.of(new SampleArrayLayout(sampleCount, targetShape, false));
    } else if (dimensions.equals(targetDimensions)) {
      return Optional.of(new SampleArrayLayout(1, targetShape, false));
    } else if (!targetShape.isImage()) {
      return Optional.empty();
    } else if (dimensions.size() == 2 && dimensions.equals(targetDimensions.subList(1, 3))) {
      return ofImages(1, 1, dimensions, false);
    } else if (dimensions.size() == 3
        && !sampleDimensions.equals(targetDimensions.subList(1, 3))
        && isChannelCount(dimensions.get(2))) {
      return ofImages(1, dimensions.get(2), dimensions.subList(0, 2), true);
    } else if (dimensions.size() == 3
        && sampleCount == targetShape.channels()
        && sampleCount > 1
        && isChannelCount(sampleCount)) {
      return ofImages(1, sampleCount, sampleDimensions, false);
    } else if (dimensions.size() == 3) {
      return ofImages(sampleCount, 1, sampleDimensions, false);
    } else if (dimensions.size() != 4) {
      return Optional.empty();
    } else if (isChannelCount(sampleDimensions.get(2))
        && (!isChannelCount(sampleDimensions.getFirst())
            || sampleDimensions.subList(0, 2).equals(targetDimensions.subList(1, 3)))) {
      return ofImages(sampleCount, sampleDimensions.get(2), sampleDimensions.subList(0, 2), true);
    }
    return isChannelCount(sampleDimensions.getFirst())
        ? ofImages(sampleCount, sampleDimensions.getFirst(), sampleDimensions.subList(1, 3), false)
        : Optional.empty();
  }

  /**
   * Returns whether the samples have width 1, as pooled features do, and {@code targetShape} does
   * not.
   */
  boolean isFeatureVectors(Shape targetShape) {
    return targetShape.isImage()
        && targetShape.width() > 1
        && sampleShape.width() == 1
        && sampleShape.height() > 1;
  }

  /** Returns an image view of the {@code values} of one sample. */
  DecodedImage toImage(float[] values, PixelRange range, boolean isEightBit) {
    int channels = sampleShape.channels();
    int height = sampleShape.height();
    int width = sampleShape.width();
    DecodedImage.RowReader rowReader =
        (channel, y, row) -> {
          if (channelsLast) {
            for (int x = 0; x < width; x++) {
              row[x] = values[(y * width + x) * channels + channel];
            }
          } else {
            System.arraycopy(values, (channel * height + y) * width, row, 0, width);
          }
        };
    return new DecodedImage(channels, height, width, range, isEightBit, rowReader);
  }

  private static boolean isChannelCount(long dimension) {
    return dimension == 1 || dimension == 3 || dimension == 4;
  }

  private static Optional<SampleArrayLayout> ofImages(
      long sampleCount, long channels, List<Long> imageSize, boolean channelsLast) {
    long height = imageSize.getFirst();
    long width = imageSize.get(1);
    return channels * height * width > MAX_SAMPLE_ELEMENTS
        ? Optional.empty()
        : Optional.of(
            new SampleArrayLayout(
                sampleCount, Shape.of((int) channels, (int) height, (int) width), channelsLast));
  }
}
