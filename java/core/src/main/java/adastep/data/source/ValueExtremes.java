package adastep.data.source;

import adastep.BadInputException;
import adastep.data.PixelRange;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/**
 * The minimum and maximum of the probed values of a data set, from which its pixel range is
 * inferred.
 */
final class ValueExtremes {
  /** The ranges that cameras and scanners store in 16-bit samples, in increasing order. */
  private static final List<PixelRange> PARTIAL_RANGES =
      List.of(PixelRange.BYTE, PixelRange.TEN_BIT, PixelRange.TWELVE_BIT, PixelRange.FOURTEEN_BIT);

  /**
   * The largest magnitude accepted as {@link PixelRange#SIGNED}. Standardised images reach about 3.
   */
  private static final float MAX_SIGNED_MAGNITUDE = 8;

  /** The fraction of a range by which bicubic resizing may exceed its bounds. */
  private static final float OVERSHOOT_FRACTION = 0.1f;

  private float min = Float.POSITIVE_INFINITY;
  private float max = Float.NEGATIVE_INFINITY;

  /** Updates {@code min} and {@code max} with {@code values}, ignoring NaN. */
  void addValues(float... values) {
    for (float value : values) {
      min = value < min ? value : min;
      max = value > max ? value : max;
    }
  }

  void addAll(ValueExtremes other) {
    if (!other.isEmpty()) {
      addValues(other.min, other.max);
    }
  }

  boolean isEmpty() {
    return min > max;
  }

  float getMax() {
    return max;
  }

  PixelRange inferRange() {
    if (min < -OVERSHOOT_FRACTION * max || max <= 0.5f) {
      return PixelRange.SIGNED;
    } else if (max <= MAX_SIGNED_MAGNITUDE) {
      return max <= 1 + OVERSHOOT_FRACTION ? PixelRange.UNIT : PixelRange.SIGNED;
    }
    return max <= 255 * (1 + OVERSHOOT_FRACTION) ? PixelRange.BYTE : PixelRange.WORD;
  }

  /** Throws unless {@link #inferRange} is unambiguous. */
  void requireInferableRange(Path dataPath) {
    if (inferRange() == PixelRange.SIGNED && Math.max(-min, max) > MAX_SIGNED_MAGNITUDE) {
      throw new BadInputException(
          "%s has values from %s to %s, which match no standard pixel range: specify one with --data-range"
              .formatted(dataPath, min, max));
    }
    if (inferRange() == PixelRange.WORD) {
      requireSixteenBits(dataPath);
    }
  }

  /** Throws if the values fit 14 bits, since they would be nearly black as {@code 0..65535}. */
  void requireSixteenBits(Path dataPath) {
    Optional<PixelRange> partialRange =
        PARTIAL_RANGES.stream()
            .filter(range -> max > 0 && max <= PixelValues.getWhiteLevel(range))
            .findFirst();
    if (partialRange.isPresent()) {
      throw new BadInputException(
          "%s has values up to %s, which are nearly black as %s: pass --data-range %s, or %s if the images are dark"
              .formatted(
                  dataPath, (int) max, PixelRange.WORD, partialRange.get(), PixelRange.WORD));
    }
  }

  List<String> describeInferredRange() {
    return isEmpty() || inferRange() == PixelRange.SIGNED
        ? List.of()
        : List.of("the inferred pixel range is " + inferRange());
  }
}
