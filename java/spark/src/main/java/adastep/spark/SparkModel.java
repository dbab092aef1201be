package adastep.spark;

import adastep.BadInputException;
import adastep.Progress;
import adastep.api.Device;
import adastep.api.Model;
import adastep.backend.Precision;
import adastep.checkpoint.Checkpoint;
import adastep.data.SampleSource;
import adastep.internal.Checks;
import adastep.job.LabelSpec;
import adastep.schedule.LossProfile;
import adastep.schedule.internal.Timesteps;
import adastep.solver.Schedule;
import adastep.tune.LossProfiler;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/**
 * A model that runs on a Spark cluster. The driver loads and validates the checkpoint, and
 * broadcasts it to the executors before the first job, so only the driver needs access to its
 * directory or to the hub.
 */
public final class SparkModel implements AutoCloseable {
  private final Checkpoint checkpoint;
  private final Device driverDevice;
  private final Model localModel;
  private final BroadcastModel.Settings settings;
  private final @Nullable Integer batchSize;
  private final Progress progress;
  private @Nullable SparkSession session;
  private @Nullable ExecutorSummary executors;

  private SparkModel(Builder builder) {
    this.settings =
        new BroadcastModel.Settings(
            TaskResources.normalizeDeviceName(builder.device), builder.precision, builder.label);
    this.batchSize = builder.batchSize;
    this.progress = builder.progress;
    this.session = builder.session;
    this.checkpoint = Checkpoint.open(builder.name, progress);
    if (checkpoint.hasAutoencoder()) {
      throw new BadInputException(
          builder.name
              + " is a latent pipeline, which Spark jobs do not support: use `adastep sample` or a Sampler");
    }
    this.driverDevice = Device.open("cpu");
    try {
      this.localModel =
          LabelSpec.applyToModel(
              builder.label, driverDevice.load(checkpoint, Precision.FLOAT32), builder.name);
    } catch (RuntimeException e) {
      driverDevice.close();
      throw e;
    }
  }

  /**
   * {@return a builder for the model {@code name}}
   *
   * @param name a directory on the driver, a hub name, or the built-in {@code mnist}
   */
  public static Builder of(String name) {
    return new Builder(name);
  }

  /**
   * {@return the driver's float32 copy on the CPU, for creating or tuning schedules} It closes with
   * this object.
   */
  public Model local() {
    return localModel;
  }

  /**
   * {@return a sampler that runs {@code schedule} on the cluster}
   *
   * @param schedule a schedule for this model's noise levels
   * @throws BadInputException if {@code schedule} is incompatible with the model
   */
  public SparkSampler sampler(Schedule schedule) {
    if (schedule.strength().isPresent()) {
      throw new BadInputException(
          "the schedule is for image-to-image sampling, which Spark jobs do not support");
    }
    localModel.sampler(schedule, 1).close();
    return new SparkSampler(this, schedule);
  }

  /**
   * Measures the loss on {@code data}, with the same result as {@link LossProfiler}. The driver
   * reads the selected images and broadcasts them.
   *
   * @param data the data set, readable on the driver
   * @param maxImageCount the maximum number of images to select; at least 1
   * @param timesteps the timesteps at which to measure
   * @param seed the seed for image selection and noise
   * @return the mean loss at each timestep
   */
  public LossProfile profile(SampleSource data, long maxImageCount, double[] timesteps, long seed) {
    LossProfiler localProfiler =
        new LossProfiler(localModel, data, maxImageCount, timesteps, seed, 1);
    return createProfiler(localProfiler.getImageCount(), timesteps, seed)
        .profileData(data, localProfiler.getLabels());
  }

  /**
   * Measures the loss on images that the executors sample from the model.
   *
   * @param count the number of images; at least 1
   * @param timesteps the timesteps at which to measure
   * @param seed the seed for sampling and noise
   * @return the mean loss at each timestep
   */
  public LossProfile profile(long count, double[] timesteps, long seed) {
    Checks.requireAtLeastOne("count", count);
    return createProfiler(count, timesteps, seed).profileModelSamples();
  }

