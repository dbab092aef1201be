package adastep.spark;

import adastep.api.Model;
import adastep.solver.Schedule;
import adastep.tune.internal.LossEvaluator;
import adastep.tune.internal.Teacher;
import java.io.Serializable;
import java.nio.FloatBuffer;
import org.apache.spark.TaskContext;
import org.apache.spark.broadcast.Broadcast;
import org.jspecify.annotations.Nullable;

/**
 * The profile task for a contiguous range of images that starts at a batch boundary.
 *
 * @param imageBroadcast the images, or null to sample them from the model
 * @param labels the class of each image, or empty to use the model's labels
 */
@SuppressWarnings("ArrayRecordComponent") // Instances are never compared.
record ProfileTask(
    long firstIndex, int imageCount, @Nullable Broadcast<float[]> imageBroadcast, int[] labels)
    implements Serializable {

  /**
   * The parameters that all tasks of a profile share.
   *
   * @param samplingBatchSize the batch size for sampling images from the model
   */
  record Job(
      BroadcastModel model,
      long imageCount,
      double[] timesteps,
      long seed,
      int batchSize,
      int samplingBatchSize)
      implements Serializable {}

  /** Returns the errors, indexed by timestep and then by image. */
  float[][] computeErrors(Job job) {
    Model cachedModel = job.model().acquireForCurrentTask();
    Model model =
        labels.length == 0
            ? cachedModel
            : cachedModel.withLabels(imageIndex -> labels[(int) (imageIndex - firstIndex)]);
    float[] images = imageBroadcast == null ? sampleImages(model, job) : imageBroadcast.value();
    int elementsPerImage = model.spec().shape().elements();
    int batchSize = job.batchSize();
    float[][] errors = new float[job.timesteps().length][imageCount];
    try (LossEvaluator evaluator =
        new LossEvaluator(model, job.timesteps(), job.seed(), batchSize)) {
      for (int batchOffset = 0; batchOffset < imageCount; batchOffset += batchSize) {
        int batchImageCount = Math.min(batchSize, imageCount - batchOffset);
        evaluator.uploadImages(
            0,
            FloatBuffer.wrap(
                images, batchOffset * elementsPerImage, batchImageCount * elementsPerImage));
        int timestepIndex = 0;
        while (timestepIndex < errors.length) {
          TaskContext.get().killTaskIfInterrupted();
          float[] chunkErrors =
              evaluator.measureErrors(firstIndex + batchOffset, batchImageCount, timestepIndex);
          for (int offset = 0; offset < chunkErrors.length; offset += batchImageCount) {
            System.arraycopy(
                chunkErrors, offset, errors[timestepIndex++], batchOffset, batchImageCount);
          }
        }
      }
    }
    return errors;
  }

  void destroyBroadcast() {
    if (imageBroadcast != null) {
      imageBroadcast.destroy();
    }
  }

  private float[] sampleImages(Model model, Job job) {
    Schedule schedule = Teacher.createSamplingSchedule(model);
    FloatBuffer samples = FloatBuffer.allocate(imageCount * model.spec().shape().elements());
    try (var sampler =
        new TaskSampler(
            model, schedule, job.seed(), 0, job.imageCount(), job.samplingBatchSize())) {
      for (int i = 0; i < imageCount; i++) {
        samples.put(sampler.getImage(firstIndex + i));
      }
    }
    return samples.array();
  }
}
