package adastep.checkpoint.format;

import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.zip.CRC32;
import org.jspecify.annotations.Nullable;

/** A checkpoint's tensors, looked up by name. They are readable until the store is closed. */
public abstract class TensorStore implements AutoCloseable {
  private static final int SAMPLES_PER_TENSOR = 8;
  private static final int SIGNS_PER_TENSOR = 32;

  private final Map<String, StoredWeights> usedTensors = new HashMap<>();

  private @Nullable String signHash;

  TensorStore() {}

  /**
   * Returns the tensor {@code name} and marks it as used. Throws if it is missing or its shape
   * differs from {@code shape}. Several graphs may take the same tensor.
   */
  public final synchronized StoredWeights takeTensor(String name, int... shape) {
    StoredWeights tensor = findTensor(name, shape);
    usedTensors.put(name, tensor);
    return tensor;
  }

  public abstract boolean hasTensor(String name);

  /** Excludes the tensors that match {@code nameFilter} from {@link #requireAllTensorsUsed}. */
  public abstract TensorStore ignoreTensors(Predicate<String> nameFilter);

  /** Throws if the checkpoint contains an unused tensor. */
  public abstract void requireAllTensorsUsed();

  /**
   * Returns a hash of {@code settings} and of {@code SAMPLES_PER_TENSOR} evenly spaced values of
   * each used tensor. It distinguishes training runs at low cost, but does not detect corruption.
   */
  public synchronized String computeFingerprint(String settings) {
    long hashSum = settings.hashCode();
    for (Map.Entry<String, StoredWeights> entry : usedTensors.entrySet()) {
      hashSum += hashTensor(entry.getKey(), entry.getValue());
    }
    return HexFormat.of().toHexDigits(SplitMix.computeOutput(hashSum, 0));
  }

  /**
   * Returns the CRC-32 of the sign bits of evenly spaced values of each used tensor, in name order.
   * Rounding to 16 bits does not change it. {@code hash_signs} in the Python scripts is equivalent.
   */
  public synchronized String getSignHash() {
    if (signHash == null) {
      signHash = computeSignHash();
    }
    return signHash;
  }

  static long hashTensor(String name, StoredWeights tensor) {
    long hash = SplitMix.computeOutput(name.hashCode(), tensor.getSize());
    for (long i = 0; i < SAMPLES_PER_TENSOR; i++) {
      int index = (int) (i * (tensor.getSize() - 1) / (SAMPLES_PER_TENSOR - 1));
      hash = SplitMix.computeOutput(hash, Float.floatToIntBits(tensor.getElement(index)));
    }
    return hash;
  }

  private String computeSignHash() {
    CRC32 checksum = new CRC32();
    for (StoredWeights tensor : new TreeMap<>(usedTensors).values()) {
      for (long i = 0; i < SIGNS_PER_TENSOR; i++) {
        int index = (int) (i * tensor.getSize() / SIGNS_PER_TENSOR);
        checksum.update(Float.floatToRawIntBits(tensor.getElement(index)) >>> 31);
      }
    }
    return HexFormat.of().toHexDigits((int) checksum.getValue());
  }

  @Override
  public void close() {}

  abstract StoredWeights findTensor(String name, int[] shape);
}
