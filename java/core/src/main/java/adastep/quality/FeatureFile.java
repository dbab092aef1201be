package adastep.quality;

import adastep.io.ArrayHeader;
import adastep.io.Compression;
import adastep.io.FileTree;
import adastep.io.Npy;
import java.io.BufferedInputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** A {@code .npy} or {@code .npz} file with one feature vector per image, from another tool. */
public final class FeatureFile {
  private FeatureFile() {}

  /**
   * Returns the statistics of the features in {@code file}, if its only multi-dimensional array
   * contains floats of shape (N, D) or (N, D, 1, 1). Otherwise returns empty: the file may contain
   * images.
   */
  public static Optional<FeatureStatistics> readStatistics(Path file) {
    if (!Files.isRegularFile(file) || !file.toString().matches("(?is).*\\.np[yz]")) {
      return Optional.empty();
    }
    Map<String, ArrayHeader> headersByPath = new HashMap<>();
    FileTree.walk(
        file,
        entry -> {
          try (BufferedInputStream in = entry.open()) {
            if (Npy.hasMagicPrefix(Compression.peekBytes(in, 8))) {
              headersByPath.put(entry.path(), Npy.readShape(in));
            }
          } catch (Npy.NonNumericTypeException _) {
            // Skips non-numeric arrays, such as file names.
          }
        });
    headersByPath.values().removeIf(header -> header.dimensions().size() < 2);
    return headersByPath.size() == 1
            && headersByPath.values().stream().allMatch(FeatureFile::isFeatureArray)
        ? Optional.of(
            accumulateStatistics(
                file,
                headersByPath.keySet().iterator().next(),
                headersByPath.values().iterator().next()))
        : Optional.empty();
  }

  private static boolean isFeatureArray(ArrayHeader header) {
    List<Long> dimensions = header.dimensions();
    long width = dimensions.get(1);
    boolean isPooled = dimensions.size() == 4 && dimensions.get(2) == 1 && dimensions.get(3) == 1;
    // A row of 3 * 32 * 32 values is a flattened CIFAR image.
    boolean isFlat = dimensions.size() == 2 && width != 3 * 32 * 32;
    return header.type().isFloat()
        && width > 0
        && width <= StatisticsFile.MAX_WIDTH
        && (isPooled || isFlat);
  }

  private static FeatureStatistics accumulateStatistics(
      Path file, String arrayPath, ArrayHeader header) {
    long rowCount = header.dimensions().getFirst();
    StatisticsAccumulator.requireMinimumCount(rowCount, file);
    float[] row = new float[header.dimensions().get(1).intValue()];
    StatisticsAccumulator accumulator = new StatisticsAccumulator(row.length, null);
    FileTree.walk(
        file,
        entry -> {
          if (entry.path().equals(arrayPath)) {
            try (BufferedInputStream in = Npy.toRowMajor(entry.open())) {
              Npy.readHeader(in);
              for (long i = 0; i < rowCount; i++) {
                header.readFiniteElements(in, row, i);
                accumulator.accept(row);
              }
            }
          }
        });
    return accumulator.computeStatistics();
  }
}
