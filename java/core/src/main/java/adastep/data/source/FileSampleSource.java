package adastep.data.source;

import adastep.BadInputException;
import adastep.data.PixelRange;
import adastep.data.Resize;
import adastep.data.SampleSource;
import adastep.io.FileErrors;
import adastep.io.FileTree;
import adastep.model.Shape;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/**
 * A data set on disk. It consists of either the image files or the samples in arrays, whichever are
 * more numerous. The other kind is skipped, for example a preview image next to an array.
 */
public final class FileSampleSource implements SampleSource {
  private final Path root;
  private final Shape shape;
  private final @Nullable Path labelFile;
  private final ImagePreprocessor preprocessor;
  private final ImageFiles imageFiles;
  private final ArrayRangeDetector rangeDetector;
  private final ArrayIndex arrayIndex;
  private final FileCounter imageFileCounter = new FileCounter();
  private final FileCounter arrayFileCounter = new FileCounter();
  private final FileCounter otherFileCounter = new FileCounter();
  private final Labels labelReader = new Labels();
  private List<String> maskPaths = List.of();
  private long sampleCount;
  private boolean usesImageFiles;

  /** Counts files, and records the first path for messages. */
  private static final class FileCounter {
    private long fileCount;
    private String firstPath = "";

    void addFile(String path) {
      firstPath = fileCount++ == 0 ? path : firstPath;
    }
  }

  private FileSampleSource(
      Path root,
      ImagePreprocessor preprocessor,
      @Nullable PixelRange range,
      @Nullable Path labelFile) {
    this.root = root;
    this.shape = preprocessor.getTargetShape();
    this.labelFile = labelFile;
    this.preprocessor = preprocessor;
    imageFiles = new ImageFiles(root, preprocessor, range);
    rangeDetector = new ArrayRangeDetector(root, range);
    arrayIndex = new ArrayIndex(root, shape, rangeDetector);
  }

  public static FileSampleSource open(
      Path root,
      ImagePreprocessor preprocessor,
      @Nullable PixelRange range,
      @Nullable Path labelFile) {
    FileSampleSource source = new FileSampleSource(root, preprocessor, range, labelFile);
    source.scanFiles();
    return source;
  }

  /**
   * Opens images as a feature network's 8-bit input. If {@code defersUpscaling}, an image smaller
   * than {@code targetShape} keeps its size, and requires a {@link ShapedVisitor}.
   */
  public static FileSampleSource openResized(
      Path root,
      Shape targetShape,
      Resize resize,
      boolean defersUpscaling,
      @Nullable PixelRange range) {
    return open(root, new ImagePreprocessor(targetShape, resize, defersUpscaling), range, null);
  }

  @Override
  public Shape shape() {
    return shape;
  }

  @Override
  public long size() {
    return sampleCount;
  }

  @Override
  public void readSamples(LongPredicate indexFilter, Visitor visitor) {
    long[] visitedCount = {0};
    LongPredicate countingFilter =
        index -> ++visitedCount[0] <= sampleCount && indexFilter.test(index);
    if (usesImageFiles) {
      imageFiles.readSamples(countingFilter, visitor);
    } else {
      new ArrayReader(arrayIndex, rangeDetector, preprocessor).readSamples(countingFilter, visitor);
    }
    if (visitedCount[0] != sampleCount) {
      throw new BadInputException(root + " changed while it was being read");
    }
  }

  @Override
  public Optional<int[]> readLabels() {
    Path resolvedLabelFile = labelFile != null ? labelFile : findMnistLabelFile();
    if (resolvedLabelFile == null) {
      return usesImageFiles
          ? imageFiles.readLabels(labelReader)
          : ArrayLabels.readLabels(root, arrayIndex);
    }
    if (!usesImageFiles) {
      Labels.requireUnambiguousOrder(
          resolvedLabelFile, arrayIndex.getArrays().stream().map(SampleArray::path).toList());
    }
    int[] labels =
        labelReader.readFile(
            resolvedLabelFile, () -> usesImageFiles ? imageFiles.listPaths() : List.of());
    if (labels.length != sampleCount) {
      throw new BadInputException(
          "%s has %s labels, but %s has %s samples"
              .formatted(resolvedLabelFile, labels.length, root, sampleCount));
    }
    return Optional.of(labels);
  }

