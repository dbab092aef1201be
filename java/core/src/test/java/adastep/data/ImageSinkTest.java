package adastep.data;

import static adastep.data.DataFiles.createRandomBytes;
import static adastep.data.DataFiles.normalizeBytes;
import static adastep.data.DataFiles.readAllSamples;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.model.Shape;
import java.awt.image.Raster;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ImageSinkTest {
  private static final Shape SHAPE = Shape.of(3, 2, 4);

  @TempDir Path directory;

  @Test
  void npySinkWritesNumPyHeaderAndExactValues() throws IOException {
    float[] samples = normalizeBytes(createRandomBytes(5 * 24));
    samples[7] = 3.25f;
    writeSamples(ImageSink.ofNpyFile(directory.resolve("x.npy")), SHAPE, samples).finishOutput();
    byte[] fileBytes = Files.readAllBytes(directory.resolve("x.npy"));
    assertThat(new String(fileBytes, 0, 128, ISO_8859_1))
        .startsWith(
            "\u0093NUMPY\1\0v\0{'descr': '<f4', 'fortran_order': False, 'shape': (5, 3, 2, 4), } ")
        .endsWith(" \n");
    assertThat(Arrays.copyOfRange(fileBytes, 128, fileBytes.length))
        .isEqualTo(DataFiles.encodeFloats(samples));
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3, 4})
  void pngSinkWritesOneFilePerIndex(int channels) {
    Shape shape = Shape.of(channels, 2, 4);
    float[] samples = normalizeBytes(createRandomBytes(5 * shape.elements()));
    writeSamples(ImageSink.pngs(directory), shape, samples).finishOutput();
    assertNoWorkers();
    assertThat(directory.toFile().list()).hasSize(5).contains("000007.png", "000011.png");
    assertThat(readAllSamples(SampleSource.open(directory, shape))).containsExactly(samples);
  }

  @Test
  void gridSinkUsesRowMajorOrder() throws IOException {
    byte[] pixels = createRandomBytes(5 * 24);
    writeSamples(ImageSink.ofGridFile(directory.resolve("g.png")), SHAPE, normalizeBytes(pixels))
        .finishOutput();
    Raster grid = ImageIO.read(directory.resolve("g.png").toFile()).getRaster();
    assertThat(new int[] {grid.getWidth(), grid.getHeight()}).containsExactly(12, 4);
    for (int i = 0; i < pixels.length; i++) {
      int cellIndex = i / 24;
      assertThat(
              grid.getSample(cellIndex % 3 * 4 + i % 4, cellIndex / 3 * 2 + i / 4 % 2, i / 8 % 3))
          .isEqualTo(pixels[i] & 0xff);
    }
  }

  @Test
  void clampsPixelsAndRoundsTiesToEven() {
    // In float32 the last three values map to exactly 127.5, 64.5 and 65.5, as in NumPy.
    float[] values = {-7, 7, 0, 2 * (64.5f / 255) - 1, 2 * (65.5f / 255) - 1};
    Raster row = Pictures.toImage(Shape.of(1, 1, 5), FloatBuffer.wrap(values), 0).getRaster();
    assertThat(row.getSamples(0, 0, 5, 1, 0, new int[5])).containsExactly(0, 255, 128, 64, 66);
  }

  @Test
  void abortLeavesNoPartialFileOrThread() {
    float[] samples = new float[5 * 24];
    writeSamples(ImageSink.ofNpyFile(directory.resolve("x.npy")), SHAPE, samples).abortOutput();
    writeSamples(ImageSink.ofGridFile(directory.resolve("x.png")), SHAPE, samples).abortOutput();
    assertThat(directory).isEmptyDirectory();
    writeSamples(ImageSink.pngs(directory), SHAPE, samples).abortOutput();
    assertNoWorkers();
    assertThat(directory.toFile().list()).allMatch(name -> name.endsWith(".png"));
  }

  @Test
  void propagatesWorkerFailure() throws IOException {
    Files.createDirectories(directory.resolve("000011.png"));
    ImageSink sink = ImageSink.pngs(directory);
    assertThatThrownBy(() -> writeSamples(sink, SHAPE, new float[5 * 24]).finishOutput())
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("000011.png");
    sink.abortOutput();
    assertNoWorkers();
  }

  @Test
  void beginRejectsUnwritableOutput() {
    assertThatThrownBy(() ->
            ImageSink.ofGridFile(directory.resolve("g.png"))
                .beginOutput(Shape.of(3, 32, 32), 0, 50_000))
        .hasMessageContaining("1 to 16384 images");
    assertThatThrownBy(() -> ImageSink.pngs(directory).beginOutput(Shape.of(7), 0, 1))
        .hasMessageContaining(".npy");
    assertThatThrownBy(
            () -> ImageSink.ofNpyFile(directory.resolve("x.npy")).beginOutput(SHAPE, 0, 1L << 55))
        .hasMessageContaining("MB free");
    assertThat(directory).isEmptyDirectory();
  }

  /** Writes {@code samples} to {@code sink} at indices 7 to 11, in two batches. */
  private static ImageSink writeSamples(ImageSink sink, Shape shape, float[] samples) {
    sink.beginOutput(shape, 7, 5);
    sink.accept(7, 3, FloatBuffer.wrap(samples));
    sink.accept(10, 2, FloatBuffer.wrap(samples).position(3 * shape.elements()));
    return sink;
  }

  private static void assertNoWorkers() {
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().equals("adastep-png"));
  }
}
