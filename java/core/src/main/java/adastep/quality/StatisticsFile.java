package adastep.quality;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.features.FeatureSpace;
import adastep.io.ArrayHeader;
import adastep.io.AtomicFile;
import adastep.io.ElementType;
import adastep.io.FileErrors;
import adastep.io.Npy;
import com.google.gson.Gson;
import com.google.gson.JsonParseException;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import org.jspecify.annotations.Nullable;

/**
 * Reads and writes pytorch-fid's {@code .npz} format, with the arrays {@code mu} and {@code sigma}.
 * Written files also contain the features for KID and metadata (network and count), which
 * pytorch-fid ignores.
 */
public final class StatisticsFile {
  /** The maximum feature width, twice Inception's. Its covariance occupies 128 MiB. */
  public static final int MAX_WIDTH = 4096;

  private static final String MEAN_ENTRY = "mu.npy";
  private static final String COVARIANCE_ENTRY = "sigma.npy";
  private static final String FEATURES_ENTRY = "features.npy";
  private static final String METADATA_ENTRY = "adastep.json";
  private static final int MAX_METADATA_BYTES = 4096;

  /**
   * The rounding error allowed in a covariance summed in float32, relative to its largest variance.
   */
  private static final double RELATIVE_TOLERANCE = 1e-4;

  private record Metadata(@Nullable FeatureSpace space, long count) {}

  private StatisticsFile() {}

  /** Returns whether {@code file} is a zip archive with a {@code mu} or {@code sigma} array. */
  public static boolean isStatisticsFile(Path file) {
    if (!Files.isRegularFile(file)) {
      return false;
    }
    try (ZipFile zip = new ZipFile(file.toFile())) {
      return zip.getEntry(MEAN_ENTRY) != null || zip.getEntry(COVARIANCE_ENTRY) != null;
    } catch (IOException | IllegalArgumentException _) {
      return false;
    }
  }

  public static FeatureStatistics read(Path file) {
    try (ZipFile zip = new ZipFile(file.toFile())) {
      double[][] mean = readMatrix(zip, MEAN_ENTRY, 1, 0);
      int width = mean[0].length;
      double[][] covariance = readMatrix(zip, COVARIANCE_ENTRY, width, width);
      requireCovariance(covariance);
      if (zip.getEntry(METADATA_ENTRY) == null) {
        return new FeatureStatistics(null, 0, mean[0], covariance, new double[0][]);
      }
      Metadata metadata = readMetadata(zip);
      return new FeatureStatistics(
          metadata.space,
          metadata.count,
          mean[0],
          covariance,
          readMatrix(zip, FEATURES_ENTRY, FeatureStatistics.MAX_SAMPLED_ROWS, width));
    } catch (IOException | JsonParseException | IllegalArgumentException e) {
      throw FileErrors.wrapReadFailure(file, e);
    }
  }

  public static void write(Path file, FeatureStatistics statistics) {
    int width = statistics.getWidth();
    Metadata metadata =
        new Metadata(statistics.getSpace().orElse(null), statistics.getImageCount().orElse(0));
    AtomicFile.write(
        file,
        out -> {
          try (ZipOutputStream zip = new ZipOutputStream(out)) {
            // Floating-point data has a low compression ratio.
            zip.setLevel(Deflater.NO_COMPRESSION);
            writeArray(zip, MEAN_ENTRY, new double[][] {statistics.mean}, width, List.of());
            writeArray(zip, COVARIANCE_ENTRY, statistics.covariance, width, List.of(width));
            writeArray(
                zip,
                FEATURES_ENTRY,
                statistics.sampledFeatures,
                statistics.sampledFeatures.length,
                List.of(width));
            zip.putNextEntry(new ZipEntry(METADATA_ENTRY));
            zip.write(new Gson().toJson(metadata).getBytes(UTF_8));
          }
        });
  }

