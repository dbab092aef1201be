package adastep.checkpoint.format;

import static adastep.checkpoint.format.StorageType.BF16;
import static adastep.checkpoint.format.StorageType.F16;
import static adastep.checkpoint.format.StorageType.F32;
import static adastep.checkpoint.format.StorageType.I64;

import adastep.checkpoint.format.Unpickler.Call;
import adastep.checkpoint.format.Unpickler.Dictionary;
import adastep.checkpoint.format.Unpickler.Global;
import adastep.checkpoint.format.Unpickler.PersistentReference;
import adastep.checkpoint.format.Unpickler.Sequence;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;

/**
 * Reads {@code torch.save} files: a pickle of tensor views, and the storages that they reference.
 */
final class StateDict {
  /** The legacy format starts with the pickle opcode PROTO. */
  static final String LEGACY_MAGIC = "";

  private static final String REBUILD_TENSOR = "torch._utils._rebuild_tensor_v2";
  private static final String REBUILD_PARAMETER = "torch._utils._rebuild_parameter";
  private static final Map<String, StorageType> WEIGHT_TYPES =
      Map.of(
          "torch.FloatStorage", F32,
          "torch.HalfStorage", F16,
          "torch.BFloat16Storage", BF16,
          "torch.LongStorage", I64);

  /** The element sizes of storages that are not weights, such as a random generator's state. */
  private static final Map<String, Integer> OTHER_STORAGE_BYTES =
      Map.of(
          "torch.DoubleStorage", 8,
          "torch.IntStorage", 4,
          "torch.ByteStorage", 1,
          "torch.BoolStorage", 1);

  /** The types of metadata in training checkpoints. Their values are skipped. */
  private static final List<String> METADATA_GLOBALS =
      List.of(
          "argparse.Namespace",
          "collections.Counter",
          "collections.defaultdict",
          "__builtin__.dict",
          "__builtin__.set",
          "_codecs.encode",
          "pathlib.PosixPath",
          "numpy.dtype",
          "numpy.ndarray",
          "numpy.core.multiarray.scalar",
          "numpy._core.multiarray.scalar",
          "numpy.core.multiarray._reconstruct",
          "numpy._core.multiarray._reconstruct",
          "torch.device",
          "torch.Size");

  private static final Set<String> EMA_COUNTER_NAMES = Set.of("n_averaged", "initted", "step");

  /** The depth of {@code {"ema": {"module": state_dict}}}. */
  private static final int MAX_DEPTH = 2;

  private record TensorView(
      String name,
      String storageKey,
      StorageType type,
      long storageOffset,
      Sequence shape,
      Sequence strides) {}

  private final MappedFile file;
  private final Unpickler unpickler;

  private StateDict(MappedFile file) {
    Set<String> globals = new HashSet<>(WEIGHT_TYPES.keySet());
    globals.addAll(List.of(REBUILD_TENSOR, REBUILD_PARAMETER));
    globals.addAll(OTHER_STORAGE_BYTES.keySet());
    globals.addAll(METADATA_GLOBALS);
    this.file = file;
    this.unpickler = new Unpickler(file, globals);
  }

  /** Reads the zip format, which has one entry per storage. */
  static List<StoredTensor> readZipFile(TorchZip zip) {
    zip.requireLittleEndian();
    StateDict reader = new StateDict(zip.getContent("data.pkl"));
    return reader.createTensors(reader.readViews(), key -> zip.getContent("data/" + key));
  }

  /** Reads the legacy format: five pickles, then each storage prefixed with its element count. */
  static List<StoredTensor> readLegacyFile(MappedFile file) {
    StateDict reader = new StateDict(file);
    reader.unpickler.readPickle(); // the magic number
    reader.unpickler.readPickle(); // the format's version
    reader.unpickler.readPickle(); // system information; the data is always little-endian
    List<TensorView> views = reader.readViews();
    Map<String, MappedFile> storages = reader.readLegacyStorages();
    return reader.createTensors(
        views, key -> reader.unpickler.requireType(MappedFile.class, storages.get(key)));
  }

  private List<StoredTensor> createTensors(
      List<TensorView> views, Function<String, MappedFile> storageLookup) {
    return views.stream()
        .map(view -> createTensor(view, storageLookup.apply(view.storageKey)))
        .toList();
  }

  private StoredTensor createTensor(TensorView view, MappedFile storage) {
    long offset = view.storageOffset * view.type.elementBytes;
    return new StoredTensor(
        view.name, storage, view.type, offset, toLongArray(view.shape), toLongArray(view.strides));
  }

  private List<TensorView> readViews() {
    Dictionary root = unpickler.requireType(Dictionary.class, unpickler.readPickle());
    return findStateDict(root).entries().entrySet().stream()
        .filter(entry -> !isEmaCounter(entry.getKey()))
        .map(entry -> parseView(entry.getKey(), entry.getValue()))
        .toList();
  }

