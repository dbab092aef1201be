package adastep.data.source;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.data.PixelRange;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ValueExtremesTest {
  @ParameterizedTest
  @CsvSource({
    "-0.4, 255, BYTE",
    "-9, 266, BYTE",
    "-0.02, 1.03, UNIT",
    "-1, 1, SIGNED",
    "-0.42, 2.8, SIGNED",
    "0, 4095, WORD"
  })
  void infersRangeDespiteSmallOvershoot(float min, float max, PixelRange expected) {
    ValueExtremes extremes = new ValueExtremes();
    extremes.addValues(min, max);
    assertThat(extremes.inferRange()).isEqualTo(expected);
  }
}
