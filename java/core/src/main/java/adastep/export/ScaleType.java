package adastep.export;

import adastep.BadInputException;
import adastep.model.Level;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/** The parameterization of a list of levels, which determines how other samplers define sigma. */
enum ScaleType {
  BETAS,
  SIGMAS,
  FLOW;

  private static final double TOLERANCE = 1e-6;

  static ScaleType of(List<Level> levels) {
    return find(levels)
        .orElseThrow(() ->
            new BadInputException(
                "the schedule's levels do not match betas, plain sigmas or flow matching: use `adastep export --to python`"));
  }

  static Optional<ScaleType> find(List<Level> levels) {
    // A single level with alpha = 0 matches both BETAS and FLOW, but only FLOW has it at time 1.
    boolean betasAtZeroSnr =
        levels.size() == 1 && levels.getFirst().alpha() == 0 && levels.getFirst().time() != 1;
    if (levels.stream().allMatch(level -> level.alpha() == 1)) {
      return Optional.of(SIGMAS);
    } else if (!betasAtZeroSnr
        && levels.stream().allMatch(level -> isOne(level.alpha() + level.sigma()))) {
      return Optional.of(FLOW);
    } else if (levels.stream().allMatch(level -> isOne(level.computeStandardDeviation()))) {
      return Optional.of(BETAS);
    }
    return Optional.empty();
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }

  private static boolean isOne(double value) {
    return Math.abs(value - 1) <= TOLERANCE;
  }
}