  @Override
  public List<String> getDiagnostics() {
    List<String> diagnostics = new ArrayList<>();
    FileCounter unusedFileCounter = usesImageFiles ? arrayFileCounter : imageFileCounter;
    long skippedCount = otherFileCounter.fileCount + unusedFileCounter.fileCount;
    String examplePath =
        unusedFileCounter.fileCount > 0 ? unusedFileCounter.firstPath : otherFileCounter.firstPath;
    if (skippedCount > 0) {
      diagnostics.add(
          skippedCount == 1
              ? "skipped " + examplePath
              : "skipped " + skippedCount + " files, such as " + examplePath);
    }
    if (!usesImageFiles && !maskPaths.isEmpty()) {
      diagnostics.add("skipped as masks: " + String.join(", ", maskPaths));
    }
    diagnostics.addAll(
        usesImageFiles ? imageFiles.getDiagnostics() : rangeDetector.getDiagnostics());
    labelReader.describeMapping().ifPresent(diagnostics::add);
    diagnostics.addAll(preprocessor.getDiagnostics());
    return diagnostics;
  }

  private void scanFiles() {
    List<BadInputException> readErrors = new ArrayList<>();
    FileTree.walk(
        root,
        entry -> {
          try {
            if (shape.isImage() && ImageFiles.isImageFile(entry)) {
              imageFiles.probeFile(entry);
              imageFileCounter.addFile(entry.path());
            } else {
              (arrayIndex.addFile(entry) ? arrayFileCounter : otherFileCounter)
                  .addFile(entry.path());
            }
          } catch (IOException e) {
            otherFileCounter.addFile(entry.path());
            if (readErrors.isEmpty()) {
              readErrors.add(FileErrors.wrapReadFailure(entry.name(), e));
            }
          }
        },
        otherFileCounter::addFile);
    maskPaths = arrayIndex.removeMasks();
    rangeDetector.finishProbing(maskPaths);
    usesImageFiles = imageFileCounter.fileCount > arrayIndex.countSamples();
    sampleCount = Math.max(imageFileCounter.fileCount, arrayIndex.countSamples());
    // A single image next to a corrupt array is probably a preview, so the error is reported.
    if (!readErrors.isEmpty() && (!usesImageFiles || sampleCount == 1)) {
      throw readErrors.getFirst();
    } else if (sampleCount == 0) {
      throw arrayIndex.getFirstRejection().orElseGet(this::createNoSamplesError);
    } else if (usesImageFiles) {
      imageFiles.checkRange();
    } else {
      rangeDetector.checkRange();
    }
  }

  private BadInputException createNoSamplesError() {
    if (Files.isRegularFile(root) && root.toFile().length() == 0) {
      return new BadInputException("cannot read " + root + ": the file is empty");
    }
    boolean hasOtherFiles =
        otherFileCounter.fileCount > 0 && !root.toString().endsWith(otherFileCounter.firstPath);
    return new BadInputException(
        "found no samples in %s%s: expected PNG, JPEG, BMP, GIF, TIFF, WebP or PNM images, .npy, .npz, IDX or CIFAR binary batches, as one file or in a directory, zip or tar"
            .formatted(
                root, hasOtherFiles ? ", only files such as " + otherFileCounter.firstPath : ""));
  }

  /** Returns the sibling label file if {@code root} has an MNIST file name, or else null. */
  private @Nullable Path findMnistLabelFile() {
    String name = String.valueOf(root.getFileName());
    String labelName = name.replaceFirst("images([-.])idx3", "labels$1idx1");
    return !labelName.equals(name) && Files.exists(root.resolveSibling(labelName))
        ? root.resolveSibling(labelName)
        : null;
  }
}
