package adastep.checkpoint.format;

import adastep.checkpoint.Checkpoint;
import java.util.function.Supplier;

/** The internal state of a {@link Checkpoint}: its two configs, and access to its weights. */
public record CheckpointContents(
    Config networkConfig, Config schedulerConfig, Supplier<TensorStore> weightsOpener) {
  public static CheckpointContents of(Checkpoint checkpoint) {
    return checkpoint.unwrap(CheckpointContents.class);
  }

  /**
   * Opens the weights and validates their headers, after downloading them if they are not cached.
   */
  public TensorStore openWeights() {
    return weightsOpener.get();
  }
}
