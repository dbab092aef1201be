package adastep.data.sink;

import adastep.data.ImageSink;
import adastep.data.Pictures;
import adastep.io.AtomicFile;
import adastep.io.FileErrors;
import adastep.io.OrderedExecutor;
import adastep.model.Shape;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.function.LongPredicate;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Writes one PNG file per image on worker threads, while the next batch is sampled. */
public final class PngSink implements ImageSink {

  /** The heap limit for queued images, which is enough for one GPU batch. */
  private static final int MAX_QUEUED_BYTES = 16 << 20;

  private static final int IMAGE_OVERHEAD_BYTES = 1024;

  private final Path directory;
  private final LongPredicate indexFilter;
  private final OrderedExecutor<Path> executor = new OrderedExecutor<>("adastep-png", _ -> {});
  private @Nullable Shape shape;

  public PngSink(Path directory, LongPredicate indexFilter) {
    this.indexFilter = indexFilter;
    this.directory = directory;
  }

  private Path resolveFile(long sampleIndex) {
    return directory.resolve(String.format(Locale.ROOT, "%06d.png", sampleIndex));
  }

  @Override
  public void beginOutput(Shape shape, long firstIndex, long sampleCount) {
    Grid.requireImage(shape);
    this.shape = shape;
    try {
      Files.createDirectories(directory);
    } catch (IOException e) {
      throw FileErrors.wrapWriteFailure(directory, e);
    }
    AtomicFile.checkWritable(resolveFile(firstIndex));
  }

  @Override
  public void accept(long firstIndex, int sampleCount, FloatBuffer samples) {
    Shape sampleShape = Objects.requireNonNull(shape, "beginOutput() must be called first");
    int[] selectedIndices =
        IntStream.range(0, sampleCount).filter(i -> indexFilter.test(firstIndex + i)).toArray();
    // Converts in parallel, because this thread also launches the next batch.
    List<BufferedImage> images =
        Arrays.stream(selectedIndices)
            .parallel()
            .mapToObj(i -> Pictures.toImage(sampleShape, samples, i))
            .toList();
    for (int i = 0; i < selectedIndices.length; i++) {
      BufferedImage image = images.get(i);
      Path file = resolveFile(firstIndex + selectedIndices[i]);
      executor.submit(() -> {
        byte[] pngBytes = Pictures.png(image);
        AtomicFile.write(file, out -> out.write(pngBytes));
        return file;
      });
      executor.drainResults(MAX_QUEUED_BYTES / (sampleShape.elements() + IMAGE_OVERHEAD_BYTES));
    }
  }

  @Override
  public void finishOutput() {
    try (executor) {
      executor.drainResults(0);
    }
  }

  @Override
  public void abortOutput() {
    executor.close();
  }
}
