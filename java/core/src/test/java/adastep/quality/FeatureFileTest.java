package adastep.quality;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.io.Npy;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FeatureFileTest {
  @TempDir Path directory;

  @Test
  void readsFlatAndPooledFeatures() throws IOException {
    for (List<Integer> rowDimensions : List.of(List.of(2), List.of(2, 1, 1))) {
      FeatureStatistics statistics =
          FeatureFile.readStatistics(writeArchive(rowDimensions)).orElseThrow();
      assertThat(statistics.getImageCount()).hasValue(3);
      assertThat(statistics.mean).containsExactly(2, 4);
      assertThat(statistics.covariance).isDeepEqualTo(new double[][] {{1, 2}, {2, 4}});
    }
  }

  @Test
  void returnsEmptyForImageArray() throws IOException {
    assertThat(FeatureFile.readStatistics(writeArchive(List.of(1, 1, 2)))).isEmpty();
  }

  private Path writeArchive(List<Integer> rowDimensions) throws IOException {
    Path file = directory.resolve("features.npz");
    try (var zip = new ZipOutputStream(Files.newOutputStream(file))) {
      zip.putNextEntry(new ZipEntry("pool_3.npy"));
      Npy.writeHeader(zip, 3, rowDimensions);
      Npy.writeFloats(zip, FloatBuffer.wrap(new float[] {1, 2, 2, 4, 3, 6}), 6);
    }
    return file;
  }
}