  private static void writeArray(
      ZipOutputStream zip,
      String entryName,
      double[][] rows,
      int itemCount,
      List<Integer> trailingDimensions)
      throws IOException {
    zip.putNextEntry(new ZipEntry(entryName));
    Npy.writeHeader(zip, ElementType.FLOAT64, itemCount, trailingDimensions);
    for (double[] row : rows) {
      ByteBuffer bytes =
          ByteBuffer.allocate(Double.BYTES * row.length).order(ByteOrder.LITTLE_ENDIAN);
      bytes.asDoubleBuffer().put(row);
      zip.write(bytes.array());
    }
  }

  /**
   * Reads a matrix of at most {@code maxRowCount} rows and {@code width} columns, or of any width
   * up to {@link #MAX_WIDTH} if {@code width} is 0.
   */
  private static double[][] readMatrix(ZipFile zip, String entryName, int maxRowCount, int width)
      throws IOException {
    try (DataInputStream in =
        new DataInputStream(Npy.toRowMajor(new BufferedInputStream(openEntry(zip, entryName))))) {
      ArrayHeader header = Npy.readHeader(in);
      List<Long> dimensions = header.dimensions();
      long rowCount = dimensions.size() == 2 ? dimensions.getFirst() : 1;
      long columnCount = dimensions.isEmpty() ? 0 : dimensions.getLast();
      boolean isValidWidth =
          width == 0 ? columnCount >= 1 && columnCount <= MAX_WIDTH : columnCount == width;
      if (!isValidWidth
          || dimensions.size() > 2
          || rowCount > maxRowCount
          || (rowCount == 0 && width == 0)) {
        throw new IOException(
            "%s has shape %s: mu must have shape (D) and sigma (D, D), with D in [1, %s]"
                .formatted(entryName, header, MAX_WIDTH));
      }
      double[][] values = new double[(int) rowCount][(int) columnCount];
      for (double[] row : values) {
        readRow(in, header, row);
        if (!Arrays.stream(row).allMatch(x -> Math.abs(x) <= Float.MAX_VALUE)) {
          throw new IOException(entryName + " contains a value that is not finite in float32");
        }
      }
      return values;
    }
  }

  private static void readRow(DataInputStream in, ArrayHeader header, double[] row)
      throws IOException {
    if (header.type() == ElementType.FLOAT64) {
      byte[] bytes = new byte[Double.BYTES * row.length];
      in.readFully(bytes);
      ByteBuffer.wrap(bytes).order(header.order()).asDoubleBuffer().get(row);
    } else {
      float[] floats = new float[row.length];
      header.readElements(in, floats);
      Arrays.setAll(row, i -> floats[i]);
    }
  }

  private static void requireCovariance(double[][] matrix) throws IOException {
    if (matrix.length == 0 || matrix.length != matrix[0].length) {
      throw new IOException("sigma must be square; got " + matrix.length + " rows");
    }
    double tolerance = 0;
    for (int i = 0; i < matrix.length; i++) {
      tolerance = Math.max(tolerance, RELATIVE_TOLERANCE * matrix[i][i]);
    }
    for (int i = 0; i < matrix.length; i++) {
      for (int j = 0; j <= i; j++) {
        double maxMagnitude = Math.sqrt((matrix[i][i] + tolerance) * (matrix[j][j] + tolerance));
        if (Math.abs(matrix[i][j] - matrix[j][i]) > tolerance
            || !(Math.abs(matrix[i][j]) <= maxMagnitude)
            || matrix[i][i] < -tolerance) {
          throw new IOException("sigma is not a valid covariance at row " + i + ", column " + j);
        }
      }
    }
  }

  private static Metadata readMetadata(ZipFile zip) throws IOException {
    try (InputStream in = openEntry(zip, METADATA_ENTRY)) {
      Metadata metadata =
          new Gson().fromJson(new String(in.readNBytes(MAX_METADATA_BYTES), UTF_8), Metadata.class);
      if (metadata == null
          || metadata.count < 0
          || metadata.count == 1
          || (metadata.space != null && metadata.space.network() == null)) {
        throw new IOException(METADATA_ENTRY + " is corrupt");
      }
      return metadata;
    }
  }

  private static InputStream openEntry(ZipFile zip, String entryName) throws IOException {
    ZipEntry entry = zip.getEntry(entryName);
    if (entry == null) {
      throw new IOException("the archive has no entry " + entryName);
    }
    return zip.getInputStream(entry);
  }
}
