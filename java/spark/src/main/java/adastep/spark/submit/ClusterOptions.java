package adastep.spark.submit;

import adastep.BadInputException;
import adastep.Progress;
import adastep.cli.NetworkOptions;
import adastep.spark.SparkModel;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags common to both commands. Spark's own options select the cluster and the core count. */
final class ClusterOptions extends NetworkOptions {
  @Option(
      names = "--model",
      paramLabel = "M",
      description = "A directory on the driver, a hub name, or the built-in mnist (the default).")
  private String modelName = "mnist";

  @Option(
      names = "--device",
      paramLabel = "D",
      description =
          "auto (the default: the GPU that Spark assigns, if any), cpu, cuda, or cuda:N where Spark assigns none.")
  private String device = "auto";

  @Option(names = "--seed", paramLabel = "S", description = "Default: 0.")
  private long seed;

  @Option(
      names = "--batch",
      paramLabel = "B",
      description = "Batch size of each task. Default: chosen for the model and the executors.")
  private @Nullable Integer batchSize;

  @Option(names = "--overwrite", description = "Replace a previous job's output at --out.")
  private boolean overwrite;

  long getSeed() {
    return seed;
  }

  boolean shouldOverwrite() {
    return overwrite;
  }

  SparkModel openModel(Progress progress) {
    if (modelName.startsWith("exec:")) {
      throw new BadInputException(
          "--model cannot be an exec: model, which cannot be sent to executors; got " + modelName);
    }
    SparkModel.Builder builder =
        SparkModel.of(modelName)
            .device(device)
            .precision(getPrecision())
            .label(getLabel())
            .progress(progress);
    return (batchSize == null ? builder : builder.batch(batchSize)).open();
  }
}
