package adastep.checkpoint;

import adastep.BadInputException;
import adastep.Progress;
import adastep.checkpoint.format.CheckpointContents;
import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.FileTensors;
import adastep.checkpoint.format.MappedFile;
import adastep.checkpoint.format.SeededTensors;
import adastep.checkpoint.format.TensorStore;
import adastep.checkpoint.hub.CheckpointPaths;
import adastep.checkpoint.hub.Component;
import adastep.checkpoint.hub.HubCache;
import adastep.checkpoint.hub.HubRepository;
import adastep.checkpoint.hub.HubSettings;
import adastep.checkpoint.hub.PipelineContents;
import adastep.checkpoint.hub.PipelineContents.LoraFile;
import adastep.checkpoint.hub.PipelineIndex;
import adastep.checkpoint.hub.Repository;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * A diffusers checkpoint. The configs are read on opening and the weights on first use, so an
 * unsupported model is rejected before its weights are downloaded.
 */
public final class Checkpoint {
  /**
   * The name of the model in the library's jar. To open a directory of that name, use {@code
   * ./mnist}.
   */
  public static final String BUILT_IN_MODEL_NAME = "mnist";

  private static final int CHUNK_BYTES = 16 << 20;
  private static final String SEEDED_PREFIX = "seeded:";

  private final String name;
  private final boolean isLatent;
  private final Config networkConfig;
  private final Config schedulerConfig;
  private final PipelineContents pipeline;

  /** Opens the denoiser's weights, given the preferred variant. */
  private final Function<String, TensorStore> weightsOpener;

  private Checkpoint(
      CheckpointPaths paths, OptionalLong seed, Function<String, TensorStore> weightsOpener) {
    this.name = paths.denoiser().repository().toString();
    this.isLatent = paths.isLatent();
    this.networkConfig = paths.denoiser().config();
    this.schedulerConfig = paths.readSchedulerConfig();
    this.pipeline = new PipelineContents(paths.index(), seed, "", List.of());
    this.weightsOpener = weightsOpener;
  }

  private Checkpoint(Checkpoint source, Config networkConfig, PipelineContents pipeline) {
    this.name = source.name;
    this.isLatent = source.isLatent;
    this.networkConfig = networkConfig;
    this.schedulerConfig = source.schedulerConfig;
    this.pipeline = pipeline;
    this.weightsOpener = source.weightsOpener;
  }

  /**
   * {@return the checkpoint that {@code model} identifies}
   *
   * @param model {@link #BUILT_IN_MODEL_NAME}, a directory, a weights file in the directory of its
   *     config, or a Hub name such as {@code google/ddpm-cifar10-32} with an optional
   *     {@code @revision}. {@code seeded:DIRECTORY} is {@link #seeded} with seed 0
   * @param progress receives download progress, in bytes
   * @throws BadInputException if the model is not found or a config is invalid
   */
  public static Checkpoint open(String model, Progress progress) {
    return open(model, progress, System.getenv());
  }

  static Checkpoint open(String model, Progress progress, Map<String, String> environment) {
    if (model.equals(BUILT_IN_MODEL_NAME)) {
      return of(new Repository.BuiltIn(model));
    }
    if (model.startsWith(SEEDED_PREFIX)) {
      return seeded(CheckpointPaths.parseModelPath(model.substring(SEEDED_PREFIX.length())), 0);
    }
    Path path = CheckpointPaths.parseModelPath(model);
    if (Files.isDirectory(path)) {
      HubCache cache = new HubCache(path);
      String commit = cache.findCommit("main");
      return of(
          new Repository.LocalDirectory(commit == null ? path : cache.getSnapshotPath(commit)));
    }
    if (Files.isRegularFile(path)) {
      return ofWeightsFile(path);
    }
    // A mistyped local path must not cause a network request. Only Hub names have a revision.
    if (path.getNameCount() > 1 && Files.isDirectory(path.getName(0)) && !model.contains("@")) {
      throw new BadInputException(model + ": no such directory");
    }
    if (HubRepository.isModelName(model)) {
      return of(new HubRepository(model, new HubSettings(environment), progress));
    }
    throw new BadInputException(
        model
            + ": no such directory; model must be a local path, a Hub name (owner/name) or the built-in mnist");
  }

  /**
   * {@return a checkpoint with pseudorandom weights, for benchmarks and tests}
   *
   * @param directory contains the configs, and a text-to-image pipeline's tokenizer
   * @param seed determines the weights
   */
  public static Checkpoint seeded(Path directory, long seed) {
    return new Checkpoint(
        CheckpointPaths.of(new Repository.LocalDirectory(directory)),
        OptionalLong.of(seed),
        _ -> new SeededTensors(seed));
  }

  /**
   * {@return a copy of this checkpoint that generates images of another size}
   *
   * @param width image width in pixels, a multiple of {@link #getDownsamplingFactor}
   * @param height image height in pixels, a multiple of {@link #getDownsamplingFactor}
   */
  public Checkpoint withSize(int width, int height) {
    int factor = getDownsamplingFactor();
    if (width % factor != 0 || height % factor != 0) {
      throw new BadInputException(
          "the width and height must be multiples of %d, the autoencoder's downsampling factor; got %dx%d"
              .formatted(factor, width, height));
    }
    return new Checkpoint(
        this, networkConfig.withSampleSize(height / factor, width / factor), pipeline);
  }

