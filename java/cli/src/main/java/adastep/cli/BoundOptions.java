package adastep.cli;

import adastep.BadInputException;
import adastep.schedule.BoundTuner;
import adastep.schedule.Smoothness;
import adastep.tune.BoundSettings;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags of the paper's methods. */
final class BoundOptions {
  @Option(
      names = "--smoothness",
      paramLabel = "lipschitz|early-stopping",
      description = "The bound's smoothness assumption on the score. Default: lipschitz.")
  private String smoothnessName = BoundSettings.PAPER.smoothness().toString();

  @Option(names = "--ratio", paramLabel = "C", description = "The bound's ratio C. Default: 1.")
  private double ratio = BoundSettings.PAPER.ratio();

  @Option(
      names = "--theoretical-loss",
      description = "Use 1 / s^2 in the bound instead of a measured loss.")
  private boolean useTheoreticalLoss;

  @Option(
      names = "--sweeps",
      paramLabel = "N|converge",
      description = "GC's sweep count, or converge to sweep until no timestep changes. Default: 5.")
  private String maxSweepsText = String.valueOf(BoundSettings.PAPER.sweeps());

  @Option(names = "--no-limits", description = "Disable the paper's limits on each GC move.")
  private boolean noLimits;

  @Option(
      names = "--rate",
      paramLabel = "R",
      description = "GA's fixed learning rate, as in the paper. Default: an adaptive rate.")
  private double learningRate;

  @Option(
      names = "--iterations",
      paramLabel = "N",
      description = "GA's iterations at a fixed rate. Default: 100.")
  private @Nullable Integer iterationCount;

  BoundSettings toSettings() {
    if (iterationCount != null && learningRate == 0) {
      throw new BadInputException(
          "--iterations applies to GA at a fixed rate, and requires --rate");
    }
    return new BoundSettings(
        Smoothness.parse(smoothnessName),
        ratio,
        parseMaxSweeps(),
        !noLimits,
        learningRate,
        Objects.requireNonNullElse(iterationCount, BoundSettings.PAPER.iterations()),
        useTheoreticalLoss);
  }

  private int parseMaxSweeps() {
    if (maxSweepsText.equalsIgnoreCase("converge")) {
      return BoundTuner.TO_CONVERGENCE;
    }
    if (!maxSweepsText.matches("\\d{1,9}")) {
      throw new BadInputException(
          "--sweeps must be a non-negative integer or converge; got " + maxSweepsText);
    }
    return Integer.parseInt(maxSweepsText);
  }
}
