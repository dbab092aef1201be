package adastep.tune;

import adastep.BadInputException;
import adastep.Progress;
import adastep.backend.BatchSize;
import adastep.data.SampleSource;
import adastep.model.ScoreModel;
import adastep.schedule.LossProfile;
import adastep.schedule.internal.Timesteps;
import adastep.tune.internal.LossEvaluator;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.zip.CRC32C;

/**
 * Measures the DAE loss (Eq. 2), {@code mean((predicted noise - z)^2) / s^2}. Every timestep uses
 * the same images and noise, so the curve is smooth even for few images.
 */
public final class LossProfiler {
  /**
   * The partial sums of a profile. The component names are JSON keys of the resume file.
   *
   * @param calls the number of (image, timestep) pairs evaluated
   * @param errors for each timestep, the sum of the images' mean squared errors
   */
  public record Sums(long calls, List<Double> errors) {
    /**
     * {@return the sums before the first call}
     *
     * @param timestepCount the number of profiled timesteps
     */
    public static Sums createEmpty(int timestepCount) {
      return new Sums(0, Collections.nCopies(timestepCount, 0.0));
    }
  }

  private final ScoreModel model;
  private final SampleSource data;
  private final long imageCount;
  private final double[] timesteps;
  private final long seed;
  private final int capacity;
  private final long checksum;
  private final int[] selectedLabels;

  /**
   * Selects images at random and reads them once, so that a corrupt image is rejected before any
   * model call. A class-conditional model receives the labels of {@code data}, if present.
   *
   * @param model the model to measure
   * @param data clean samples of the model's shape
   * @param maxImages the maximum number of images to select, at least 1
   * @param timesteps the timesteps to measure
   * @param seed the seed of the image selection and the noise
   * @param batchSize the maximum number of images per model call, at least 1
   */
  public LossProfiler(
      ScoreModel model,
      SampleSource data,
      long maxImages,
      double[] timesteps,
      long seed,
      int batchSize) {
    if (!data.shape().dimensions().equals(model.spec().shape().dimensions())) {
      throw new BadInputException(
          "data must have the model's shape " + model.spec().shape() + "; got " + data.shape());
    }
    if (maxImages < 1 || batchSize < 1) {
      throw new BadInputException(
          "maxImages and batchSize must be at least 1; got maxImages="
              + maxImages
              + ", batchSize="
              + batchSize);
    }
    this.data = data;
    this.imageCount = Math.min(maxImages, data.size());
    this.timesteps = Timesteps.validateAndSort(model.spec().scale(), timesteps);
    this.seed = seed;
    this.capacity = (int) Math.min(batchSize, imageCount);
    int[] dataLabels = model.getClassCount() == 0 ? null : data.readLabels().orElse(null);
    if (dataLabels != null) {
      validateLabels(dataLabels, model.getClassCount());
    }
    IntStream.Builder labels = IntStream.builder();
    CRC32C crc = new CRC32C();
    ByteBuffer bytes = ByteBuffer.allocate(Float.BYTES * (1 + data.shape().elements()));
    data.readRandomSubset(
        imageCount,
        seed,
        (index, sample) -> {
          if (dataLabels != null) {
            labels.add(dataLabels[(int) index]);
          }
          bytes
              .clear()
              .putInt(dataLabels == null ? -1 : dataLabels[(int) index])
              .asFloatBuffer()
              .put(sample);
          crc.update(bytes.array());
        });
    this.selectedLabels = labels.build().toArray();
    this.model =
        dataLabels == null
            ? model
            : model.withLabels(imageIndex -> selectedLabels[(int) imageIndex]);
    this.checksum = crc.getValue();
  }

