package adastep.spark.submit;

import adastep.cli.Console;
import adastep.cli.ScheduleOptions;
import adastep.solver.Schedule;
import adastep.spark.Encoding;
import adastep.spark.Format;
import adastep.spark.SparkModel;
import adastep.spark.SparkSampler;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(name = "sample", description = "Samples a model to a directory of Parquet or tar shards.")
final class SampleCommand implements Runnable {
  @Mixin private final ClusterOptions clusterOptions = new ClusterOptions();
  @Mixin private final ScheduleOptions scheduleOptions = new ScheduleOptions();

  @Option(names = "--count", required = true, paramLabel = "N", description = "Number of images.")
  private long imageCount;

  @Option(
      names = "--first",
      paramLabel = "I",
      description = "Index of the first image. Default: 0.")
  private long firstIndex;

  @Option(
      names = "--out",
      required = true,
      paramLabel = "DIRECTORY",
      description = "A path or URI accessible to the driver and all executors.")
  private String outputDirectory = "";

  @Option(names = "--format", paramLabel = "F", description = "parquet (the default) or tar.")
  private Format format = Format.PARQUET;

  @Option(names = "--encoding", paramLabel = "E", description = "png (the default) or float32.")
  private Encoding encoding = Encoding.PNG;

  @Option(
      names = "--shard",
      paramLabel = "N",
      description = "Images per task and file. Default: up to 128 batches.")
  private @Nullable Long shardSize;

  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    try (console;
        SparkModel model = clusterOptions.openModel(console)) {
      Schedule schedule =
          clusterOptions.applyClip(scheduleOptions.resolveSchedule(model.local()), model.local());
      SparkSampler sampler =
          model.sampler(schedule).encoding(encoding).overwrite(clusterOptions.shouldOverwrite());
      if (shardSize != null) {
        sampler.shardSize(shardSize);
      }
      int shardCount =
          sampler.write(clusterOptions.getSeed(), firstIndex, imageCount, format, outputDirectory);
      console.printResult(
          "Wrote images %s to %s to %s, in %s %s"
              .formatted(
                  firstIndex,
                  firstIndex + imageCount - 1,
                  outputDirectory,
                  shardCount,
                  shardCount == 1 ? "shard" : "shards"),
          new TreeMap<>(
              Map.of(
                  "out",
                  outputDirectory,
                  "count",
                  imageCount,
                  "first",
                  firstIndex,
                  "shards",
                  shardCount)));
    }
  }
}
