package adastep.data.source;

import adastep.data.PixelRange;

/** Arithmetic on the values of a {@link PixelRange}. */
final class PixelValues {
  private PixelValues() {}

  static float getWhiteLevel(PixelRange range) {
    return switch (range) {
      case SIGNED, UNIT -> 1;
      case BYTE -> 255;
      case TEN_BIT -> 1023;
      case TWELVE_BIT -> 4095;
      case FOURTEEN_BIT -> 16383;
      case WORD -> 65535;
    };
  }

  /**
   * Maps {@code values} from {@code range} to [-1, 1] in place, as torchvision's ToTensor and
   * Normalize do.
   */
  static void normalizeValues(float[] values, PixelRange range) {
    if (range != PixelRange.SIGNED) {
      float whiteLevel = getWhiteLevel(range);
      for (int i = 0; i < values.length; i++) {
        values[i] = (values[i] / whiteLevel - 0.5f) * 2;
      }
    }
  }
}
