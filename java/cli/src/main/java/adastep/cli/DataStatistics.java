package adastep.cli;

import adastep.data.PixelRange;
import adastep.data.SampleSource;
import adastep.features.FeatureNetwork;
import adastep.features.FeatureSpace;
import adastep.quality.FeatureStatistics;
import adastep.quality.StatisticsAccumulator;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Computes and formats the feature statistics of a data set. */
final class DataStatistics {
  private DataStatistics() {}

  /** Validates the image count and format in {@code dataPath}; returns the deferred computation. */
  static Supplier<FeatureStatistics> prepareComputation(
      Path dataPath,
      @Nullable PixelRange pixelRange,
      long maxImageCount,
      FeatureNetwork network,
      Console console) {
    SampleSource source = network.openDataset(dataPath, pixelRange);
    StatisticsAccumulator.requireMinimumCount(source.size(), dataPath);
    network.checkImages(dataPath, pixelRange, maxImageCount, console);
    return () -> {
      FeatureStatistics statistics = FeatureStatistics.of(source, maxImageCount, network, console);
      console.close();
      source.getDiagnostics().forEach(text -> console.printMessage(dataPath + ": " + text));
      return statistics;
    };
  }

  /** Returns a warning if {@code imageCount} images give a rank-deficient covariance. */
  static Optional<String> createBiasWarning(long imageCount, int featureCount) {
    return imageCount > featureCount
        ? Optional.empty()
        : Optional.of(
            "%s images give a singular covariance for %s features, so FID is biased upward: compare it only at equal counts, or use KID"
                .formatted(imageCount, featureCount));
  }

  static String formatImageCount(FeatureStatistics statistics) {
    return statistics.getImageCount().isPresent()
        ? statistics.getImageCount().getAsLong() + " images"
        : "an unknown number of images";
  }

  static String describeStatistics(FeatureStatistics statistics) {
    return formatImageCount(statistics)
        + ", "
        + statistics
            .getSpace()
            .map(FeatureSpace::toString)
            .orElse(statistics.getWidth() + " features of an unknown network and resize method");
  }
}
