package adastep.checkpoint.format;

import adastep.BadInputException;
import adastep.Progress;
import adastep.checkpoint.format.LoraKey.Role;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;

/** A file of low-rank updates to the layers of a pipeline's components. */
public final class Lora implements AutoCloseable {
  private static final List<String> DEFAULT_FILE_NAMES =
      List.of("pytorch_lora_weights.safetensors", "pytorch_lora_weights.bin");

  private final FileTensors file;

  /** The layers of each component, by {@link LoraKey#layerId}. */
  private final SortedMap<String, SortedMap<String, LoraLayer>> components = new TreeMap<>();

  private Lora(FileTensors file, double scale) {
    this.file = file;
    MappedFile source = file.getFiles().values().iterator().next();
    Map<LoraKey, StoredTensor> tensors = new HashMap<>();
    for (StoredTensor tensor : file.listUnusedTensors()) {
      LoraKey key = LoraKey.parseName(tensor.name);
      if (key == null) {
        throw tensor.createException(
            "is not a LoRA factor or alpha; DoRA, LoHa, LoKr and bias updates are not implemented");
      }
      if (tensors.put(key, tensor) != null) {
        throw tensor.createException("occurs twice, under different naming conventions");
      }
    }
    if (tensors.isEmpty()) {
      throw source.createException("the LoRA has no tensors");
    }
    LoraMetadata metadata = new LoraMetadata(source);
    tensors.forEach((key, tensor) -> {
      StoredTensor down = tensors.get(key.withRole(Role.DOWN));
      StoredTensor up = tensors.get(key.withRole(Role.UP));
      if (down == null || up == null) {
        throw tensor.createException(
            "needs both a down (lora_A) and an up (lora_B) factor of its layer");
      }
      if (key.role() == Role.DOWN) {
        int rank = readRank(down, up);
        StoredTensor alpha = tensors.get(key.withRole(Role.ALPHA));
        double layerScale =
            alpha == null
                ? metadata.computeScale(key.component(), key.layerId(), rank)
                : readScalar(alpha) / rank;
        components
            .computeIfAbsent(key.component(), _ -> new TreeMap<>())
            .put(key.layerId(), new LoraLayer(down, up, (float) (scale * layerScale)));
      }
    });
  }

  /**
   * Opens a LoRA and validates its keys, without reading the factors.
   *
   * @param name a safetensors or {@code torch.save} file, or a directory or Hub model that contains
   *     {@code pytorch_lora_weights.safetensors}
   * @param scale multiplies every update
   * @param progress receives download progress, in bytes
   */
  public static Lora open(String name, double scale, Progress progress) {
    if (!Float.isFinite((float) scale)) {
      throw new BadInputException("the scale of LoRA " + name + " must be finite; got " + scale);
    }
    FileTensors file = WeightsFile.openTensors(name, DEFAULT_FILE_NAMES, progress);
    try {
      return new Lora(file, scale);
    } catch (RuntimeException e) {
      file.close();
      throw e;
    }
  }

  /** Throws if the file adapts a component that is not in {@code componentNames}. */
  public void requireComponents(List<String> componentNames) {
    components.forEach((component, layers) -> {
      if (!componentNames.contains(component)) {
        throw layers
            .firstEntry()
            .getValue()
            .down()
            .createException(
                "adapts %s, but the model has only %s"
                    .formatted(component, String.join(", ", componentNames)));
      }
    });
  }

  /**
   * Returns a view of {@code store} with the updates of {@code component}. Closing it closes {@code
   * store}, and it is readable until this LoRA is closed.
   */
  public TensorStore applyUpdates(String component, TensorStore store) {
    SortedMap<String, LoraLayer> layers = components.get(component);
    return layers == null ? store : new LoraTensors(store, layers);
  }

  @Override
  public void close() {
    file.close();
  }

  private static int readRank(StoredTensor down, StoredTensor up) {
    if (down.shape.length < 2
        || up.shape.length < 2
        || up.shape[1] != down.shape[0]
        || up.getSize() != up.shape[0] * up.shape[1]) {
      throw up.createException(
          "must have shape [outputs, rank] for a down factor [rank, inputs]; got %s and %s"
              .formatted(Arrays.toString(up.shape), Arrays.toString(down.shape)));
    }
    return (int) down.shape[0];
  }

  private static double readScalar(StoredTensor tensor) {
    if (tensor.getSize() != 1) {
      throw tensor.createException("must have one element; got " + tensor.getSize());
    }
    return tensor.readValues()[0];
  }
}