  /** Returns whether {@code name} is a step counter that an EMA wrapper stores with the weights. */
  private static boolean isEmaCounter(String name) {
    return EMA_COUNTER_NAMES.contains(name.substring(name.lastIndexOf('.') + 1));
  }

  /** Returns the state dict that is nested in a training checkpoint, or else {@code root}. */
  private Dictionary findStateDict(Dictionary root) {
    Map<String, Dictionary> stateDicts = new HashMap<>();
    Set<Dictionary> visitedDictionaries = Collections.newSetFromMap(new IdentityHashMap<>());
    collectStateDicts("", root, 0, visitedDictionaries, stateDicts);
    return stateDicts.isEmpty()
        ? root
        : unpickler.requireType(
            Dictionary.class,
            stateDicts.get(ModuleSelector.selectName(file.name, stateDicts.keySet())));
  }

  private static void collectStateDicts(
      String keyPath,
      Dictionary dictionary,
      int depth,
      Set<Dictionary> visitedDictionaries,
      Map<String, Dictionary> stateDicts) {
    if (!visitedDictionaries.add(dictionary)) {
      return;
    }
    Map<String, Object> entries = dictionary.entries();
    if (entries.keySet().stream()
        .anyMatch(key -> key.endsWith(".weight") && entries.get(key) instanceof Call)) {
      stateDicts.put(keyPath, dictionary);
    } else if (depth < MAX_DEPTH) {
      entries.forEach((key, value) -> {
        if (value instanceof Dictionary nestedDictionary) {
          collectStateDicts(
              depth == 0 ? key : keyPath + "." + key,
              nestedDictionary,
              depth + 1,
              visitedDictionaries,
              stateDicts);
        }
      });
    }
  }

  private TensorView parseView(String name, Object value) {
    if (value instanceof Call call && call.functionName().equals(REBUILD_PARAMETER)) {
      value = getItem(call.arguments(), 0, Call.class);
    }
    if (!(value instanceof Call call && call.functionName().equals(REBUILD_TENSOR))) {
      throw file.createException(
          Config.quoteString(name) + " is not a tensor: save only the model's state dict");
    }
    Sequence storage = getItem(call.arguments(), 0, PersistentReference.class).id();
    String typeName = getItem(storage, 1, Global.class).name();
    if (!WEIGHT_TYPES.containsKey(typeName)) {
      throw file.createException(
          "%s is stored as %s, but weights must be float32, float16 or bfloat16"
              .formatted(Config.quoteString(name), Config.quoteString(typeName)));
    }
    return new TensorView(
        name,
        getItem(storage, 2, String.class),
        unpickler.requireType(StorageType.class, WEIGHT_TYPES.get(typeName)),
        getItem(call.arguments(), 1, Integer.class),
        getItem(call.arguments(), 2, Sequence.class),
        getItem(call.arguments(), 3, Sequence.class));
  }

  private Map<String, MappedFile> readLegacyStorages() {
    Map<String, Integer> elementBytesByKey = new HashMap<>();
    for (PersistentReference reference : unpickler.getReferences()) {
      String typeName = getItem(reference.id(), 1, Global.class).name();
      StorageType weightType = WEIGHT_TYPES.get(typeName);
      elementBytesByKey.put(
          getItem(reference.id(), 2, String.class),
          weightType == null
              ? unpickler.requireType(Integer.class, OTHER_STORAGE_BYTES.get(typeName))
              : weightType.elementBytes);
    }
    Map<String, MappedFile> storages = new HashMap<>();
    Sequence keys = unpickler.requireType(Sequence.class, unpickler.readPickle());
    long offset = unpickler.getPosition();
    for (Object item : keys.items()) {
      String key = unpickler.requireType(String.class, item);
      int bytesPerElement = unpickler.requireType(Integer.class, elementBytesByKey.remove(key));
      long elementCount = file.readRange(offset, Long.BYTES).getLong();
      file.checkRange(offset, elementCount);
      MappedFile storage = file.slice(offset + Long.BYTES, elementCount * bytesPerElement);
      storages.put(key, storage);
      offset += Long.BYTES + storage.size;
    }
    return storages;
  }

  private long[] toLongArray(Sequence sequence) {
    if (sequence.items().size() > StoredTensor.MAX_RANK) {
      throw file.createException(
          "tensor rank must be at most "
              + StoredTensor.MAX_RANK
              + "; got "
              + sequence.items().size());
    }
    return sequence.items().stream()
        .mapToLong(item -> unpickler.requireType(Integer.class, item))
        .toArray();
  }

  private <T> T getItem(Sequence sequence, int index, Class<T> type) {
    return unpickler.requireType(
        type, index < sequence.items().size() ? sequence.items().get(index) : null);
  }
}
