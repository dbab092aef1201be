package adastep.paper;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import adastep.paper.GaussianFigures.OptimizationTrace;
import adastep.paper.GaussianFigures.Run;
import java.util.List;
import org.junit.jupiter.api.Test;

class GaussianFiguresTest {
  @Test
  void spacingsReproduceFigure1Baselines() {
    List<Run> runs = GaussianFigures.computeFigure1();
    assertThat(runs.get(0).computeSampleDistribution().getMean(0))
        .isCloseTo(15.467278, within(5e-7));
    assertThat(runs.get(1).computeSampleDistribution().getMean(0))
        .isCloseTo(15.614049, within(5e-7));
  }

  @Test
  void boundDecreasesInEveryFigureAndExactIsMinimal() {
    for (OptimizationTrace trace :
        List.of(
            GaussianFigures.computeFigure2Top(),
            GaussianFigures.computeFigure2Bottom(),
            GaussianFigures.computeFigure3())) {
      assertThat(trace.getFinalRun().computeBound())
          .isLessThan(trace.getInitialRun().computeBound());
      assertThat(trace.getFinalRun().computeKl()).isLessThan(trace.getInitialRun().computeKl());
      assertThat(trace.alternatives())
          .allMatch(run -> run.computeBound() < trace.getFinalRun().computeBound());
    }
  }
}
