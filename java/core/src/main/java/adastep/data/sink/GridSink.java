package adastep.data.sink;

import adastep.data.ImageSink;
import adastep.io.AtomicFile;
import adastep.model.Shape;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.Objects;
import javax.imageio.IIOImage;
import javax.imageio.ImageIO;
import javax.imageio.ImageTypeSpecifier;
import javax.imageio.ImageWriter;
import javax.imageio.metadata.IIOMetadata;
import javax.imageio.metadata.IIOMetadataNode;
import javax.imageio.stream.ImageOutputStream;
import javax.imageio.stream.MemoryCacheImageOutputStream;
import org.jspecify.annotations.Nullable;

/** Draws each batch into a {@link Grid}, and writes one PNG file in {@link #finishOutput}. */
public final class GridSink implements ImageSink {
  /** The value of the {@code Software} text chunk, which identifies the file as a grid. */
  public static final String SOFTWARE_NAME = "Adastep";

  private final Path path;
  private @Nullable Grid grid;
  private long startIndex;

  public GridSink(Path path) {
    this.path = path;
  }

  @Override
  public void beginOutput(Shape shape, long firstIndex, long sampleCount) {
    AtomicFile.checkWritable(path);
    grid = new Grid(shape, sampleCount, (int) Math.ceil(Math.sqrt((double) sampleCount)));
    startIndex = firstIndex;
  }

  @Override
  public void accept(long firstIndex, int sampleCount, FloatBuffer samples) {
    for (int i = 0; i < sampleCount; i++) {
      requireGrid().drawSample((int) (firstIndex - startIndex) + i, samples, i);
    }
  }

  @Override
  public void finishOutput() {
    AtomicFile.write(path, out -> writePng(requireGrid().getImage(), out));
  }

  /**
   * Writes {@code image} with a {@code Software} text chunk, which identifies the file as a grid.
   */
  private static void writePng(BufferedImage image, OutputStream out) throws IOException {
    ImageWriter writer = ImageIO.getImageWritersByFormatName("png").next();
    IIOMetadata metadata = writer.getDefaultImageMetadata(new ImageTypeSpecifier(image), null);
    IIOMetadataNode entry = new IIOMetadataNode("tEXtEntry");
    entry.setAttribute("keyword", "Software");
    entry.setAttribute("value", SOFTWARE_NAME);
    IIOMetadataNode root = new IIOMetadataNode(metadata.getNativeMetadataFormatName());
    root.appendChild(new IIOMetadataNode("tEXt")).appendChild(entry);
    metadata.mergeTree(root.getNodeName(), root);
    try (ImageOutputStream stream = new MemoryCacheImageOutputStream(out)) {
      writer.setOutput(stream);
      writer.write(new IIOImage(image, null, metadata));
    } finally {
      writer.dispose();
    }
  }

  private Grid requireGrid() {
    return Objects.requireNonNull(grid, "beginOutput() must be called first");
  }
}
