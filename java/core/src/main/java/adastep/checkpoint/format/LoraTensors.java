package adastep.checkpoint.format;

import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.function.Predicate;

/** A component's tensors, with a LoRA's updates merged into them. */
final class LoraTensors extends TensorStore {
  private static final String WEIGHT_SUFFIX = ".weight";

  private final TensorStore base;
  private final SortedMap<String, LoraLayer> layers;
  private final Set<String> usedLayerIds = new HashSet<>();

  LoraTensors(TensorStore base, SortedMap<String, LoraLayer> layers) {
    this.base = base;
    this.layers = layers;
  }

  @Override
  StoredWeights findTensor(String name, int[] shape) {
    StoredWeights weights = base.takeTensor(name, shape);
    if (!name.endsWith(WEIGHT_SUFFIX)) {
      return weights;
    }
    String layerId = toLayerId(name);
    LoraLayer layer = layers.get(layerId);
    if (layer == null) {
      return weights;
    }
    usedLayerIds.add(layerId);
    return layer.mergeInto(weights, shape);
  }

  @Override
  public boolean hasTensor(String name) {
    return base.hasTensor(name);
  }

  @Override
  public LoraTensors ignoreTensors(Predicate<String> nameFilter) {
    base.ignoreTensors(nameFilter);
    return this;
  }

  @Override
  public synchronized void requireAllTensorsUsed() {
    base.requireAllTensorsUsed();
    List<LoraLayer> unusedLayers =
        layers.entrySet().stream()
            .filter(entry -> !usedLayerIds.contains(entry.getKey()))
            .map(Map.Entry::getValue)
            .toList();
    if (!unusedLayers.isEmpty()) {
      throw unusedLayers
          .getFirst()
          .down()
          .createException(
              "matches no layer of the model (%d of the component's %d LoRA layers are unmatched)"
                  .formatted(unusedLayers.size(), layers.size()));
    }
  }

  /** Hashes the factors instead of the merged values, which take long to compute. */
  @Override
  public synchronized String computeFingerprint(String settings) {
    long hash = 0;
    for (Map.Entry<String, LoraLayer> entry : layers.entrySet()) {
      LoraLayer layer = entry.getValue();
      hash = SplitMix.computeOutput(hash, Float.floatToIntBits(layer.scale()));
      hash += hashTensor(entry.getKey() + ".down", layer.down());
      hash += hashTensor(entry.getKey() + ".up", layer.up());
    }
    return base.computeFingerprint(settings + Long.toHexString(hash));
  }

  /** Identifies the base weights, which a diffusers pipeline retains when it loads a LoRA. */
  @Override
  public synchronized String getSignHash() {
    return base.getSignHash();
  }

  @Override
  public void close() {
    base.close();
  }

  private static String toLayerId(String weightName) {
    return LoraKey.toLayerId(weightName.substring(0, weightName.length() - WEIGHT_SUFFIX.length()));
  }
}
