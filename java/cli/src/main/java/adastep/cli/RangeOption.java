package adastep.cli;

import adastep.data.PixelRange;
import adastep.internal.ChoiceParser;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flag that sets the value range of pixel arrays. */
final class RangeOption {
  @Option(
      names = "--data-range",
      paramLabel = "R",
      description =
          "The pixel value range of arrays, and of 16-bit or float images: -1..1, 0..1, 0..255, 0..1023, 0..4095, 0..16383 or 0..65535. Default: inferred from the values.")
  private @Nullable String rangeName;

  /** Returns {@code --data-range}, or null to infer the range. */
  @Nullable PixelRange parseRange() {
    return rangeName == null ? null : ChoiceParser.parse("range", PixelRange.values(), rangeName);
  }
}
