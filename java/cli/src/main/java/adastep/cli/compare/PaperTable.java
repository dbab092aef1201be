package adastep.cli.compare;

import adastep.cli.compare.Comparison.Row;
import adastep.solver.Solver;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** The FID values in Table 1 of Chen et al. (2024), for {@code google/ddpm-cifar10-32}. */
public final class PaperTable {
  /** The table's columns. */
  public static final List<Integer> STEP_COUNTS = List.of(5, 10, 20, 50, 100);

  private static final Map<String, List<Double>> FIDS_BY_NAME =
      Map.ofEntries(
          Map.entry("leading", List.of(110.49, 47.06, 22.52, 11.91, 9.06)),
          Map.entry("gc:lipschitz:1", List.of(97.63, 44.10, 21.68, 11.76, 9.06)),
          Map.entry("gc:lipschitz:2", List.of(91.13, 42.85, 21.44, 11.81, 9.02)),
          Map.entry("gc:lipschitz:3", List.of(91.54, 42.39, 21.30, 11.70, 9.16)),
          Map.entry("gc:lipschitz:4", List.of(93.88, 42.24, 21.47, 11.91, 9.16)),
          Map.entry("gc:lipschitz:5", List.of(94.54, 42.73, 21.56, 11.95, 9.14)),
          Map.entry("gc:early-stopping:1", List.of(98.37, 43.98, 21.62, 11.69, 9.06)),
          Map.entry("gc:early-stopping:2", List.of(90.90, 42.54, 21.55, 11.73, 8.90)),
          Map.entry("gc:early-stopping:3", List.of(87.59, 41.43, 21.23, 11.85, 9.08)),
          Map.entry("gc:early-stopping:4", List.of(87.06, 42.13, 21.52, 12.07, 9.14)),
          Map.entry("gc:early-stopping:5", List.of(86.93, 42.76, 21.58, 11.94, 9.23)));

  private PaperTable() {}

  /**
   * Returns the paper's FID for the schedule, solver and step count of {@code row}, if it has one.
   */
  public static Optional<Double> findFid(Row row) {
    int columnIndex = STEP_COUNTS.indexOf(row.schedule().steps());
    if (columnIndex < 0 || row.schedule().solver() != Solver.DDIM || row.schedule().eta() > 0) {
      return Optional.empty();
    }
    return Optional.ofNullable(FIDS_BY_NAME.get(normalizeName(row.name())))
        .map(fids -> fids.get(columnIndex));
  }

  /** Spells out the smoothness and the sweep count that a {@code gc} row may omit. */
  private static String normalizeName(String name) {
    return name.matches("gc(:[a-z0-9-]+)*")
            && ScheduleSpec.parse(name, List.of()).getFirst() instanceof ScheduleSpec.Tuned tuned
        ? "gc:" + tuned.bound().smoothness() + ":" + tuned.bound().sweeps()
        : name;
  }
}
