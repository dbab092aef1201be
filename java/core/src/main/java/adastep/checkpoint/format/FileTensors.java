package adastep.checkpoint.format;

import adastep.BadInputException;
import adastep.checkpoint.hub.CheckpointPaths;
import adastep.checkpoint.hub.Repository;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SequencedMap;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** The tensors of one weights file, or of the shards that an index lists. */
public final class FileTensors extends TensorStore {
  /** A typical U-Net has 300 to 700 tensors. */
  private static final int MAX_TENSORS = 10_000;

  private static final int MAX_SHARDS = 100;

  /** Maps the attention weight names of early diffusers releases to the current names. */
  private static final Map<String, String> LEGACY_NAMES =
      Map.of(
          ".query.", ".to_q.", ".key.", ".to_k.", ".value.", ".to_v.", ".proj_attn.", ".to_out.0.");

  /**
   * The prefixes that {@code DistributedDataParallel} and {@code torch.compile} add to tensor
   * names.
   */
  private static final Pattern WRAPPER_PREFIX = Pattern.compile("(?<![^.])(module|_orig_mod)\\.");

  private final String name;
  private final List<Runnable> closeActions = new ArrayList<>();
  private final SequencedMap<String, StoredTensor> unusedTensors = new TreeMap<>();
  private final Map<String, StoredTensor> takenTensors = new HashMap<>();
  private final Map<String, MappedFile> files = new TreeMap<>();

  private FileTensors(String name) {
    this.name = name;
  }

  /**
   * Opens a weights file, or an index whose shards are in {@code directory} of {@code repository}.
   */
  public static FileTensors open(MappedFile file, Repository repository, String directory) {
    FileTensors store = new FileTensors(file.name);
    try {
      if (file.name.endsWith(".json")) {
        store.addShards(Config.readFile(file), repository, directory);
      } else {
        store.addFile(
            CheckpointPaths.WEIGHTS_BASE_NAME
                + (file.name.endsWith(".safetensors") ? ".safetensors" : ".bin"),
            file);
      }
      return store;
    } catch (RuntimeException e) {
      store.close();
      throw e;
    }
  }

  @Override
  public synchronized boolean hasTensor(String tensorName) {
    return unusedTensors.containsKey(tensorName) || takenTensors.containsKey(tensorName);
  }

  @Override
  public synchronized FileTensors ignoreTensors(Predicate<String> nameFilter) {
    unusedTensors.keySet().removeIf(nameFilter);
    return this;
  }

  /**
   * Keeps only the submodule that has the tensor {@code anchorName}, and removes its prefix. A
   * training framework stores the network as an attribute, such as {@code model.} or {@code
   * ema.ema_model.}.
   */
  public FileTensors selectModule(String anchorName) {
    List<String> prefixes =
        unusedTensors.keySet().stream()
            .filter(key -> key.endsWith("." + anchorName))
            .map(key -> key.substring(0, key.length() - anchorName.length()))
            .toList();
    if (unusedTensors.containsKey(anchorName) || prefixes.isEmpty()) {
      return this;
    }
    try {
      String prefix = ModuleSelector.selectName(name, prefixes);
      Map<String, StoredTensor> allTensors = Map.copyOf(unusedTensors);
      unusedTensors.clear();
      allTensors.forEach((key, tensor) -> {
        if (key.startsWith(prefix)) {
          unusedTensors.put(key.substring(prefix.length()), tensor);
        }
      });
      return this;
    } catch (BadInputException e) {
      close();
      throw e;
    }
  }

  /** Returns the source files, keyed by their names in a flat checkpoint directory. */
  public Map<String, MappedFile> getFiles() {
    return files;
  }

  /** Returns the tensors that have not been taken or ignored, in name order. */
  List<StoredTensor> listUnusedTensors() {
    return List.copyOf(unusedTensors.values());
  }

  @Override
  StoredWeights findTensor(String tensorName, int[] shape) {
    StoredTensor tensor = takenTensors.computeIfAbsent(tensorName, unusedTensors::remove);
    if (tensor == null) {
      throw new BadInputException(
          name
              + ": tensor "
              + Config.quoteString(tensorName)
              + " is missing, but the config requires it");
    }
    String actualShape = Arrays.toString(tensor.shape);
    if (!actualShape.equals(Arrays.toString(shape))) {
      throw tensor.createException(
          "has shape " + actualShape + ", but the config requires " + Arrays.toString(shape));
    }
    return tensor;
  }

  @Override
  public synchronized void requireAllTensorsUsed() {
    if (!unusedTensors.isEmpty()) {
      String suffix =
          unusedTensors.size() == 1 ? "" : " or " + (unusedTensors.size() - 1) + " others";
      throw unusedTensors
          .firstEntry()
          .getValue()
          .createException("is unused: the config does not reference it" + suffix);
    }
  }

  @Override
  public void close() {
    closeActions.forEach(Runnable::run);
  }

  private void addShards(Config indexConfig, Repository repository, String directory) {
    Config weightMap = indexConfig.getObject("weight_map");
    Set<String> shardNames = new TreeSet<>();
    for (String tensorName : weightMap.getKeys()) {
      if (!weightMap.getString(tensorName).matches("\\w[\\w.-]{0,200}")) {
        throw weightMap.createException(
            tensorName, "a shard must be a file in the directory of the index");
      }
      shardNames.add(weightMap.getString(tensorName));
    }
    if (shardNames.size() > MAX_SHARDS) {
      throw indexConfig.createException(
          "lists " + shardNames.size() + " shards, which exceeds the limit of " + MAX_SHARDS);
    }
    for (String shardName : shardNames) {
      MappedFile file = repository.findFile(directory + shardName);
      if (file == null) {
        throw indexConfig.createException("shard " + shardName + " is missing");
      }
      addFile(shardName, file);
    }
    files.put(
        CheckpointPaths.WEIGHTS_BASE_NAME + ".safetensors.index.json", indexConfig.toMappedFile());
  }

  private void addFile(String flatName, MappedFile file) {
    files.put(flatName, file);
    for (StoredTensor tensor : readTensors(file)) {
      if (unusedTensors.put(normalizeName(tensor.name), tensor) != null) {
        throw tensor.createException(
            "occurs twice, in two shards or under its legacy and current names");
      }
      if (unusedTensors.size() > MAX_TENSORS) {
        throw file.createException("exceeds the limit of " + MAX_TENSORS + " tensors");
      }
    }
  }

  private static String normalizeName(String storedName) {
    String name = WRAPPER_PREFIX.matcher(storedName).replaceAll("");
    if (name.contains(".attentions.")) {
      for (Map.Entry<String, String> replacement : LEGACY_NAMES.entrySet()) {
        name = name.replace(replacement.getKey(), replacement.getValue());
      }
    }
    return name;
  }

  private List<StoredTensor> readTensors(MappedFile file) {
    closeActions.add(file::close);
    file.requireContent();
    if (file.name.endsWith(".safetensors")) {
      return Safetensors.readTensors(file);
    }
    if (file.startsWith(TorchZip.MAGIC)) {
      TorchZip zip = new TorchZip(file);
      closeActions.add(zip::close);
      return StateDict.readZipFile(zip);
    }
    if (file.startsWith(StateDict.LEGACY_MAGIC)) {
      return StateDict.readLegacyFile(file);
    }
    throw file.createException(
        "not a torch.save file: expected the zip format or the legacy pickle format");
  }
}
