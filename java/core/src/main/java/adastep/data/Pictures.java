package adastep.data;

import adastep.data.sink.Grid;
import adastep.model.Shape;
import java.awt.image.BufferedImage;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.FloatBuffer;
import javax.imageio.ImageIO;
import javax.imageio.stream.ImageOutputStream;
import javax.imageio.stream.MemoryCacheImageOutputStream;

/** Converts samples in [-1, 1] to 8-bit images, with the same rounding as diffusers. */
public final class Pictures {
  /** The maximum pixel count of a grid: 4,096 by 4,096, or 16,384 CIFAR-10 images in 48 MiB. */
  public static final int MAX_GRID_PIXELS = 1 << 24;

  private Pictures() {}

  /**
   * {@return one sample as an image}
   *
   * @param shape the shape of each sample, with 1, 3 or 4 channels
   * @param samples NCHW values
   * @param sampleIndex the index of the sample, relative to the position of {@code samples}
   */
  public static BufferedImage toImage(Shape shape, FloatBuffer samples, int sampleIndex) {
    Grid grid = new Grid(shape, 1, 1);
    grid.drawSample(0, samples, sampleIndex);
    return grid.getImage();
  }

  /**
   * {@return all samples as one image, in row-major order and without padding}
   *
   * @param shape the shape of each sample, with 1, 3 or 4 channels
   * @param samples NCHW values
   * @param columnCount the maximum number of images per row
   */
  public static BufferedImage toGrid(Shape shape, float[] samples, int columnCount) {
    int imageCount = samples.length / shape.elements();
    Grid grid = new Grid(shape, imageCount, columnCount);
    FloatBuffer buffer = FloatBuffer.wrap(samples);
    for (int i = 0; i < imageCount; i++) {
      grid.drawSample(i, buffer, i);
    }
    return grid.getImage();
  }

  /**
   * {@return the bytes of a PNG file}
   *
   * @param image the image to encode
   */
  public static byte[] png(BufferedImage image) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    // With a plain OutputStream, ImageIO would buffer in a temporary file.
    try (ImageOutputStream stream = new MemoryCacheImageOutputStream(bytes)) {
      ImageIO.write(image, "png", stream);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }
}