  /**
   * Frees the models loaded in this process. The Spark session and existing Datasets remain valid.
   */
  @Override
  public void close() {
    driverDevice.close();
    ExecutorModelCache.closeIdleModels(_ -> true);
  }

  synchronized SparkSession getOrCreateSession() {
    if (session == null) {
      SparkSession.Builder builder = SparkSession.builder();
      // Builder options would modify an existing session.
      if (SparkSession.getDefaultSession().isEmpty()) {
        SparkConf conf = new SparkConf().setIfMissing("spark.master", "local[*]");
        builder.config(conf.setIfMissing("spark.app.name", "adastep"));
      }
      session = builder.getOrCreate();
    }
    return session;
  }

  /** Broadcasts the model on the first call, so that driver-side validation precedes every task. */
  synchronized ExecutorSummary getOrProbeExecutors() {
    if (executors == null) {
      executors =
          ExecutorSummary.probeExecutors(
              getOrCreateSession(), checkpoint, localModel.fingerprint(), settings, batchSize);
    }
    return executors;
  }

  private SparkProfiler createProfiler(long imageCount, double[] timesteps, long seed) {
    double[] descendingTimesteps = Timesteps.validateAndSort(localModel.spec().scale(), timesteps);
    return new SparkProfiler(
        getOrProbeExecutors(), localModel.spec(), imageCount, descendingTimesteps, seed, progress);
  }

  /** The options of a {@link SparkModel}. Every option has a default. */
  public static final class Builder {
    private final String name;
    private String device = "auto";
    private String label = "";
    private Progress progress = Progress.NONE;
    private @Nullable SparkSession session;
    private @Nullable Precision precision;
    private @Nullable Integer batchSize;

    private Builder(String name) {
      this.name = name;
    }

    /**
     * Sets the Spark session. The default is the existing session, or else a new one on {@code
     * local[*]}.
     *
     * @param session the session; the model does not close it
     * @return this builder
     */
    public Builder session(SparkSession session) {
      this.session = session;
      return this;
    }

    /**
     * Sets the executors' device.
     *
     * @param device {@code auto} (the default) for the GPU that Spark assigns to the task, or else
     *     the CPU; {@code cpu}; {@code cuda}, which requires an assigned GPU; or {@code cuda:N} if
     *     Spark assigns no GPUs
     * @return this builder
     */
    public Builder device(String device) {
      this.device = device;
      return this;
    }

    /**
     * Sets the precision of the network on the executors.
     *
     * @param precision the precision, or null (the default) for each device's default
     * @return this builder
     */
    public Builder precision(@Nullable Precision precision) {
      this.precision = precision;
      return this;
    }

    /**
     * Sets the class labels of a conditional model.
     *
     * @param label a class index, or {@code cycle} (the default) for image index modulo class count
     * @return this builder
     */
    public Builder label(String label) {
      this.label = label;
      return this;
    }

    /**
     * Sets the batch size. The default is the suggested batch size, reduced to fit every executor.
     *
     * @param batchSize images per batch; at least 1
     * @return this builder
     */
    public Builder batch(int batchSize) {
      Checks.requireAtLeastOne("batch", batchSize);
      this.batchSize = batchSize;
      return this;
    }

    /**
     * Sets the listener for download and profile progress. Spark itself reports sampling progress.
     *
     * @param progress the listener; the default is {@link Progress#NONE}
     * @return this builder
     */
    public Builder progress(Progress progress) {
      this.progress = progress;
      return this;
    }

    /**
     * Loads and validates the model on the driver.
     *
     * @return the model, which the caller must close
     * @throws BadInputException if the checkpoint or an option is invalid
     */
    public SparkModel open() {
      return new SparkModel(this);
    }
  }
}
