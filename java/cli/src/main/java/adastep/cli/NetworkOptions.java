package adastep.cli;

import adastep.backend.Precision;
import adastep.model.ScoreModel;
import adastep.solver.Schedule;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The inference flags that local and Spark commands share. */
public class NetworkOptions {
  enum Switch {
    ON,
    OFF
  }

  @Option(
      names = "--precision",
      paramLabel = "P",
      description = "float32, float16 or bf16. Default: float32 on a CPU, float16 on a GPU.")
  private @Nullable Precision precision;

  @Option(
      names = "--clip",
      paramLabel = "on|off",
      description = "Clip predicted images. Default: the setting of the schedule or the model.")
  private @Nullable Switch clip;

  @Option(
      names = "--label",
      paramLabel = "K|cycle",
      description =
          "The class of a conditional model. cycle (the default) assigns image i the class i modulo the class count.")
  private String label = "";

  /** Returns {@code --precision}, or null for the device's default. */
  public @Nullable Precision getPrecision() {
    return precision;
  }

  /** Returns {@code --label}, or an empty string if unset. */
  public String getLabel() {
    return label;
  }

  /** Returns {@code --clip}, or null if unset. */
  @Nullable Boolean getClip() {
    return clip == null ? null : clip == Switch.ON;
  }

  /** Returns {@code schedule} with {@code --clip} applied. */
  public Schedule applyClip(Schedule schedule, ScoreModel model) {
    return clip == null ? schedule : schedule.withClip(model, clip == Switch.ON);
  }
}
