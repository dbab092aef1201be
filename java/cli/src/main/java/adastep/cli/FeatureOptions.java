package adastep.cli;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.features.FeatureKind;
import adastep.features.FeatureNetwork;
import adastep.features.FeatureSpace;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags that choose a feature network. */
final class FeatureOptions {
  @Option(
      names = "--features",
      paramLabel = "NET",
      description =
          "inception (the standard FID's), inception-torchvision or resnet18. Default: that of the saved statistics, or inception.")
  private @Nullable String networkName;

  @Option(
      names = "--weights",
      paramLabel = "W",
      description = "The feature network's weights: a file, a directory or a hub name.")
  private @Nullable String weightsLocation;

  @Option(
      names = "--feature-size",
      paramLabel = "PIXELS",
      description =
          "Input size of the feature network. Default: 299, or 224 for ResNet. Smaller is faster, but results are comparable only at equal sizes.")
  private @Nullable Integer imageSize;

  boolean hasAnyFlag() {
    return networkName != null || weightsLocation != null || imageSize != null;
  }

  /**
   * Loads the feature network. An unset flag falls back to {@code savedSpace}, then to {@code
   * defaultKind}.
   */
  FeatureNetwork loadNetwork(
      Backend backend,
      @Nullable Precision precision,
      FeatureKind defaultKind,
      @Nullable FeatureSpace savedSpace,
      Console console) {
    FeatureKind kind =
        networkName != null
            ? FeatureKind.parse(networkName)
            : savedSpace != null ? FeatureKind.parse(savedSpace.network()) : defaultKind;
    if (savedSpace != null) {
      requireCompatible(savedSpace);
    }
    int inputSize =
        Objects.requireNonNullElse(
            imageSize, savedSpace != null ? savedSpace.size() : kind.getImageSize());
    return FeatureNetwork.load(
        kind,
        inputSize,
        weightsLocation != null ? weightsLocation : kind.findDefaultWeights(System.getenv()),
        backend,
        Objects.requireNonNullElse(precision, backend.getDefaultPrecision()),
        console);
  }

  /** Throws if {@code --features} or {@code --feature-size} conflicts with {@code savedSpace}. */
  void requireCompatible(FeatureSpace savedSpace) {
    if ((networkName != null
            && !FeatureKind.parse(networkName).toString().equals(savedSpace.network()))
        || (imageSize != null && imageSize != savedSpace.size())) {
      throw new BadInputException(
          "the saved statistics were computed with "
              + savedSpace
              + ": remove --features and --feature-size, or recompute them from the images");
    }
  }
}
