package adastep.features;

import adastep.Lifetime;
import adastep.backend.Backend;
import adastep.backend.Buffer;
import adastep.data.source.ResizeFilter;
import adastep.model.Shape;
import adastep.spi.FeatureKernels;
import adastep.spi.FeatureKernels.ResizeSpec;
import java.nio.FloatBuffer;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Assembles the input of a feature network on its device. Images that the host has not resized are
 * staged in runs of equal shape; each run is one upload and one resize launch.
 */
final class InputBatch {
  /** 16 MiB, which holds an image of the largest input size. */
  private static final int MAX_STAGED_FLOATS = 1 << 22;

  private final FeatureKind kind;
  private final Shape inputShape;
  private final @Nullable FeatureKernels kernels;
  private final Buffer input;
  private final Buffer sourceImages;
  private final Buffer tapTable;
  private final FloatBuffer stagingBuffer;

  /** Describes the filter in {@code tapTable}. */
  private @Nullable ResizeSpec resizeSpec;

  private int imageCount;
  private int stagedImageCount;

  /**
   * Allocates buffers for {@code capacity} images of {@code inputShape}, which are freed when
   * {@code owner} closes.
   */
  InputBatch(FeatureKind kind, Shape inputShape, int capacity, Backend backend, Lifetime owner) {
    this.kind = kind;
    this.inputShape = inputShape;
    kernels = backend.findExtension(FeatureKernels.class).orElse(null);
    long floatCount = (long) capacity * inputShape.elements();
    stagingBuffer =
        FloatBuffer.allocate(kernels == null ? 0 : (int) Math.min(floatCount, MAX_STAGED_FLOATS));
    input = FeatureNetwork.allocateBuffer(backend, floatCount, owner);
    sourceImages = FeatureNetwork.allocateBuffer(backend, stagingBuffer.capacity(), owner);
    tapTable =
        FeatureNetwork.allocateBuffer(backend, ResizeFilter.getMaxTableSize(inputShape), owner);
  }

  boolean resizesOnDevice() {
    return kernels != null;
  }

  int getImageCount() {
    return imageCount;
  }

  /**
   * Appends {@code image}, which has the layout and value range of a {@link
   * adastep.data.source.PreparedImage}.
   */
  void addImage(Shape imageShape, float[] image) {
    if (imageShape.equals(inputShape)) {
      uploadStagedImages();
      input.write((long) imageCount * image.length, FloatBuffer.wrap(kind.standardizeImage(image)));
    } else {
      if (resizeSpec == null
          || resizeSpec.sourceHeight() != imageShape.height()
          || resizeSpec.sourceWidth() != imageShape.width()) {
        uploadStagedImages();
        var filter =
            new ResizeFilter(kind.getResize(), imageShape.height(), imageShape.width(), inputShape);
        tapTable.write(filter.createTable());
        resizeSpec = filter.getSpec();
      } else if (stagingBuffer.remaining() < image.length) {
        uploadStagedImages();
      }
      stagingBuffer.put(image);
      stagedImageCount++;
    }
    imageCount++;
  }

  /**
   * Launches all pending work, and returns the buffer of {@link #imageCount} standardized images.
   */
  Buffer flushImages() {
    uploadStagedImages();
    return input;
  }

  void clear() {
    imageCount = 0;
    stagedImageCount = 0;
    stagingBuffer.clear();
  }

  private void uploadStagedImages() {
    if (stagedImageCount > 0) {
      sourceImages.write(0, stagingBuffer.flip());
      long elementsPerImage = inputShape.elements();
      Objects.requireNonNull(kernels)
          .resizeImages(
              Objects.requireNonNull(resizeSpec),
              tapTable,
              kind.getByteAffine(),
              stagedImageCount,
              sourceImages,
              input.slice(
                  (imageCount - stagedImageCount) * elementsPerImage,
                  stagedImageCount * elementsPerImage));
      stagingBuffer.clear();
      stagedImageCount = 0;
    }
  }
}
