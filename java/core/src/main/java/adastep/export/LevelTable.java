package adastep.export;

import adastep.model.Level;
import adastep.model.NoiseScale;
import adastep.solver.InitialState;
import adastep.solver.Schedule;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Exports a schedule as CSV, with one row per model call. No cell contains user-supplied text. */
final class LevelTable {
  private LevelTable() {}

  static ExportResult of(Schedule schedule) {
    int weightCount = schedule.weights().stream().mapToInt(List::size).max().orElse(0);
    List<String> header = new ArrayList<>(List.of("timestep", "alpha", "sigma"));
    boolean hasGuidance = !schedule.guidance().isEmpty();
    for (int j = 0; j < weightCount; j++) {
      header.add(j == 0 ? "on_state" : "on_prediction_" + (j - 1));
    }
    int weightsEndIndex = header.size();
    if (hasGuidance) {
      header.add("guidance");
    }
    StringBuilder text = new StringBuilder(String.join(",", header)).append('\n');
    for (int i = 0; i < schedule.steps(); i++) {
      Level level = schedule.levels().get(i);
      List<Double> row = new ArrayList<>(List.of(level.time(), level.alpha(), level.sigma()));
      row.addAll(weightCount == 0 ? List.of() : schedule.weights().get(i));
      row.addAll(Collections.nCopies(weightsEndIndex - row.size(), 0.0));
      if (hasGuidance) {
        row.add(schedule.guidance().get(i));
      }
      text.append(String.join(",", row.stream().map(NoiseScale::formatNumber).toList()))
          .append('\n');
    }
    String etaText =
        schedule.eta() > 0 ? ", with eta " + NoiseScale.formatNumber(schedule.eta()) : "";
    String clipText =
        schedule.isClippingEnabled()
            ? "clipped at " + NoiseScale.formatNumber(schedule.clip())
            : "not clipped";
    List<String> remarks = new ArrayList<>();
    remarks.add("The solver is %s%s, %s.".formatted(schedule.solver(), etaText, clipText));
    if (schedule.initialState() == InitialState.NOISED_SAMPLE) {
      remarks.add("It starts from an image that is noised to the first level.");
    } else if (schedule.initialState() == InitialState.SIGMA_NOISE) {
      remarks.add("It starts from unit noise times the first sigma.");
    }
    if (!schedule.finalLevel().equals(Level.CLEAN)) {
      remarks.add(
          "The last step ends at alpha %s and sigma %s."
              .formatted(schedule.finalLevel().alpha(), schedule.finalLevel().sigma()));
    }
    return new ExportResult(text.toString(), remarks);
  }
}
