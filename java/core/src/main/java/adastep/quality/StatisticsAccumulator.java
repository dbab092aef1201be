package adastep.quality;

import adastep.AdastepException;
import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.features.FeatureNetwork;
import adastep.features.FeatureSink;
import adastep.features.FeatureSpace;
import adastep.spi.FeatureKernels;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import org.jspecify.annotations.Nullable;

/**
 * Accumulates {@link FeatureStatistics} from a stream of features, in float64 and constant memory.
 */
public final class StatisticsAccumulator implements FeatureSink, AutoCloseable {
  private static final int BLOCK_ROWS = 128;

  private final @Nullable FeatureSpace space;
  private final List<double[]> pendingRows = new ArrayList<>();
  private final List<double[]> sampledFeatures = new ArrayList<>();
  private final SplittableRandom random = new SplittableRandom(0);

  /**
   * The first row. It is subtracted from every row, to avoid cancellation when the mean is large.
   */
  private final double[] origin;

  private final double[] sums;
  private final double[][] productSums;

  /** If non-null, it computes {@code productSums} instead of the host. */
  private final @Nullable DeviceProductSums deviceProducts;

  private long imageCount;

  /**
   * Creates a host accumulator for rows of {@code width} features. {@code space} is null if
   * unknown.
   */
  public StatisticsAccumulator(int width, @Nullable FeatureSpace space) {
    this(width, space, null);
  }

  private StatisticsAccumulator(
      int width, @Nullable FeatureSpace space, @Nullable DeviceProductSums deviceProducts) {
    this.space = space;
    this.deviceProducts = deviceProducts;
    origin = new double[width];
    sums = new double[width];
    productSums = new double[width][width];
  }

  /**
   * Returns an accumulator for {@code network}, which uses its device if the back end has {@link
   * FeatureKernels}.
   */
  public static StatisticsAccumulator of(FeatureNetwork network) {
    Backend backend = network.getBackend();
    return new StatisticsAccumulator(
        network.getFeatureCount(),
        network.getSpace(),
        backend
            .findExtension(FeatureKernels.class)
            .map(kernels -> new DeviceProductSums(backend, kernels, network.getFeatureCount()))
            .orElse(null));
  }

  /**
   * Throws if {@code imageCount} is below 2, the minimum for a covariance. The message names {@code
   * source}.
   */
  public static void requireMinimumCount(long imageCount, Object source) {
    if (imageCount < 2) {
      throw new BadInputException(
          "too few images in %s (%s): FID requires at least 2, and thousands for a reliable estimate"
              .formatted(source, imageCount));
    }
  }

  @Override
  public void accept(float[] features) {
    if (features.length != origin.length) {
      throw new BadInputException(
          "features.length must be " + origin.length + "; got " + features.length);
    }
    if (imageCount == 0) {
      Arrays.setAll(origin, i -> features[i]);
    }
    for (int i = 0; i < features.length; i++) {
      if (!Float.isFinite(features[i])) {
        throw new AdastepException(
            "the features of image %s are not finite. If the network overflowed in 16 bits, use precision float32"
                .formatted(imageCount));
      }
      sums[i] += features[i] - origin[i];
    }
    updateReservoir(features);
    if (deviceProducts == null) {
      double[] shiftedRow = new double[features.length];
      Arrays.setAll(shiftedRow, i -> features[i] - origin[i]);
      pendingRows.add(shiftedRow);
      if (pendingRows.size() == BLOCK_ROWS) {
        flushPendingRows();
      }
    }
  }

  @Override
  public void acceptBatch(int rowCount, Buffer rows) {
    if (deviceProducts != null) {
      deviceProducts.addRows(rowCount, rows);
    }
  }

  public long getImageCount() {
    return imageCount;
  }

  public FeatureStatistics computeStatistics() {
    requireMinimumCount(imageCount, "the set");
    flushPendingRows();
    if (deviceProducts != null) {
      if (deviceProducts.getRowCount() != imageCount) {
        throw new IllegalStateException(
            "the device summed %s rows and the host %s: finish the extraction first"
                .formatted(deviceProducts.getRowCount(), imageCount));
      }
      deviceProducts.readLowerTriangle(productSums);
    }
    double n = (double) imageCount;
    double[] mean = new double[sums.length];
    double[][] covariance = new double[sums.length][sums.length];
    for (int i = 0; i < sums.length; i++) {
      mean[i] = origin[i] + sums[i] / n;
      for (int j = 0; j <= i; j++) {
        covariance[i][j] = (productSums[i][j] - sums[i] * sums[j] / n) / (n - 1);
      }
    }
    Matrices.mirrorLowerTriangle(covariance);
    return new FeatureStatistics(
        space, imageCount, mean, covariance, sampledFeatures.toArray(double[][]::new));
  }

  @Override
  public void close() {
    if (deviceProducts != null) {
      deviceProducts.close();
    }
  }

  /**
   * Updates {@code sampledFeatures} by reservoir sampling, since data sets are often sorted by
   * class.
   */
  private void updateReservoir(float[] features) {
    long index = random.nextLong(++imageCount);
    if (sampledFeatures.size() < FeatureStatistics.MAX_SAMPLED_ROWS) {
      sampledFeatures.add(toDoubles(features));
    } else if (index < sampledFeatures.size()) {
      sampledFeatures.set((int) index, toDoubles(features));
    }
  }

  private static double[] toDoubles(float[] values) {
    double[] doubles = new double[values.length];
    Arrays.setAll(doubles, i -> values[i]);
    return doubles;
  }

  private void flushPendingRows() {
    if (!pendingRows.isEmpty()) {
      double[][] rows = pendingRows.toArray(double[][]::new);
      Matrices.addProduct(Matrices.transposeMatrix(rows), rows, productSums, true);
      pendingRows.clear();
    }
  }
}