  /**
   * {@return a copy of this checkpoint with one more LoRA, which is merged at load}
   *
   * @param file a LoRA file in diffusers' format
   * @param scale the factor of the weight updates; 1 applies them as trained
   */
  public Checkpoint withLora(Path file, double scale) {
    if (!Double.isFinite(scale)) {
      throw new BadInputException("the LoRA scale must be finite; got " + scale);
    }
    if (!Files.isRegularFile(file)) {
      throw new BadInputException(file + ": no such LoRA file");
    }
    List<LoraFile> loraFiles =
        Stream.concat(pipeline.loraFiles().stream(), Stream.of(new LoraFile(file, scale))).toList();
    return new Checkpoint(
        this,
        networkConfig,
        new PipelineContents(pipeline.index(), pipeline.seed(), pipeline.variant(), loraFiles));
  }

  /**
   * {@return a copy of this checkpoint that prefers a variant of each weights file} By default, a
   * variant is used only for a component that has no full-precision file.
   *
   * @param variant a name such as {@code fp16}, which halves a download
   */
  public Checkpoint withVariant(String variant) {
    if (!variant.matches("\\w{1,32}")) {
      throw new BadInputException("variant must be a name such as fp16; got '" + variant + "'");
    }
    return new Checkpoint(
        this,
        networkConfig,
        new PipelineContents(pipeline.index(), pipeline.seed(), variant, pipeline.loraFiles()));
  }

  /** {@return the ratio of an image's side to that of its latents, or 1 without an autoencoder} */
  public int getDownsamplingFactor() {
    PipelineIndex index = pipeline.index();
    return index == null ? 1 : index.getDownsamplingFactor();
  }

  /** {@return whether this is a latent pipeline, whose autoencoder decodes the samples} */
  public boolean hasAutoencoder() {
    return pipeline.index() != null;
  }

  /** {@return whether the pipeline lists a text encoder, so that its model takes prompts} */
  public boolean hasTextEncoder() {
    PipelineIndex index = pipeline.index();
    return index != null && !index.textEncoders().isEmpty();
  }

  /** {@return whether the pipeline lists a safety checker, which Adastep does not run} */
  public boolean hasSafetyChecker() {
    PipelineIndex index = pipeline.index();
    return index != null && index.hasSafetyChecker();
  }

  /** {@return whether the network's samples are latents, which require a decoder} */
  public boolean isLatent() {
    return isLatent;
  }

  /** {@return the name of this checkpoint in messages} */
  public String getName() {
    return name;
  }

  /**
   * {@return the configs and weights, for internal use}
   *
   * @param <T> an internal type
   * @param type its class
   */
  public <T> T unwrap(Class<T> type) {
    return type.cast(
        type.isInstance(pipeline)
            ? pipeline
            : new CheckpointContents(
                networkConfig, schedulerConfig, () -> weightsOpener.apply(pipeline.variant())));
  }

  /**
   * Streams the checkpoint's files in chunks of at most 16 MiB. Without {@linkplain #hasAutoencoder
   * an autoencoder} or a LoRA, appending each chunk to the named file in an empty directory
   * produces an equivalent checkpoint. Otherwise, the chunks serve only for a checksum.
   *
   * @param chunkConsumer receives a file name and the next chunk of that file, in a new array
   * @throws BadInputException if the weights are {@linkplain #seeded seeded}
   */
  public void copyFiles(BiConsumer<String, byte[]> chunkConsumer) {
    try (TensorStore store = weightsOpener.apply(pipeline.variant())) {
      if (!(store instanceof FileTensors fileTensors)) {
        throw new BadInputException(name + ": seeded weights have no file to copy");
      }
      copyFile("config.json", networkConfig.toMappedFile(), chunkConsumer);
      copyFile("scheduler_config.json", schedulerConfig.toMappedFile(), chunkConsumer);
      fileTensors.getFiles().forEach((fileName, file) -> copyFile(fileName, file, chunkConsumer));
    }
    pipeline.visitFiles((fileName, file) -> copyFile(fileName, file, chunkConsumer));
  }

  private static void copyFile(
      String fileName, MappedFile file, BiConsumer<String, byte[]> chunkConsumer) {
    file.forEachChunk(CHUNK_BYTES, chunk -> chunkConsumer.accept(fileName, chunk));
  }

  private static Checkpoint of(Repository repository) {
    CheckpointPaths paths = CheckpointPaths.of(repository);
    return new Checkpoint(paths, OptionalLong.empty(), paths::openWeights);
  }

  private static Checkpoint ofWeightsFile(Path file) {
    if (!file.toString().matches("(?s).*\\.(safetensors|bin|ckpt|pth?|index(\\.\\w+)?\\.json)")) {
      throw new BadInputException(
          file
              + ": model must be a directory, or a .safetensors, .bin, .ckpt, .pt or .pth file in the directory of its config.json");
    }
    Repository repository =
        new Repository.LocalDirectory(Objects.requireNonNullElse(file.getParent(), Path.of(".")));
    MappedFile configFile = repository.findFile("config.json");
    if (configFile == null) {
      throw new BadInputException(
          file + ": no config.json in the same directory; it is required to define the network");
    }
    CheckpointPaths paths =
        new CheckpointPaths(new Component(repository, "", Config.readFile(configFile)), null);
    return new Checkpoint(
        paths, OptionalLong.empty(), _ -> paths.openNetworkWeights(MappedFile.open(file)));
  }
}
