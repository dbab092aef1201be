package adastep.spark;

import adastep.BadInputException;
import adastep.internal.Checks;
import adastep.job.JobManifest;
import adastep.model.Shape;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.spark.internal.TarOutputFormat;
import com.google.gson.JsonParser;
import java.util.Locale;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.jspecify.annotations.Nullable;

/**
 * Samples a model on a Spark cluster. For a given seed, image {@code i} equals image {@code i} of a
 * single process with the same device type. Create one with {@link SparkModel#sampler}.
 */
public final class SparkSampler {
  private final SparkModel model;
  private final String scheduleJson;
  private Encoding encoding = Encoding.PNG;
  private @Nullable Long shardSize;
  private boolean overwrite;

  SparkSampler(SparkModel model, Schedule schedule) {
    this.model = model;
    this.scheduleJson = ScheduleFile.toJson(schedule);
  }

  /**
   * Sets the encoding of the images.
   *
   * @param encoding the encoding; the default is {@link Encoding#PNG}
   * @return this sampler
   */
  public SparkSampler encoding(Encoding encoding) {
    this.encoding = encoding;
    return this;
  }

  /**
   * Sets the shard size. The default depends on the batch size and the cluster's core count.
   *
   * @param shardSize images per task and per file; at least 1
   * @return this sampler
   */
  public SparkSampler shardSize(long shardSize) {
    Checks.requireAtLeastOne("shard size", shardSize);
    this.shardSize = shardSize;
    return this;
  }

  /**
   * Sets whether {@link #write} may delete the files of a previous job. It never deletes other
   * files.
   *
   * @param overwrite true to replace a previous job's output; the default is false
   * @return this sampler
   */
  public SparkSampler overwrite(boolean overwrite) {
    this.overwrite = overwrite;
    return this;
  }

  /**
   * Returns a lazy Dataset of images. Every action on it samples them again.
   *
   * @param seed the noise seed
   * @param firstIndex the index of the first image; at least 0
   * @param count the number of images; at least 1
   * @return rows in index order, with the columns {@code index}, {@code label}, and {@code png} or
   *     {@code values}
   */
  public Dataset<Row> sample(long seed, long firstIndex, long count) {
    validateRequest(firstIndex, count);
    SampleJob job = createJob(seed, firstIndex, count);
    return toDataset(
        model
            .getOrProbeExecutors()
            .createTasks(job.shardLayout().countShards())
            .flatMap(job::sampleShard));
  }

  /**
   * Samples images and writes them as shards. Each shard is committed atomically, and {@code
   * _SUCCESS} is written after the last one.
   *
   * @param seed the noise seed
   * @param firstIndex the index of the first image; at least 0
   * @param count the number of images; at least 1
   * @param format the file format of the shards
   * @param directory a path or URI accessible to the driver and all executors
   * @return the number of shards
   */
  public int write(long seed, long firstIndex, long count, Format format, String directory) {
    validateRequest(firstIndex, count);
    OutputDirectory outputDirectory =
        new OutputDirectory(
            directory, model.getOrCreateSession().sessionState().newHadoopConf(), overwrite);
    SampleJob job = createJob(seed, firstIndex, count);
    JavaRDD<SampleRecord> images =
        model
            .getOrProbeExecutors()
            .createTasks(job.shardLayout().countShards())
            .map(outputDirectory.createAccessCheck())
            .flatMap(job::sampleShard);
    Encoding capturedEncoding = encoding;
    outputDirectory.writeShards(
        createManifest(job, format),
        job.shardLayout().countShards(),
        uri -> {
          switch (format) {
            // Append, because the directory already contains the manifest.
            case PARQUET ->
                toDataset(images)
                    .write()
                    .mode(SaveMode.Append)
                    .option("maxRecordsPerFile", 0)
                    .parquet(uri);
            case TAR ->
                images
                    .flatMapToPair(image -> image.toTarEntries(capturedEncoding).iterator())
                    .saveAsNewAPIHadoopFile(
                        uri,
                        String.class,
                        byte[].class,
                        TarOutputFormat.class,
                        outputDirectory.getConfiguration());
          }
        });
    return job.shardLayout().countShards();
  }

  private void validateRequest(long firstIndex, long count) {
    ShardLayout.checkRange(firstIndex, count);
    if (shardSize != null) {
      ShardLayout.checkShardCount(count, shardSize);
    }
    Shape shape = model.local().spec().shape();
    if (encoding == Encoding.PNG && !shape.isImage()) {
      throw new BadInputException(
          "encoding png requires an image shape; got " + shape + ": use encoding float32");
    }
  }

  private SampleJob createJob(long seed, long firstIndex, long count) {
    ExecutorSummary executors = model.getOrProbeExecutors();
    int batchSize = executors.selectBatchSize(count, TaskSampler.createProbe(scheduleJson));
    ShardLayout shardLayout =
        shardSize == null
            ? ShardLayout.createDefault(firstIndex, count, batchSize, executors.getCoreCount())
            : new ShardLayout(firstIndex, count, shardSize);
    return new SampleJob(executors.model(), scheduleJson, seed, shardLayout, batchSize);
  }

  private Dataset<Row> toDataset(JavaRDD<SampleRecord> images) {
    Encoding capturedEncoding = encoding;
    return model
        .getOrCreateSession()
        .createDataFrame(
            images.map(image -> image.toRow(capturedEncoding)),
            SampleRecord.createSchema(capturedEncoding));
  }

  /** Returns the settings that are needed to read or reproduce the output. */
  private JobManifest createManifest(SampleJob job, Format format) {
    return new JobManifest()
        .withField("version", SparkSampler.class.getPackage().getImplementationVersion())
        .withField("model", job.broadcastModel().name())
        .withField("label", job.broadcastModel().settings().label())
        .withField("shape", model.local().spec().shape().dimensions())
        .withField("format", format.name().toLowerCase(Locale.ROOT))
        .withField("encoding", encoding.name().toLowerCase(Locale.ROOT))
        .withNumber("seed", job.seed())
        .withNumber("first", job.shardLayout().firstIndex())
        .withNumber("count", job.shardLayout().imageCount())
        .withNumber("shard", job.shardLayout().shardSize())
        .withField(JobManifest.BATCH_SIZE_FIELD, job.batchSize())
        .withField("devices", model.getOrProbeExecutors().deviceDescriptions())
        .withField("fingerprint", job.broadcastModel().fingerprint())
        .withField("model_sha256", job.broadcastModel().sha256())
        .withField("schedule", JsonParser.parseString(scheduleJson));
  }
}
