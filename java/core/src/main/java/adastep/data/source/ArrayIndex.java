package adastep.data.source;

import adastep.BadInputException;
import adastep.io.ArrayHeader;
import adastep.io.Compression;
import adastep.io.ElementType;
import adastep.io.FileEntry;
import adastep.io.FileErrors;
import adastep.io.FileTree;
import adastep.io.Idx;
import adastep.io.Npy;
import adastep.model.Shape;
import java.io.BufferedInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Finds the arrays of samples and labels in a file tree: .npy, IDX and CIFAR binary batches. */
final class ArrayIndex {
  private static final Shape CIFAR_SHAPE = Shape.of(3, 32, 32);
  private static final Pattern MASK_NAME_PATTERN =
      Pattern.compile("(?i)(?<![a-z])(mask|seg|segmentation|label|annotation|depth)s?(?![a-z])");

  /** Consumes an array, with {@code in} positioned after its header. */
  @FunctionalInterface
  interface Visitor {
    void visitArray(SampleArray array, BufferedInputStream in) throws IOException;
  }

  private final Path root;
  private final Shape targetShape;
  private final ArrayRangeDetector rangeDetector;
  private final Map<String, SampleArray> arraysByPath = new LinkedHashMap<>();
  private final Map<String, Long> labelCountsByPath = new TreeMap<>();
  private @Nullable BadInputException firstRejection;

  ArrayIndex(Path root, Shape targetShape, ArrayRangeDetector rangeDetector) {
    this.root = root;
    this.targetShape = targetShape;
    this.rangeDetector = rangeDetector;
  }

  /**
   * Reads the header of a .npy or IDX file. For any other format, returns empty without advancing
   * {@code in}.
   */
  static Optional<ArrayHeader> readHeader(BufferedInputStream in) throws IOException {
    byte[] magicBytes = Compression.peekBytes(in, 8);
    if (Npy.hasMagicPrefix(magicBytes)) {
      return Optional.of(Npy.readHeader(in));
    }
    return Idx.hasMagicPrefix(magicBytes) ? Optional.of(Idx.readHeader(in)) : Optional.empty();
  }

  /** Indexes {@code entry}, and returns whether it contains samples or labels. */
  boolean addFile(FileEntry entry) throws IOException {
    if (arraysByPath.containsKey(entry.path())) {
      throw new IOException("the archive has two entries with this path");
    }
    try (BufferedInputStream in = Npy.toRowMajor(entry.open())) {
      if (entry.getExtension().equals("bin")) {
        return addCifarBatch(entry, in);
      }
      Optional<ArrayHeader> header = readHeader(in);
      if (header.isPresent()) {
        return addArray(entry, header.get(), in);
      } else if (entry.getExtension().equals("npy")) {
        throw new IOException(entry.size() == 0 ? "the file is empty" : "not a .npy file");
      }
      return false;
    } catch (Npy.NonNumericTypeException e) {
      return rejectFile(entry, e.getMessage());
    }
  }

  /**
   * Removes each array whose path matches {@code MASK_NAME_PATTERN} and whose sample count equals
   * that of a non-matching array. Returns the removed paths.
   */
  List<String> removeMasks() {
    Set<Long> imageCounts =
        getArrays().stream()
            .filter(array -> !hasMaskName(array) && array.getSampleCount() > 1)
            .map(SampleArray::getSampleCount)
            .collect(Collectors.toSet());
    List<String> maskPaths =
        getArrays().stream()
            .filter(array -> hasMaskName(array) && imageCounts.contains(array.getSampleCount()))
            .map(SampleArray::path)
            .toList();
    maskPaths.forEach(arraysByPath::remove);
    return maskPaths;
  }

  /** Returns the arrays of samples in traversal order. */
  Collection<SampleArray> getArrays() {
    return arraysByPath.values();
  }

  /** Returns the length of each array that could contain labels, sorted by path. */
  Map<String, Long> getLabelCountsByPath() {
    return labelCountsByPath;
  }