  /**
   * {@return the loss at each timestep, measured at a batch size that fits device memory}
   *
   * @param model the model to measure
   * @param data clean samples of the model's shape
   * @param maxImages the maximum number of images to select, at least 1
   * @param timesteps the timesteps to measure, in increasing or decreasing order
   * @param seed the seed of the image selection and the noise
   * @param progress receives the number of model calls
   */
  public static LossProfile computeProfile(
      ScoreModel model,
      SampleSource data,
      long maxImages,
      double[] timesteps,
      long seed,
      Progress progress) {
    return BatchSize.atMost(
        model.suggestBatchSize(),
        batchSize ->
            new LossProfiler(model, data, maxImages, timesteps, seed, batchSize)
                .measureLoss(Sums.createEmpty(timesteps.length), _ -> {}, progress));
  }

  /** {@return the number of selected images} */
  public long getImageCount() {
    return imageCount;
  }

  /** {@return the labels of the selected images, or an empty array if data labels are not used} */
  public int[] getLabels() {
    return selectedLabels.clone();
  }

  /** {@return the CRC-32C of the selected images and their labels} */
  public long getChecksum() {
    return checksum;
  }

  /**
   * Resumes the measurement from {@code initialSums}. The result is bit-identical for every
   * checkpoint.
   *
   * @param initialSums the sums accumulated so far
   * @param onCheckpoint receives the sums at each point from which the measurement can resume
   * @param progress receives the number of model calls
   * @return the loss at each timestep
   */
  public LossProfile measureLoss(Sums initialSums, Consumer<Sums> onCheckpoint, Progress progress) {
    try (LossEvaluator evaluator = new LossEvaluator(model, timesteps, seed, capacity)) {
      Accumulator accumulator = new Accumulator(evaluator, initialSums, onCheckpoint, progress);
      data.readRandomSubset(imageCount, seed, (_, sample) -> accumulator.addImage(sample));
      return LossEvaluator.createProfile(
          model.spec().scale(), timesteps, accumulator.errorSums, imageCount);
    }
  }

  private static void validateLabels(int[] labels, int classCount) {
    int maxLabel = Arrays.stream(labels).max().orElse(0);
    if (maxLabel >= classCount) {
      throw new BadInputException(
          "data labels must be in the model's range 0 to %s; got class %s"
              .formatted(classCount - 1, maxLabel));
    }
  }

  /** Collects streamed images into batches, and measures each batch at every timestep. */
  private final class Accumulator {
    private final LossEvaluator evaluator;
    private final Consumer<Sums> onCheckpoint;
    private final Progress progress;
    private final double[] errorSums;
    private long callCount;
    private long readImageCount;

    Accumulator(
        LossEvaluator evaluator, Sums initialSums, Consumer<Sums> onCheckpoint, Progress progress) {
      this.evaluator = evaluator;
      this.onCheckpoint = onCheckpoint;
      this.progress = progress;
      this.errorSums = initialSums.errors().stream().mapToDouble(Double::doubleValue).toArray();
      this.callCount = initialSums.calls();
    }

    void addImage(float[] sample) {
      int indexInBatch = (int) (readImageCount++ % capacity);
      evaluator.uploadImages(indexInBatch, FloatBuffer.wrap(sample));
      if (indexInBatch + 1 == capacity || readImageCount == imageCount) {
        while (callCount < readImageCount * timesteps.length) {
          measureRound(readImageCount - indexInBatch - 1, indexInBatch + 1);
        }
      }
    }

    private void measureRound(long firstImageIndex, int batchImageCount) {
      int timestepIndex =
          (int) ((callCount - firstImageIndex * timesteps.length) / batchImageCount);
      float[] errors = evaluator.measureErrors(firstImageIndex, batchImageCount, timestepIndex);
      for (int i = 0; i < errors.length; i++) {
        errorSums[timestepIndex + i / batchImageCount] += errors[i];
      }
      callCount += errors.length;
      onCheckpoint.accept(new Sums(callCount, Arrays.stream(errorSums).boxed().toList()));
      progress.reportProgress("Measuring the loss", callCount, imageCount * timesteps.length);
    }
  }
}
