package adastep.backend;

import adastep.internal.ChoiceParser;
import java.util.Locale;

/**
 * The data type of a network's multiplications. Sums and the sampler's state are always float32.
 */
public enum Precision {
  /** IEEE 754 single precision. */
  FLOAT32,
  /** IEEE 754 half precision. */
  FLOAT16,
  /** 16 bits, with the exponent range of float32. */
  BFLOAT16;

  /**
   * {@return the precision named {@code name}, ignoring case}
   *
   * @param name a name such as {@code float16}, or an abbreviation such as {@code fp16} or {@code
   *     bf16}
   */
  public static Precision parse(String name) {
    return ChoiceParser.parse("precision", values(), name.replaceFirst("(?i)fp?(?=\\d)", "float"));
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
