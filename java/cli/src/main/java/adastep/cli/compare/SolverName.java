package adastep.cli.compare;

import adastep.solver.Solver;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/** A solver under its own name, or under that of ComfyUI, k-diffusion or stable-diffusion.cpp. */
public record SolverName(String text, Solver solver, double eta) {
  private static final Map<String, Solver> ALIASES =
      Map.of("euler", Solver.DDIM, "uni-pc", Solver.UNIPC, "lcm", Solver.CONSISTENCY);

  /** Returns the solver that {@code text} names, ignoring case, or empty if there is none. */
  public static Optional<SolverName> find(String text) {
    String name =
        text.strip()
            .toLowerCase(Locale.ROOT)
            .replace('_', '-')
            .replaceFirst("^dpm\\+\\+-?", "dpmpp-");
    if (name.equals("euler-a") || name.equals("euler-ancestral")) {
      return Optional.of(new SolverName("euler-a", Solver.DDIM, 1));
    }
    return Arrays.stream(Solver.values())
        .filter(solver -> solver.toString().equals(name) || solver == ALIASES.get(name))
        .map(solver -> new SolverName(name, solver, 0))
        .findFirst();
  }

  /** Returns the solver that {@code text} names, or throws with the valid names. */
  public static SolverName parse(String text) {
    return find(text).orElseGet(() -> new SolverName(text, Solver.parse(text), 0));
  }

  /** Returns whether {@code text} differs from the solver's own name. */
  boolean isAlias() {
    return !text.equals(solver.toString());
  }
}
