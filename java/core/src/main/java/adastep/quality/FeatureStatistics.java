package adastep.quality;

import adastep.BadInputException;
import adastep.Progress;
import adastep.backend.Buffer;
import adastep.data.SampleSource;
import adastep.features.FeatureNetwork;
import adastep.features.FeatureSink;
import adastep.features.FeatureSpace;
import java.util.Optional;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * The feature statistics of a set of images, from which FID and KID are computed. Not thread-safe.
 */
public final class FeatureStatistics {
  /**
   * The maximum size of the random subset that KID uses, since its cost is quadratic in the count.
   */
  public static final int MAX_SAMPLED_ROWS = 2000;

  public final double[] mean;
  final double[][] covariance;

  /** The features of a random subset of the images. Empty for a file from another tool. */
  final double[][] sampledFeatures;

  private final @Nullable FeatureSpace space;
  private final long imageCount;

  // Cached, because one data set is compared with many sets of samples.
  private double @Nullable [][] covarianceFactor;
  private double @Nullable [] withinSetKernelMeans;

  /** Creates statistics. An {@code imageCount} of 0 means that the count is unknown. */
  FeatureStatistics(
      @Nullable FeatureSpace space,
      long imageCount,
      double[] mean,
      double[][] covariance,
      double[][] sampledFeatures) {
    this.space = space;
    this.imageCount = imageCount;
    this.mean = mean;
    this.covariance = covariance;
    this.sampledFeatures = sampledFeatures;
  }

  /**
   * Computes the statistics of up to {@code maxImageCount} of the {@code images} from {@link
   * FeatureNetwork#openDataset}.
   */
  public static FeatureStatistics of(
      SampleSource images, long maxImageCount, FeatureNetwork network, Progress progress) {
    long totalCount = Math.min(maxImageCount, images.size());
    try (StatisticsAccumulator accumulator = StatisticsAccumulator.of(network)) {
      network.extractFeatures(
          images,
          maxImageCount,
          new FeatureSink() {
            @Override
            public void accept(float[] features) {
              accumulator.accept(features);
              progress.reportProgress("Features", accumulator.getImageCount(), totalCount);
            }

            @Override
            public void acceptBatch(int rowCount, Buffer rows) {
              accumulator.acceptBatch(rowCount, rows);
            }
          });
      return accumulator.computeStatistics();
    }
  }

  public Optional<FeatureSpace> getSpace() {
    return Optional.ofNullable(space);
  }

  public OptionalLong getImageCount() {
    return imageCount == 0 ? OptionalLong.empty() : OptionalLong.of(imageCount);
  }

  /** Returns the number of images that KID uses. */
  public int getKidSampleCount() {
    return sampledFeatures.length;
  }

  public int getWidth() {
    return mean.length;
  }

  /**
   * Throws unless {@code otherSpace} and {@code otherWidth} match these statistics. A null space
   * matches any space.
   */
  public void requireComparable(@Nullable FeatureSpace otherSpace, int otherWidth) {
    if (space != null && otherSpace != null && !space.equals(otherSpace)) {
      throw new BadInputException(
          "features of %s cannot be compared with features of %s: compute both sets with the same network"
              .formatted(space, otherSpace));
    }
    if (getWidth() != otherWidth) {
      throw new BadInputException(
          "feature widths must be equal; got %s and %s: compute both sets with the same network"
              .formatted(getWidth(), otherWidth));
    }
  }

  /** Returns the Fréchet distance between the Gaussians of both sets' means and covariances. */
  public double computeFid(FeatureStatistics other) {
    requireComparable(other.space, other.getWidth());
    // Factoring the covariance of lower rank gives the smaller eigenvalue problem.
    return other.isLowRank() && (!isLowRank() || other.imageCount < imageCount)
        ? Frechet.computeDistance(other, this)
        : Frechet.computeDistance(this, other);
  }

  /** Returns the KID, or empty if either set has fewer than 2 sampled feature rows. */
  public Optional<Measurement> computeKid(FeatureStatistics other) {
    requireComparable(other.space, other.getWidth());
    return Math.min(sampledFeatures.length, other.sampledFeatures.length) < 2
        ? Optional.empty()
        : Optional.of(Kid.computeDistance(this, other));
  }

  /**
   * Returns whether {@code sampledFeatures} contains every image, and the covariance is
   * rank-deficient.
   */
  boolean isLowRank() {
    return imageCount > 0 && imageCount == sampledFeatures.length && imageCount <= getWidth();
  }

  double[][] getCovarianceFactor() {
    if (covarianceFactor == null) {
      covarianceFactor = Frechet.factorCovariance(this);
    }
    return covarianceFactor;
  }

  double[] getWithinSetKernelMeans() {
    if (withinSetKernelMeans == null) {
      withinSetKernelMeans = Kid.computeWithinSetMeans(sampledFeatures);
    }
    return withinSetKernelMeans;
  }
}
