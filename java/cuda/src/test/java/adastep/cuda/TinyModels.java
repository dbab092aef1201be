package adastep.cuda;

import adastep.backend.Backend;
import adastep.checkpoint.Checkpoint;
import adastep.model.ScoreModel;
import adastep.pipeline.Denoiser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Minimal U-Nets with shortcuts and seeded weights, for repeated sampling under emulation. */
final class TinyModels {
  static final int ELEMENT_COUNT = 3 * 2 * 2;

  private TinyModels() {}

  /** If {@code classCount} is positive, image i has the label {@code i % classCount}. */
  static ScoreModel loadModel(Backend backend, int classCount, Path directory) {
    try {
      Files.writeString(
          directory.resolve("config.json"),
          """
          {"sample_size": 2, "block_out_channels": [8], "layers_per_block": 1, "norm_num_groups": 2,
           "down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"],
           "add_attention": false, "num_class_embeds": %s}\
          """
              .formatted(classCount == 0 ? "null" : classCount));
      Files.writeString(directory.resolve("scheduler_config.json"), "{}");
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    Denoiser model =
        Denoiser.load(Checkpoint.seeded(directory, 1), backend, backend.getDefaultPrecision());
    return classCount == 0
        ? model
        : model.withLabels(imageIndex -> (int) (imageIndex % classCount));
  }
}
