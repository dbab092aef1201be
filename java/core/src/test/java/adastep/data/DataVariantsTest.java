package adastep.data;

import static adastep.data.DataFiles.encodeFloats;
import static adastep.data.DataFiles.encodeGreyPng;
import static adastep.data.DataFiles.encodeNpy;
import static adastep.data.DataFiles.encodeZip;
import static adastep.data.DataFiles.normalizeBytes;
import static adastep.data.DataFiles.readAllSamples;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.data.source.NoiseFile;
import adastep.model.Shape;
import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests that format variants decode to equal samples, and that ambiguous input is rejected. */
class DataVariantsTest {
  private static final Shape FIXTURE_SHAPE = Shape.of(1, 8, 8);
  private static final Shape SMALL_SHAPE = Shape.of(1, 2, 2);
  private static final byte[] BINARY_PIXELS = {0, 1, 1, 0, 1, 1, 0, 0};
  private static final byte[] GREY_PIXELS = {0, 50, 100, -1, 9, 8, 7, 6};

  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "grey.pgm",
        "colour.ppm",
        "lossless.webp",
        "float.tif",
        "rotated.png",
        "rotated.tif",
        "rotated.webp"
      })
  void readsSamePixelsFromEveryFormat(String fileName) throws URISyntaxException {
    assertThat(readAllSamples(SampleSource.open(findFixture(fileName), FIXTURE_SHAPE)))
        .containsExactly(readUprightFixture(), within(1e-6f));
  }

  @Test
  void twelveBitImagesRequireExplicitRange() throws URISyntaxException {
    Path file = findFixture("twelve-bit.png");
    assertThatThrownBy(() -> SampleSource.open(file, FIXTURE_SHAPE))
        .hasMessageContaining("--data-range 0..4095");
    assertThat(readAllSamples(SampleSource.open(file, FIXTURE_SHAPE, PixelRange.TWELVE_BIT, null)))
        .containsExactly(readUprightFixture(), within(1f / 4095));
  }

  @Test
  void twelveBitArraysRequireExplicitRange() throws IOException {
    Path file =
        writeFile("x.npy", encodeNpy(">u2", "1, 2, 2", new byte[] {15, -1, 0, 0, 0, 0, 15, -1}));
    assertThatThrownBy(() -> SampleSource.open(file, SMALL_SHAPE))
        .hasMessageContaining("--data-range 0..4095");
    assertThat(readAllSamples(SampleSource.open(file, SMALL_SHAPE, PixelRange.TWELVE_BIT, null)))
        .containsExactly(1, -1, -1, 1);
  }

  @Test
  void readsBinaryBytesAsBlackAndWhite() throws IOException {
    Path file = writeFile("x.npy", encodeNpy("|u1", "2, 2, 2", BINARY_PIXELS));
    assertThat(readAllSamples(SampleSource.open(file, SMALL_SHAPE)))
        .containsExactly(-1, 1, 1, -1, 1, 1, -1, -1);
  }

  @Test
  void skipsNamedMasksAndRejectsUnnamedMasks() throws IOException {
    byte[] images = encodeNpy("|u1", "2, 2, 2", GREY_PIXELS);
    byte[] masks = encodeNpy("|u1", "2, 2, 2", BINARY_PIXELS);
    SampleSource namedMaskSource =
        SampleSource.open(
            writeFile("named.npz", encodeZip(Map.of("images.npy", images, "masks.npy", masks))),
            SMALL_SHAPE);
    assertThat(readAllSamples(namedMaskSource)).isEqualTo(normalizeBytes(GREY_PIXELS));
    assertThat(namedMaskSource.getDiagnostics()).contains("skipped as masks: masks.npy");

    Path unnamedMaskFile =
        writeFile("unnamed.npz", encodeZip(Map.of("arr_0.npy", images, "arr_1.npy", masks)));
    assertThatThrownBy(() -> SampleSource.open(unnamedMaskFile, SMALL_SHAPE))
        .hasMessageContaining("arr_1.npy has only the values 0 and 1");
  }

  @Test
  void rejectsPooledFeaturesAsImages() throws IOException {
    Path file = writeFile("x.npy", encodeNpy("<f4", "2, 5, 1, 1", encodeFloats(new float[10])));
    assertThatThrownBy(() -> SampleSource.open(file, SMALL_SHAPE))
        .hasMessageContaining("feature vectors");
  }

  @Test
  void reportsClassNamesAndRejectsInconsistentSpelling() throws IOException {
    Path dataDirectory =
        DataFiles.writeDirectory(
            directory.resolve("data"),
            Map.of(
                "a.png", encodeGreyPng(1), "b.png", encodeGreyPng(2), "c.png", encodeGreyPng(3)));
    Path labelFile =
        Files.writeString(
            directory.resolve("labels.csv"), "file_name,label\na.png,dog\nb.png,cat\nc.png,dog\n");
    SampleSource source = SampleSource.open(dataDirectory, SMALL_SHAPE, null, labelFile);
    assertThat(source.readLabels().orElseThrow()).containsExactly(1, 0, 1);
    assertThat(source.getDiagnostics()).contains("classes: 0 = cat, 1 = dog");

    Files.writeString(labelFile, "file_name,label\na.png,dog\nb.png,cat\nc.png,Dog\n");
    assertThatThrownBy(source::readLabels).hasMessageContaining("'Dog' and 'dog'");
    Files.writeString(labelFile, "file_name,label\na.png,dog\nb.png,cat\nc.png,dog.\n");
    assertThatThrownBy(source::readLabels).hasMessageContaining("'dog' and 'dog.'");
  }

  @Test
  void readsFortranOrder() throws IOException {
    // Element (n, y, x) of shape (2, 2, 3) is -(6n + 3y + x), and n varies fastest in the file.
    byte[] npyBytes =
        encodeNpy(
            "{'descr': '<f4', 'fortran_order': True, 'shape': (2, 2, 3), }\n",
            encodeFloats(0, -6, -3, -9, -1, -7, -4, -10, -2, -8, -5, -11));
    float[] expected = {0, -1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11};
    Path file = writeFile("x.npy", npyBytes);
    assertThat(readAllSamples(SampleSource.open(file, Shape.of(2, 3)))).isEqualTo(expected);
    assertThat(
            readAllSamples(
                SampleSource.open(
                    writeFile("x.npz", encodeZip(Map.of("x.npy", npyBytes))), Shape.of(2, 3))))
        .isEqualTo(expected);

    FloatBuffer noise = FloatBuffer.allocate(6);
    NoiseFile.open(file, Shape.of(2, 3)).readSamples(1, 1, noise);
    assertThat(noise.array()).containsExactly(-6, -7, -8, -9, -10, -11);
  }

  private Path writeFile(String fileName, byte[] content) throws IOException {
    return Files.write(directory.resolve(fileName), content);
  }

  private static float[] readUprightFixture() throws URISyntaxException {
    return readAllSamples(SampleSource.open(findFixture("upright.png"), FIXTURE_SHAPE));
  }

  private static Path findFixture(String fileName) throws URISyntaxException {
    return Path.of(DataVariantsTest.class.getResource("formats/" + fileName).toURI());
  }
}
