package adastep.testing;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FloatAssertionsTest {
  @Test
  void passesOnlyWithinTolerance() {
    float[] actual = {3, 4.005f};
    float[] expected = {3, 4};
    assertThatCode(() -> assertClose(actual, expected, 1.1e-3)).doesNotThrowAnyException();
    assertThatThrownBy(() -> assertClose(actual, expected, 0.9e-3))
        .hasMessageContaining("relative error");
  }

  @ParameterizedTest
  @ValueSource(floats = {Float.NaN, Float.POSITIVE_INFINITY})
  void failsOnNonFiniteValue(float value) {
    float[] nonFiniteValues = {1, value};
    float[] finiteValues = {1, 2};
    assertThatThrownBy(() -> assertClose(nonFiniteValues, finiteValues, 1e9))
        .hasMessageContaining("element 1");
    assertThatThrownBy(() -> assertClose(finiteValues, nonFiniteValues, 1e9))
        .hasMessageContaining("element 1");
    assertThatThrownBy(() -> assertClose(nonFiniteValues, nonFiniteValues, 1e9))
        .hasMessageContaining("element 1");
  }

  @Test
  void detectsSingleOutlier() {
    float[] expected = new float[100_000];
    Arrays.fill(expected, 1);
    float[] actual = expected.clone();
    actual[77] = 1.1f;
    assertThatThrownBy(() -> assertClose(actual, expected, 1e-3))
        .hasMessageContaining("element 77");
  }

  @Test
  void failsOnLengthMismatch() {
    assertThatThrownBy(() -> assertClose(new float[2], new float[1], 1))
        .hasMessageContaining("length");
  }
}
