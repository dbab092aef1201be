package adastep.cli;

import adastep.api.Model;
import adastep.internal.Checks;
import adastep.job.JobManifest;
import java.util.List;
import java.util.Locale;
import java.util.OptionalInt;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags of a resumable job, and the manifest fields that all jobs share. */
final class JobOptions {
  @Option(names = "--seed", paramLabel = "S", description = "Default: 0.")
  private long seed;

  @Option(
      names = "--batch",
      paramLabel = "B",
      description =
          "Batch size. Default: that of the resumed job, or the suggested size for the model and device.")
  private @Nullable Integer batchSize;

  @Option(
      names = "--overwrite",
      description = "Restart, replacing any earlier job's output at --out.")
  private boolean overwrite;

  long getSeed() {
    return seed;
  }

  /**
   * Returns {@code --batch}, else {@code storedBatchSize}, else empty for an automatic size. A
   * resumed job reuses its size because a GPU's suggested size depends on free memory.
   */
  OptionalInt findFixedBatchSize(Supplier<OptionalInt> storedBatchSize) {
    if (batchSize != null) {
      Checks.requireAtLeastOne("--batch", batchSize);
      return OptionalInt.of(batchSize);
    }
    return overwrite ? OptionalInt.empty() : storedBatchSize.get();
  }

  boolean shouldOverwrite() {
    return overwrite;
  }

  /**
   * Returns the settings that determine any job's output bits; callers add their inputs. Identical
   * devices produce identical bits, so the device count is not recorded.
   */
  JobManifest createManifest(
      List<Model> replicas, ModelOptions modelOptions, int effectiveBatchSize) {
    Model model = replicas.getFirst();
    List<String> deviceDescriptions =
        replicas.stream().map(replica -> replica.backend().getDescription()).toList();
    boolean devicesAreIdentical = deviceDescriptions.stream().distinct().count() == 1;
    return modelOptions
        .getIdentity()
        .addToManifest(new JobManifest(), model)
        .withField("version", Main.getVersionNumber())
        .withField("model", model.fingerprint())
        .withField("prediction type", model.spec().prediction().toString())
        .withField(
            "variance type", model.spec().sampling().variance().name().toLowerCase(Locale.ROOT))
        .withField("label", modelOptions.getLabel())
        .withConditions(model)
        .withField("seed", seed)
        .withField(
            "device",
            devicesAreIdentical
                ? deviceDescriptions.getFirst()
                : String.join("; ", deviceDescriptions))
        .withField("precision", model.getPrecision().toString())
        .withField(JobManifest.BATCH_SIZE_FIELD, effectiveBatchSize);
  }
}
