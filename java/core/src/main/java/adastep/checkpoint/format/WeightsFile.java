package adastep.checkpoint.format;

import adastep.BadInputException;
import adastep.Progress;
import adastep.checkpoint.hub.CheckpointPaths;
import adastep.checkpoint.hub.HubRepository;
import adastep.checkpoint.hub.HubSettings;
import adastep.checkpoint.hub.Repository;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Predicate;

/** Weights with no config, for a network whose architecture is fixed. */
public final class WeightsFile {
  private static final List<String> DEFAULT_FILE_NAMES =
      List.of("model.safetensors", "pytorch_model.bin");

  private WeightsFile() {}

  /**
   * Opens a safetensors or {@code torch.save} file.
   *
   * @param name the file, or a directory or Hub model that contains it
   * @param ignoredNameFilter matches the names of tensors that may remain unused
   * @param progress receives download progress, in bytes
   */
  public static TensorStore open(
      String name, Predicate<String> ignoredNameFilter, Progress progress) {
    return openTensors(name, DEFAULT_FILE_NAMES, progress).ignoreTensors(ignoredNameFilter);
  }

  /** Opens the file {@code name}, or the first of {@code fileNames} in a directory or Hub model. */
  static FileTensors openTensors(String name, List<String> fileNames, Progress progress) {
    Path path = CheckpointPaths.parseModelPath(name);
    if (Files.isRegularFile(path)) {
      return FileTensors.open(
          MappedFile.open(path), new Repository.LocalDirectory(path.resolveSibling("")), "");
    }
    Repository repository = openRepository(name, path, progress);
    for (String fileName : fileNames) {
      MappedFile file = repository.findFile(fileName);
      if (file != null) {
        return FileTensors.open(file, repository, "");
      }
    }
    throw new BadInputException(
        repository + ": no weights: expected " + String.join(" or ", fileNames));
  }

  private static Repository openRepository(String name, Path path, Progress progress) {
    if (Files.isDirectory(path)) {
      return new Repository.LocalDirectory(path);
    }
    // A mistyped local path must not cause a network request.
    if (!HubRepository.isModelName(name)
        || Files.isDirectory(path.getName(0))
        || name.matches(".*\\.(pth?|bin|safetensors)")) {
      throw new BadInputException(
          name
              + ": no such file or directory; weights must be a local path or a Hub name (owner/name)");
    }
    return new HubRepository(name, new HubSettings(System.getenv()), progress);
  }
}
