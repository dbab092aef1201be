package adastep.tune.internal;

import adastep.tune.DataFeatures;
import adastep.tune.Estimate;
import java.util.List;
import java.util.stream.IntStream;

/**
 * An unbiased estimate of the squared distance between the samples' mean features and the data's,
 * which is FID's first term. Self-products are excluded, because they bias the estimate towards
 * low-variance samples.
 *
 * @param terms the dot product of each sample's offset from the data mean with the mean offset of
 *     the other samples
 */
@SuppressWarnings("ArrayRecordComponent") // Instances are never compared for equality.
public record FeatureMeanDistance(double... terms) {
  public static final FeatureMeanDistance NON_FINITE =
      new FeatureMeanDistance(Double.POSITIVE_INFINITY);

  /** The minimum significant difference, in standard errors. */
  private static final double SIGNIFICANCE_STANDARD_ERRORS = 2;

  /** Compares {@code features}, which must have at least two rows, with {@code targetFeatures}. */
  public static FeatureMeanDistance of(DataFeatures targetFeatures, List<float[]> features) {
    float[] meanOffset = computeOffset(targetFeatures, features);
    double sampleCount = features.size();
    return new FeatureMeanDistance(
        features.stream()
            .map(row -> computeOffset(targetFeatures, List.of(row)))
            .mapToDouble(offset ->
                (sampleCount * FloatVectors.computeDotProduct(offset, meanOffset)
                        - FloatVectors.computeDotProduct(offset, offset))
                    / (sampleCount - 1))
            .toArray());
  }

  /** Returns the mean of {@code features} minus {@code targetFeatures.mean()}. */
  static float[] computeOffset(DataFeatures targetFeatures, List<float[]> features) {
    float[] offset = new float[targetFeatures.mean().length];
    for (int i = 0; i < offset.length; i++) {
      int featureIndex = i;
      double sum = features.stream().mapToDouble(row -> row[featureIndex]).sum();
      offset[i] = (float) (sum / features.size() - targetFeatures.mean()[i]);
    }
    return offset;
  }

  public double computeMean() {
    return Estimate.of(terms).mean();
  }

  /** Tests whether this is significantly less than {@code other}, paired by seed. */
  public boolean isSignificantlyBelow(FeatureMeanDistance other) {
    if (!Double.isFinite(computeMean() + other.computeMean())) {
      return computeMean() < other.computeMean();
    }
    Estimate difference =
        Estimate.of(
            IntStream.range(0, terms.length).mapToDouble(i -> other.terms[i] - terms[i]).toArray());
    // Each sample occurs on both sides of the products, which doubles the standard error.
    return difference.mean() > SIGNIFICANCE_STANDARD_ERRORS * 2 * difference.standardError();
  }
}
