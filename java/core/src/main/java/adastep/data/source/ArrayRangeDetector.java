package adastep.data.source;

import adastep.BadInputException;
import adastep.data.PixelRange;
import adastep.io.ArrayHeader;
import adastep.io.ElementType;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Infers the pixel range of a data set's arrays from their first values, unless {@code
 * explicitRange} is non-null.
 */
final class ArrayRangeDetector {
  private static final int MAX_PROBED_VALUES = 1 << 22;
  private static final int CHUNK_SIZE = 4096;

  private final Path root;
  private final @Nullable PixelRange explicitRange;

  /** The probed maximum of each uint8 array. A maximum of 1 indicates binary images. */
  private final Map<String, Float> byteMaximaByPath = new TreeMap<>();

  /** The probed extremes of each array of another element type. */
  private final Map<String, ValueExtremes> extremesByPath = new HashMap<>();

  private final ValueExtremes combinedExtremes = new ValueExtremes();

  ArrayRangeDetector(Path root, @Nullable PixelRange explicitRange) {
    this.root = root;
    this.explicitRange = explicitRange;
  }

  /** Records the extremes of the first values of {@code array}, and returns the bytes consumed. */
  long probeArray(SampleArray array, BufferedInputStream in) throws IOException {
    ArrayHeader header = array.header();
    // The caller reads the last value to detect truncation.
    long maxValueCount = Math.min(MAX_PROBED_VALUES, header.getElementCount() - 1);
    boolean isUint8 = header.type() == ElementType.UINT8;
    ValueExtremes extremes = new ValueExtremes();
    long readCount = 0;
    while (readCount < maxValueCount && !(isUint8 && extremes.getMax() > 1)) {
      float[] values = new float[(int) Math.min(CHUNK_SIZE, maxValueCount - readCount)];
      header.readElements(in, values);
      extremes.addValues(values);
      readCount += values.length;
    }
    if (isUint8) {
      byteMaximaByPath.put(array.path(), extremes.getMax());
    } else {
      extremesByPath.put(array.path(), extremes);
    }
    return readCount * header.type().getByteCount();
  }

  /** Combines the probed arrays, except for {@code excludedPaths}. */
  void finishProbing(List<String> excludedPaths) {
    excludedPaths.forEach(byteMaximaByPath::remove);
    excludedPaths.forEach(extremesByPath::remove);
    extremesByPath.values().forEach(combinedExtremes::addAll);
  }

  /** Throws if the probed values are consistent with more than one pixel range. */
  void checkRange() {
    if (explicitRange != null) {
      return;
    }
    combinedExtremes.requireInferableRange(root);
    Optional<String> binaryPath = findUint8ArrayPath(max -> max == 1);
    Optional<String> greyscalePath = findUint8ArrayPath(max -> max > 1);
    if (binaryPath.isPresent() && greyscalePath.isPresent()) {
      throw new BadInputException(
          "in %s, %s has only the values 0 and 1, unlike %s: remove it if it contains masks, or pass --data-range 0..255"
              .formatted(root, binaryPath.get(), greyscalePath.get()));
    }
  }

  List<String> getDiagnostics() {
    List<String> diagnostics = new ArrayList<>();
    if (explicitRange == null) {
      diagnostics.addAll(combinedExtremes.describeInferredRange());
      if (byteMaximaByPath.containsValue(1f)) {
        diagnostics.add("the bytes are 0 and 1, which were interpreted as black and white");
      }
    }
    return diagnostics;
  }

  /** Returns whether {@code array} is read as uint8 images with 0 for black and 1 for white. */
  boolean isBinary(SampleArray array) {
    return explicitRange == null && byteMaximaByPath.getOrDefault(array.path(), 0f) == 1;
  }

  /** Throws unless {@code values}, from an array for which {@link #isBinary} holds, are 0 or 1. */
  void requireBinary(SampleArray array, float[] values) {
    for (float value : values) {
      if (value > 1) {
        throw new BadInputException(
            "in %s, %s starts with only the values 0 and 1, but later contains %s: pass --data-range"
                .formatted(root, array.path(), (int) value));
      }
    }
  }

  /** Returns the range of an array that is not binary. */
  PixelRange getRange(boolean isEightBit) {
    if (explicitRange != null) {
      return explicitRange;
    }
    return isEightBit ? PixelRange.BYTE : combinedExtremes.inferRange();
  }

  private Optional<String> findUint8ArrayPath(Predicate<Float> maxFilter) {
    return byteMaximaByPath.keySet().stream()
        .filter(path -> maxFilter.test(byteMaximaByPath.getOrDefault(path, 0f)))
        .findFirst();
  }
}