  long countSamples() {
    return getArrays().stream().mapToLong(SampleArray::getSampleCount).sum();
  }

  /** Returns the error for the first array that was not usable as samples. */
  Optional<BadInputException> getFirstRejection() {
    return Optional.ofNullable(firstRejection);
  }

  void visitArrays(Visitor visitor) {
    FileTree.walk(
        root,
        entry -> {
          SampleArray array = arraysByPath.get(entry.path());
          if (array != null) {
            try (BufferedInputStream in = Npy.toRowMajor(entry.open())) {
              if (array.labelByteCount() == 0
                  && !readHeader(in).equals(Optional.of(array.header()))) {
                throw new IOException("the file changed while it was being read");
              }
              visitor.visitArray(array, in);
            }
          }
        });
  }

  private static boolean hasMaskName(SampleArray array) {
    return MASK_NAME_PATTERN.matcher(array.path()).find();
  }

  private boolean addArray(FileEntry entry, ArrayHeader header, BufferedInputStream in)
      throws IOException {
    SampleArrayLayout layout = SampleArrayLayout.of(header.dimensions(), targetShape).orElse(null);
    if (layout == null) {
      rejectFile(
          entry, "array shape " + header + " is incompatible with sample shape " + targetShape);
      if (Labels.isVector(header)) {
        labelCountsByPath.put(entry.path(), header.getElementCount());
      }
      return Labels.isVector(header);
    } else if (layout.isFeatureVectors(targetShape)) {
      return rejectFile(
          entry,
          "the array of shape %s contains feature vectors, not images: `adastep fid FILE --save STATISTICS.npz` converts them"
              .formatted(header));
    } else if (entry.size() != FileEntry.UNKNOWN_SIZE && entry.size() < header.getByteCount()) {
      throw new IOException(
          "the file is truncated: array shape %s requires %s bytes; got %s"
              .formatted(header, header.getByteCount(), entry.size()));
    }
    var array = new SampleArray(entry.path(), header, layout, 0);
    long probedBytes = targetShape.isImage() ? rangeDetector.probeArray(array, in) : 0;
    in.skipNBytes(header.getByteCount() - probedBytes - 1);
    if (in.read() < 0) {
      throw new EOFException();
    }
    // Reading to the end of the stream verifies the checksum of a compressed file.
    in.read();
    arraysByPath.put(entry.path(), array);
    return true;
  }

  private boolean addCifarBatch(FileEntry entry, BufferedInputStream in) throws IOException {
    long byteCount =
        entry.size() < 0 ? in.transferTo(OutputStream.nullOutputStream()) : entry.size();
    // CIFAR-10 has one label byte before each image, and CIFAR-100 a coarse and a fine one.
    int labelByteCount = byteCount % (CIFAR_SHAPE.elements() + 1) == 0 ? 1 : 2;
    int recordSize = CIFAR_SHAPE.elements() + labelByteCount;
    if (byteCount == 0 || byteCount % recordSize != 0) {
      String reason =
          "the size of a CIFAR batch must be a positive multiple of 3,073 or 3,074 bytes; got "
              + byteCount;
      if (entry.path().matches(".*_batch(_\\d+)?\\.bin")) {
        throw new IOException("the file is truncated: " + reason);
      }
      return rejectFile(entry, reason);
    } else if (!targetShape.isImage()) {
      return rejectFile(entry, "CIFAR images are incompatible with sample shape " + targetShape);
    }
    var header = new ArrayHeader(ElementType.UINT8, ByteOrder.BIG_ENDIAN, List.of(byteCount));
    var layout = new SampleArrayLayout(byteCount / recordSize, CIFAR_SHAPE, false);
    arraysByPath.put(entry.path(), new SampleArray(entry.path(), header, layout, labelByteCount));
    return true;
  }

  private boolean rejectFile(FileEntry entry, @Nullable String reason) {
    if (firstRejection == null) {
      firstRejection = FileErrors.wrapReadFailure(entry.name(), new IOException(reason));
    }
    return false;
  }
}
