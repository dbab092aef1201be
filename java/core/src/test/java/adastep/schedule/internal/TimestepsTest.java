package adastep.schedule.internal;

import static adastep.schedule.Scales.CONTINUOUS;
import static adastep.schedule.Scales.LINEAR;
import static adastep.schedule.Scales.assertRejected;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.model.NoiseScale;
import adastep.schedule.Scales;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class TimestepsTest {
  @Test
  void reversesIncreasingList() {
    assertThat(
            Timesteps.formatList(Timesteps.validateAndSort(LINEAR, parseTimesteps("5 60 450 800"))))
        .isEqualTo("800,450,60,5");
  }

  @ParameterizedTest
  @CsvSource({
    "800 450 450 5, 450 is repeated",
    "800 450 800, 800 is repeated",
    "5 0 -0.0, 0 is repeated",
    "800 -1, -1 is out of range",
    "1000 5, 1000 is out of range",
    "800 NaN, NaN",
    "800 4.5, 4.5 must be an integer",
    "800 200 450 5, 450 is out of order after 200"
  })
  void rejectsInvalidEntry(String timestepText, String expectedMessage) {
    assertRejected(
        () -> Timesteps.validateAndSort(LINEAR, parseTimesteps(timestepText)), expectedMessage);
  }

  @Test
  void rejectsCleanLevelAndEmptyList() {
    assertRejected(
        () -> Timesteps.validateAndSort(CONTINUOUS, parseTimesteps("2 0")), "0 is the clean level");
    assertRejected(() -> Timesteps.validateAndSort(LINEAR, new double[0]), "empty");
  }

  @ParameterizedTest
  @CsvSource({
    "800.2 449.7 5, 800 450 5",
    "800 50 50 50 5, 800 51 50 49 5",
    "800 800 800 0.2 0 -3, 800 799 798 2 1 0",
    "2000 999, 999 998",
    "1 1 1, 2 1 0"
  })
  void movesDuplicatesToNearestTimesteps(String timestepText, String expected) {
    assertThat(Timesteps.roundToDistinct(LINEAR, parseTimesteps(timestepText)))
        .isEqualTo(parseTimesteps(expected));
  }

  @Test
  void convertsArbitraryValuesToValidTimesteps() {
    Random random = new Random(1);
    for (NoiseScale scale : Scales.ALL_SCALES) {
      for (int trial = 0; trial < 200; trial++) {
        double[] unroundedTimesteps =
            random
                .doubles(1 + random.nextInt(300), -0.2, 1.2)
                .map(u -> Math.rint(20 * u) / 20 * scale.getMaxTimestep())
                .sorted()
                .toArray();
        double[] distinctTimesteps =
            Timesteps.roundToDistinct(scale, Timesteps.reverseOrder(unroundedTimesteps));
        assertThat(distinctTimesteps)
            .hasSize(unroundedTimesteps.length)
            .isEqualTo(Timesteps.validateAndSort(scale, distinctTimesteps));
      }
    }
  }

  @Test
  void scalesListToFirstTimestep() {
    assertThat(Timesteps.scaleToStart(LINEAR, parseTimesteps("800 400 0"), 600))
        .isEqualTo(parseTimesteps("600 300 0"));
    assertRejected(
        () -> Timesteps.scaleToStart(LINEAR, parseTimesteps("800 400 0"), 1), "3 steps exceed");
  }

  private static double[] parseTimesteps(String timestepText) {
    return Arrays.stream(timestepText.split(" ")).mapToDouble(Double::parseDouble).toArray();
  }
}
