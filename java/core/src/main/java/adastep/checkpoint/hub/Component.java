package adastep.checkpoint.hub;

import adastep.BadInputException;
import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.FileTensors;
import adastep.checkpoint.format.MappedFile;
import java.util.List;
import java.util.stream.Stream;

/**
 * A network's directory in a checkpoint.
 *
 * @param directory the path in {@code repository}: empty, or ending in a slash
 */
public record Component(Repository repository, String directory, Config config) {
  /** Full precision comes first, so that a fingerprint is independent of the device. */
  private static final List<String> VARIANTS = List.of("", ".fp16", ".bf16", ".ema", ".non_ema");

  /** Reads the config of the pipeline component {@code name}. */
  static Component read(Repository repository, String name) {
    MappedFile configFile = repository.findFile(name + "/config.json");
    if (configFile == null) {
      throw new BadInputException(
          "%s/model_index.json lists %s, but %2$s/config.json is missing"
              .formatted(repository, name));
    }
    return new Component(repository, name + "/", Config.readFile(configFile));
  }

  /** Returns the directory's name, which is a pipeline's key for this component. */
  public String getName() {
    return directory.replace("/", "");
  }

  /**
   * Opens the preferred weights file: full precision before 16 bits, and safetensors before pickle.
   *
   * @param preferredVariant a variant to try first, such as {@code fp16}, or an empty string
   */
  public FileTensors openWeights(String preferredVariant) {
    List<String> fileNames =
        getName().startsWith("text_encoder")
            ? List.of("model.safetensors", "pytorch_model.bin")
            : List.of(
                CheckpointPaths.WEIGHTS_BASE_NAME + ".safetensors",
                CheckpointPaths.WEIGHTS_BASE_NAME + ".bin");
    Stream<String> firstVariant =
        preferredVariant.isEmpty() ? Stream.empty() : Stream.of("." + preferredVariant);
    for (String variant : Stream.concat(firstVariant, VARIANTS.stream()).distinct().toList()) {
      for (String fileName : fileNames) {
        for (String variantName : listVariantNames(fileName, variant)) {
          MappedFile file = repository.findFile(directory + variantName);
          if (file != null) {
            return FileTensors.open(file, repository, directory);
          }
        }
      }
    }
    throw new BadInputException(
        "%s: no weights: expected %s%s or %s"
            .formatted(
                repository,
                directory,
                fileNames.getFirst(),
                fileNames.getLast().replace(CheckpointPaths.WEIGHTS_BASE_NAME, "")));
  }

  /** Lists the names of a single file, a shard index, and a variant's index in older diffusers. */
  private static List<String> listVariantNames(String fileName, String variant) {
    String indexName = fileName + ".index" + variant + ".json";
    return variant.isEmpty()
        ? List.of(fileName, indexName)
        : List.of(
            fileName.replace(".", variant + "."), indexName, fileName + variant + ".index.json");
  }
}
