package adastep.data.sink;

import adastep.BadInputException;
import adastep.data.Pictures;
import adastep.model.Shape;
import java.awt.image.BufferedImage;
import java.awt.image.DataBufferByte;
import java.nio.FloatBuffer;

/** An image with one cell per sample, in row-major order and without padding. */
public final class Grid {
  private final Shape shape;
  private final int columnCount;
  private final BufferedImage image;

  public Grid(Shape shape, long imageCount, int columnCount) {
    requireImage(shape);
    long maxImageCount = Math.max(1, Pictures.MAX_GRID_PIXELS / (shape.height() * shape.width()));
    if (imageCount < 1 || imageCount > maxImageCount || columnCount < 1) {
      throw new BadInputException(
          "a grid holds 1 to %s images of shape %s, in at least 1 column; got imageCount=%s, columnCount=%s: write a directory or a .npy file"
              .formatted(maxImageCount, shape, imageCount, columnCount));
    }
    this.shape = shape;
    this.columnCount = (int) Math.min(columnCount, imageCount);
    int rowCount = (int) Math.ceilDiv(imageCount, this.columnCount);
    int imageType =
        switch (shape.channels()) {
          case 1 -> BufferedImage.TYPE_BYTE_GRAY;
          case 3 -> BufferedImage.TYPE_3BYTE_BGR;
          default -> BufferedImage.TYPE_4BYTE_ABGR;
        };
    image =
        new BufferedImage(this.columnCount * shape.width(), rowCount * shape.height(), imageType);
  }

  public static void requireImage(Shape shape) {
    if (!shape.isImage()) {
      String cause = shape.latent() ? "latents, not decoded images" : "not images";
      throw new BadInputException(
          "samples of shape " + shape + " are " + cause + ": write them to a .npy file");
    }
  }

  public BufferedImage getImage() {
    return image;
  }

  /**
   * Draws sample {@code sampleIndex}, relative to the position of {@code samples}, in cell {@code
   * cellIndex}.
   */
  public void drawSample(int cellIndex, FloatBuffer samples, int sampleIndex) {
    byte[] pixelBytes = ((DataBufferByte) image.getRaster().getDataBuffer()).getData();
    int channels = shape.channels();
    int height = shape.height();
    int width = shape.width();
    int cellOffset =
        cellIndex / columnCount * height * image.getWidth() + cellIndex % columnCount * width;
    int sourceIndex = samples.position() + sampleIndex * shape.elements();
    // BufferedImage stores a pixel's channels in reverse order (ABGR).
    for (int channel = channels - 1; channel >= 0; channel--) {
      for (int y = 0; y < height; y++) {
        int rowOffset = (cellOffset + y * image.getWidth()) * channels + channel;
        for (int x = 0; x < width; x++) {
          pixelBytes[rowOffset + x * channels] = toByte(samples.get(sourceIndex++));
        }
      }
    }
  }

  /** Quantizes {@code value} in [-1, 1] as diffusers does: in float32, with ties to even. */
  public static byte toByte(float value) {
    return (byte) (int) Math.rint(Math.max(0f, Math.min(1f, value / 2 + 0.5f)) * 255f);
  }
}
