package adastep.data;

import adastep.BadInputException;
import adastep.data.source.FileSampleSource;
import adastep.data.source.ImagePreprocessor;
import adastep.data.source.InMemorySampleSource;
import adastep.model.Shape;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.SplittableRandom;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/** Samples of one shape, streamed in a fixed order. No file stays open between calls. */
public interface SampleSource {
  /** A consumer of samples. Each array is valid only during the call. */
  @FunctionalInterface
  interface Visitor {
    /**
     * Consumes one sample.
     *
     * @param index the index of the sample in its source
     * @param sample CHW values on the model's scale
     */
    void accept(long index, float[] sample);
  }

  /**
   * {@return a view of samples in memory}
   *
   * @param shape the shape of each sample
   * @param samples one or more contiguous samples, which are not copied
   */
  static SampleSource of(Shape shape, float[] samples) {
    if (samples.length == 0 || samples.length % shape.elements() != 0) {
      throw new BadInputException(
          "samples.length must be a positive multiple of %s for shape %s; got %s"
              .formatted(shape.elements(), shape, samples.length));
    }
    return new InMemorySampleSource(shape, samples);
  }

  /**
   * {@return the data set at {@code path}, with an inferred pixel range}
   *
   * @param path a directory, an archive or a file of images or arrays
   * @param targetShape the shape that images of another size or channel count are converted to
   */
  static SampleSource open(Path path, Shape targetShape) {
    return open(path, targetShape, null, null);
  }

  /**
   * {@return the data set at {@code path}}
   *
   * @param path a directory, an archive or a file of images or arrays
   * @param targetShape the shape that images of another size or channel count are converted to
   * @param range the pixel range of the stored values, or null to infer it
   * @param labelFile a file of labels, or null to use the labels in the data set
   */
  static SampleSource open(
      Path path, Shape targetShape, @Nullable PixelRange range, @Nullable Path labelFile) {
    return FileSampleSource.open(
        path, new ImagePreprocessor(targetShape, null, false), range, labelFile);
  }

  /** {@return the shape of each sample} */
  Shape shape();

  /** {@return the number of samples, at least 1} */
  long size();

  /**
   * Visits the selected samples in index order.
   *
   * @param indexFilter called once for every index; a rejected sample is not decoded
   * @param visitor the consumer of the selected samples
   */
  void readSamples(LongPredicate indexFilter, Visitor visitor);

  /** {@return the class index of every sample, or empty if the data set has no labels} */
  default Optional<int[]> readLabels() {
    return Optional.empty();
  }

  /** {@return a view without labels} A conditional model then uses its configured labels. */
  default SampleSource withoutLabels() {
    SampleSource source = this;
    return new SampleSource() {
      @Override
      public Shape shape() {
        return source.shape();
      }

      @Override
      public long size() {
        return source.size();
      }

      @Override
      public void readSamples(LongPredicate indexFilter, Visitor visitor) {
        source.readSamples(indexFilter, visitor);
      }

      @Override
      public List<String> getDiagnostics() {
        return source.getDiagnostics();
      }
    };
  }

  /** {@return one message per category of skipped file or conversion in all previous reads} */
  default List<String> getDiagnostics() {
    return List.of();
  }

  /**
   * Visits a uniformly random subset of the samples in index order.
   *
   * @param maxSampleCount the size of the subset; a smaller source is visited in full
   * @param seed the seed that determines the subset
   * @param visitor the consumer of the selected samples
   */
  default void readRandomSubset(long maxSampleCount, long seed, Visitor visitor) {
    SplittableRandom random = new SplittableRandom(seed);
    long sampleCount = size();
    long[] remainingCount = {Math.min(maxSampleCount, sampleCount)};
    // Knuth's selection sampling, which takes constant memory.
    readSamples(
        index -> {
          boolean isSelected = random.nextLong(sampleCount - index) < remainingCount[0];
          remainingCount[0] -= isSelected ? 1 : 0;
          return isSelected;
        },
        visitor);
  }
}
