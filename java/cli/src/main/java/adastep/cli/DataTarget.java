package adastep.cli;

import adastep.BadInputException;
import adastep.backend.Precision;
import adastep.cli.compare.Comparison.Target;
import adastep.features.FeatureKind;
import adastep.features.FeatureNetwork;
import adastep.io.ResultCache;
import adastep.model.ScoreModel;
import adastep.quality.FeatureStatistics;
import adastep.quality.StatisticsFile;
import java.nio.file.Path;
import java.util.Objects;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The target feature distribution from {@code --data}, computed after all input is validated. */
final class DataTarget implements Supplier<Target> {
  private final ModelOptions modelOptions;
  private final DataOptions dataOptions;
  private final FeatureOptions featureOptions;
  private final Console console;
  private @Nullable Target target;

  DataTarget(
      ModelOptions modelOptions,
      DataOptions dataOptions,
      FeatureOptions featureOptions,
      Console console) {
    this.modelOptions = modelOptions;
    this.dataOptions = dataOptions;
    this.featureOptions = featureOptions;
    this.console = console;
  }

  /**
   * Computes the statistics of up to {@code maxImageCount} images, or reads a statistics file. The
   * model's device owns the feature network.
   *
   * @param cache caches the statistics, if non-null
   */
  Target computeTarget(
      ScoreModel model, long maxImageCount, FeatureKind defaultKind, @Nullable ResultCache cache) {
    if (model.getAutoencoder().isEmpty() && !model.spec().shape().isImage()) {
      throw new BadInputException(
          "features require image samples; got shape " + model.spec().shape() + ": remove --data");
    }
    Path dataPath = Objects.requireNonNull(dataOptions.getDataPath());
    FeatureStatistics statistics =
        dataOptions.isStatisticsFile() ? StatisticsFile.read(dataPath) : null;
    // The feature network inherits only --precision float32. Null selects the back end's default.
    Precision precision =
        modelOptions.getPrecision() == Precision.FLOAT32 ? Precision.FLOAT32 : null;
    FeatureNetwork network =
        featureOptions.loadNetwork(
            model.backend(),
            precision,
            defaultKind,
            statistics == null ? null : statistics.getSpace().orElse(null),
            console);
    if (statistics == null) {
      Supplier<FeatureStatistics> computation =
          () ->
              DataStatistics.prepareComputation(
                      dataPath, dataOptions.getPixelRange(), maxImageCount, network, console)
                  .get();
      String cacheKey =
          network.getCacheKey() + " " + maxImageCount + " " + dataOptions.getPixelRange();
      statistics =
          cache == null
              ? computation.get()
              : ResultCache.readOrCompute(
                  cache.resolveFile(
                      "data", ".npz", ResultCache.fingerprintFiles(dataPath), cacheKey),
                  computation,
                  StatisticsFile::write,
                  StatisticsFile::read);
    }
    target = new Target(network, statistics);
    if (statistics.getSpace().isEmpty()) {
      console.printMessage(
          dataPath + " specifies no feature network; assuming " + network.getSpace());
    }
    if (modelOptions.getLabel().matches("\\d+")) {
      console.printMessage(
          "Samples of class %s are compared with all of %s, which should contain only that class"
              .formatted(modelOptions.getLabel(), dataPath));
    }
    return target;
  }

  /** Returns the result of {@link #computeTarget}. */
  @Override
  public Target get() {
    return Objects.requireNonNull(target);
  }
}
