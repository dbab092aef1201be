package adastep.tune.internal;

import adastep.AdastepException;
import adastep.Lifetime;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Purpose;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import adastep.model.Level;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.schedule.LossProfile;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.List;

/**
 * Measures the mean squared error of each image's predicted noise, one batch at a time. The noise
 * depends only on the seed and image index, so batches can run on any device and in any order.
 */
public final class LossEvaluator implements AutoCloseable {

  private static final int CALLS_PER_READBACK = 8;

  private final ScoreModel model;
  private final List<Level> levels;
  private final long seed;
  private final Batch batch;
  private final Lifetime lifetime;
  private final Predictor predictor;
  private final Buffer cleanImages;
  private final StepBuffers noisingBuffers;
  private final Buffer output;
  private final Buffer errors;

  /** Allocates for {@code capacity} images. An instance is not thread-safe. */
  public LossEvaluator(ScoreModel model, double[] timesteps, long seed, int capacity) {
    this.model = model;
    this.levels = Arrays.stream(timesteps).mapToObj(model.spec().scale()::getLevel).toList();
    this.seed = seed;
    this.batch = model.spec().newBatch().moveTo(seed, 0, capacity);
    this.lifetime = model.backend().getLifetime().createChild("loss evaluator", () -> {});
    try {
      this.predictor = model.createPredictor(capacity);
      lifetime.createChild("loss evaluator", predictor::close);
      this.cleanImages = allocateBuffer(batch.size());
      this.noisingBuffers =
          new StepBuffers(cleanImages, null, allocateBuffer(batch.size()), List.of(), null);
      this.output = allocateBuffer(batch.getOutputSize());
      this.errors = allocateBuffer((long) CALLS_PER_READBACK * capacity);
      predictor.prepare(levels);
    } catch (RuntimeException e) {
      lifetime.close();
      throw e;
    }
  }

  /**
   * Converts {@code errorSums}, the total error of {@code imageCount} images at each timestep, to a
   * profile.
   */
  public static LossProfile createProfile(
      NoiseScale scale, double[] timesteps, double[] errorSums, long imageCount) {
    double[] meanLosses = new double[errorSums.length];
    for (int i = 0; i < meanLosses.length; i++) {
      Level level = scale.getLevel(timesteps[i]);
      double noiseFraction = level.sigma() / level.computeStandardDeviation();
      meanLosses[i] = errorSums[i] / (double) imageCount / (noiseFraction * noiseFraction);
    }
    return LossProfile.of(timesteps, meanLosses);
  }

  /** Uploads clean images to the batch, starting at {@code startIndex}. */
  public void uploadImages(int startIndex, FloatBuffer images) {
    cleanImages.write((long) startIndex * model.spec().shape().elements(), images);
  }

  /**
   * Measures the batch as images {@code firstImageIndex} to {@code firstImageIndex + imageCount -
   * 1}, at up to {@link #CALLS_PER_READBACK} timesteps from {@code timestepIndex}. Returns {@code
   * imageCount} errors per timestep.
   */
  public float[] measureErrors(long firstImageIndex, int imageCount, int timestepIndex) {
    batch.moveTo(seed, firstImageIndex, imageCount);
    int callCount = Math.min(CALLS_PER_READBACK, levels.size() - timestepIndex);
    for (int i = 0; i < callCount; i++) {
      launchLoss(levels.get(timestepIndex + i), errors.slice((long) i * imageCount, imageCount));
    }
    float[] hostErrors = new float[callCount * imageCount];
    errors.read(0, FloatBuffer.wrap(hostErrors));
    for (int i = 0; i < hostErrors.length; i++) {
      if (!Float.isFinite(hostErrors[i])) {
        throw new AdastepException(
            "the loss at timestep %s is not finite. If the network overflowed in 16 bits, use precision float32"
                .formatted(
                    NoiseScale.formatNumber(levels.get(timestepIndex + i / imageCount).time())));
      }
    }
    return hostErrors;
  }

  @Override
  public void close() {
    lifetime.close();
  }

  private Buffer allocateBuffer(long size) {
    Buffer buffer = model.backend().allocate(size);
    lifetime.createChild("loss evaluator", buffer::close);
    return buffer;
  }

  private void launchLoss(Level level, Buffer target) {
    StepRow noisingRow = StepRow.of(level.alpha(), 0, 0).withNoise(level.sigma(), Purpose.DAE, 0);
    model.backend().kernels().step(batch, noisingRow, noisingBuffers);
    predictor.predict(batch, level, noisingBuffers.next(), output);
    Prediction.Coefficients noiseCoefficients = getNoiseCoefficients(level);
    model
        .backend()
        .kernels()
        .daeLoss(
            batch,
            noiseCoefficients.stateWeight(),
            noisingBuffers.next(),
            noiseCoefficients.outputWeight(),
            output,
            target);
  }

  private Prediction.Coefficients getNoiseCoefficients(Level level) {
    // NOISE and SCORE determine the noise even at zero SNR, where the clean sample is undefined.
    return switch (model.spec().prediction()) {
      case NOISE -> new Prediction.Coefficients(0, 1);
      case SCORE -> new Prediction.Coefficients(0, -level.sigma());
      default -> model.spec().prediction().computeNoiseCoefficients(level);
    };
  }
}
