package adastep.data.source;

import adastep.data.PixelRange;
import adastep.data.SampleSource;
import adastep.io.FileEntry;
import adastep.io.FileErrors;
import adastep.io.FileTree;
import adastep.io.OrderedExecutor;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/** The image files in a file tree, one sample each. They are decoded in parallel. */
final class ImageFiles {
  private static final Set<String> EXTENSIONS =
      Set.of(
          "png", "jpg", "jpeg", "jpe", "jfif", "bmp", "gif", "tif", "tiff", "webp", "ppm", "pgm",
          "pbm", "pnm");

  /** The formats that support 16-bit or float samples. */
  private static final Set<String> HIGH_BIT_DEPTH_EXTENSIONS =
      Set.of("png", "tif", "tiff", "ppm", "pgm", "pnm");

  private static final int MAX_PROBED_FILES = 32;

  /** The heap limit for files that are queued for decoding. */
  private static final int MAX_QUEUED_BYTES =
      (int) Math.min(1 << 29, Runtime.getRuntime().maxMemory() / 8);

  private static final int MAX_QUEUED_FILES = 64;

  private final Path root;
  private final ImagePreprocessor preprocessor;
  private final @Nullable PixelRange explicitRange;
  private final ValueExtremes integerExtremes = new ValueExtremes();
  private final ValueExtremes floatExtremes = new ValueExtremes();
  private int probedFileCount;

  ImageFiles(Path root, ImagePreprocessor preprocessor, @Nullable PixelRange explicitRange) {
    this.root = root;
    this.preprocessor = preprocessor;
    this.explicitRange = explicitRange;
  }

  /**
   * Records the value range of {@code entry}. Probing stops after {@code MAX_PROBED_FILES} files,
   * or at the first image with 8-bit samples.
   */
  void probeFile(FileEntry entry) {
    if (explicitRange != null
        || probedFileCount == MAX_PROBED_FILES
        || !HIGH_BIT_DEPTH_EXTENSIONS.contains(entry.getExtension())) {
      return;
    }
    try {
      boolean hasUnspecifiedRange =
          ImageDecoder.decodeImage(
              readContent(entry),
              image -> {
                if (image.hasUnspecifiedRange()) {
                  image.probeValues(image.isFloat() ? floatExtremes : integerExtremes);
                }
                return image.hasUnspecifiedRange();
              });
      probedFileCount = hasUnspecifiedRange ? probedFileCount + 1 : MAX_PROBED_FILES;
    } catch (IOException _) {
      // A corrupt image is reported only if it is selected for reading.
      probedFileCount++;
    }
  }

  /** Throws if the probed values are consistent with more than one pixel range. */
  void checkRange() {
    integerExtremes.requireSixteenBits(root);
    floatExtremes.requireInferableRange(root);
  }

  List<String> getDiagnostics() {
    return floatExtremes.describeInferredRange();
  }

  static boolean isImageFile(FileEntry entry) {
    return EXTENSIONS.contains(entry.getExtension());
  }

  void readSamples(LongPredicate indexFilter, SampleSource.Visitor visitor) {
    Consumer<Map.Entry<Long, PreparedImage>> resultConsumer =
        result -> result.getValue().passToVisitor(result.getKey(), visitor);
    long[] nextIndex = {0};
    try (var executor = new OrderedExecutor<>("adastep-decode", resultConsumer)) {
      visitImageFiles(entry -> {
        long index = nextIndex[0]++;
        if (indexFilter.test(index)) {
          byte[] fileBytes = readContent(entry);
          executor.submit(() -> Map.entry(index, decodeSample(entry, fileBytes)));
          executor.drainResults(
              Math.min(MAX_QUEUED_FILES, MAX_QUEUED_BYTES / 2 / (fileBytes.length + 1)));
        }
      });
      executor.drainResults(0);
    }
  }

  List<String> listPaths() {
    List<String> paths = new ArrayList<>();
    visitImageFiles(entry -> paths.add(entry.path()));
    return paths;
  }

  /**
   * Returns labels from the parent directory names, unless an image is at the top level or all
   * images share one non-numeric name.
   */
  Optional<int[]> readLabels(Labels labelReader) {
    List<String> directoryNames = new ArrayList<>();
    visitImageFiles(entry -> directoryNames.add(entry.getParentName().intern()));
    boolean hasClasses =
        !directoryNames.contains("")
            && (Labels.isNumeric(directoryNames.getFirst())
                || directoryNames.stream().distinct().count() > 1);
    return hasClasses
        ? Optional.of(labelReader.mapNamesToClasses(directoryNames))
        : Optional.empty();
  }

  private void visitImageFiles(FileTree.Visitor visitor) {
    FileTree.walk(
        root,
        entry -> {
          if (isImageFile(entry)) {
            visitor.visit(entry);
          }
        });
  }

  private static byte[] readContent(FileEntry entry) throws IOException {
    try (InputStream in = entry.opener().open()) {
      byte[] fileBytes = in.readNBytes(MAX_QUEUED_BYTES + 1);
      if (fileBytes.length > MAX_QUEUED_BYTES) {
        throw new IOException(
            "the file exceeds the limit of "
                + (MAX_QUEUED_BYTES >> 20)
                + " MiB per image at this -Xmx");
      }
      return fileBytes;
    }
  }

  private DecodedImage toDecodedImage(RasterRows image) throws IOException {
    if (!image.isFloat()) {
      boolean isPartialRange =
          image.hasUnspecifiedRange() && explicitRange != null && explicitRange != PixelRange.WORD;
      return isPartialRange
          ? image.toValueImage(Objects.requireNonNull(explicitRange))
          : image.toByteImage();
    } else if (explicitRange == null && floatExtremes.isEmpty()) {
      throw new IOException(
          "the image has float samples, unlike the first images: pass --data-range");
    }
    image.requireFinite();
    return image.toValueImage(explicitRange != null ? explicitRange : floatExtremes.inferRange());
  }

  private PreparedImage decodeSample(FileEntry entry, byte[] fileBytes) {
    try {
      return ImageDecoder.decodeImage(
          fileBytes, image -> preprocessor.preprocessImage(toDecodedImage(image)));
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(entry.name(), e);
    }
  }
}
