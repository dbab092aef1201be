package adastep.checkpoint.hub;

import adastep.checkpoint.Checkpoint;
import adastep.checkpoint.format.FileTensors;
import adastep.checkpoint.format.MappedFile;
import adastep.checkpoint.format.SeededTensors;
import adastep.checkpoint.format.TensorStore;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.BiConsumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The internal state of a {@link Checkpoint} beyond its denoiser and scheduler.
 *
 * @param index null unless the checkpoint is a latent pipeline
 * @param seed if present, the weights of all components are generated from it
 * @param variant the preferred variant of each weights file, or an empty string
 */
public record PipelineContents(
    @Nullable PipelineIndex index, OptionalLong seed, String variant, List<LoraFile> loraFiles) {

  /** A LoRA, whose weight updates are multiplied by {@code scale}. */
  public record LoraFile(Path path, double scale) {}

  public static PipelineContents of(Checkpoint checkpoint) {
    return checkpoint.unwrap(PipelineContents.class);
  }

  /** Opens the weights of {@code component} without LoRA, after downloading them if necessary. */
  public TensorStore openWeights(Component component) {
    return seed.isPresent() ? new SeededTensors(seed.getAsLong()) : component.openWeights(variant);
  }

  /** Passes the name and content of each weights file of the other components and the LoRAs. */
  public void visitFiles(BiConsumer<String, MappedFile> visitor) {
    if (index != null) {
      for (Component component :
          Stream.concat(Stream.of(index.autoencoder()), index.textEncoders().stream()).toList()) {
        try (FileTensors store = component.openWeights(variant)) {
          store
              .getFiles()
              .forEach((name, file) -> visitor.accept(component.directory() + name, file));
        }
      }
    }
    for (int i = 0; i < loraFiles.size(); i++) {
      try (MappedFile file = MappedFile.open(loraFiles.get(i).path())) {
        visitor.accept("lora-" + i, file);
      }
    }
  }
}
