package adastep.checkpoint.hub;

import adastep.BadInputException;
import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.FileTensors;
import adastep.checkpoint.format.MappedFile;
import adastep.checkpoint.format.TensorStore;
import adastep.io.FileErrors;
import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Locates files in the directory layouts that diffusers writes.
 *
 * @param index null unless {@code repository} is a latent pipeline
 */
public record CheckpointPaths(Component denoiser, @Nullable PipelineIndex index) {
  public static final String WEIGHTS_BASE_NAME = "diffusion_pytorch_model";

  private static final String FIRST_TENSOR_NAME = "conv_in.weight";

  /** Parses the user's {@code model} argument as a path. */
  public static Path parseModelPath(String model) {
    if (model.isBlank()) {
      throw new BadInputException("the model name must not be empty");
    }
    return FileErrors.parsePath(model);
  }

  /** Finds the network in a pipeline, a training checkpoint or a flat directory. */
  public static CheckpointPaths of(Repository repository) {
    MappedFile indexFile = repository.findFile("model_index.json");
    Config modelIndex = indexFile == null ? null : Config.readFile(indexFile);
    if (modelIndex != null && PipelineIndex.isLatent(modelIndex)) {
      PipelineIndex index = PipelineIndex.read(repository, modelIndex);
      String denoiserName = index.kind() == PipelineIndex.Kind.DIT ? "transformer" : "unet";
      Config config =
          index.correctDenoiserConfig(Component.read(repository, denoiserName).config());
      return new CheckpointPaths(new Component(repository, denoiserName + "/", config), index);
    }
    // A training checkpoint has both directories. Training publishes the EMA weights.
    for (String directory :
        indexFile == null ? List.of("unet_ema/", "unet/", "") : List.of("unet/", "")) {
      MappedFile configFile = repository.findFile(directory + "config.json");
      if (configFile != null) {
        return new CheckpointPaths(
            new Component(repository, directory, Config.readFile(configFile)), null);
      }
    }
    throw new BadInputException(
        repository + ": not a diffusers checkpoint: no config.json or unet/config.json");
  }

  public Config readSchedulerConfig() {
    Repository currentRepository = denoiser.repository();
    while (currentRepository != null) {
      for (String path : List.of("scheduler/scheduler_config.json", "scheduler_config.json")) {
        MappedFile configFile = currentRepository.findFile(path);
        if (configFile != null) {
          Config config = Config.readFile(configFile);
          return index == null ? config : index.correctSchedulerConfig(config);
        }
      }
      currentRepository = findParentPipeline(currentRepository);
    }
    throw new BadInputException(
        denoiser.repository()
            + ": no scheduler config, so the noise levels are unknown: add the training run's"
            + " scheduler_config.json, which scheduler.save_pretrained(directory) writes");
  }

  /** Opens the denoiser's weights, as {@link Component#openWeights} does. */
  public TensorStore openWeights(String preferredVariant) {
    return denoiser.openWeights(preferredVariant).selectModule(FIRST_TENSOR_NAME);
  }

  /** Opens a weights file or an index in the denoiser's directory. */
  public TensorStore openNetworkWeights(MappedFile file) {
    return FileTensors.open(file, denoiser.repository(), denoiser.directory())
        .selectModule(FIRST_TENSOR_NAME);
  }

  /** Returns whether the denoiser's directory is in a pipeline that has a decoder. */
  public boolean isLatent() {
    if (index != null) {
      return true;
    }
    for (Repository parent = findParentPipeline(denoiser.repository());
        parent != null;
        parent = findParentPipeline(parent)) {
      MappedFile indexFile = parent.findFile("model_index.json");
      if (indexFile != null) {
        return PipelineIndex.isLatent(Config.readFile(indexFile));
      }
    }
    return false;
  }

  /**
   * Returns the parent of a pipeline subdirectory such as {@code unet}, or null for any other
   * repository.
   */
  private static @Nullable Repository findParentPipeline(Repository currentRepository) {
    if (currentRepository instanceof Repository.LocalDirectory localDirectory) {
      Path path = localDirectory.root().toAbsolutePath().normalize();
      Path parent = path.getParent();
      if (parent != null
          && String.valueOf(path.getFileName())
              .matches("unet(_ema)?|transformer|checkpoint-\\d+")) {
        return new Repository.LocalDirectory(parent);
      }
    }
    return null;
  }
}
