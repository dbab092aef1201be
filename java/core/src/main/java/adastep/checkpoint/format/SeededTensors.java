package adastep.checkpoint.format;

import adastep.BadInputException;
import adastep.graph.DataType;
import java.nio.charset.StandardCharsets;
import java.util.Objects;
import java.util.function.Predicate;
import java.util.zip.CRC32;

/**
 * Generates any tensor from {@code seed} and the tensor's name, scaled to keep activations near 1.
 * {@code bench/peers/seeded.py} generates the same bits.
 */
public final class SeededTensors extends TensorStore {
  private final long seed;
  private final DataType storedType;

  public SeededTensors(long seed) {
    this(seed, DataType.FLOAT32);
  }

  private SeededTensors(long seed, DataType storedType) {
    this.seed = seed;
    this.storedType = storedType;
  }

  /**
   * Returns tensors that report float16 as their stored type, for a lower bound on the memory of
   * weights whose files are not open. Their values are not rounded, so they must not be loaded.
   */
  public static SeededTensors createFloat16Placeholders() {
    return new SeededTensors(0, DataType.FLOAT16);
  }

  @Override
  StoredWeights findTensor(String tensorName, int[] shape) {
    long elementCount = 1;
    for (int dimension : shape) {
      elementCount *= dimension;
    }
    if (elementCount > StoredTensor.MAX_ELEMENTS) {
      throw new BadInputException(
          "tensor " + tensorName + " exceeds the limit of 2^28 elements; got " + elementCount);
    }
    CRC32 crc = new CRC32();
    crc.update(tensorName.getBytes(StandardCharsets.UTF_8));
    long streamSeed = seed + (crc.getValue() << 32);
    if (shape.length > 1) {
      return new UniformValues(
          streamSeed,
          (int) elementCount,
          0,
          Math.sqrt(3.0 * shape[0] / (double) elementCount),
          storedType);
    }
    return new UniformValues(
        streamSeed, (int) elementCount, tensorName.endsWith(".bias") ? 0 : 1, 0.25, storedType);
  }

  /** Returns true: any tensor can be generated. */
  @Override
  public boolean hasTensor(String name) {
    return true;
  }

  @Override
  public SeededTensors ignoreTensors(Predicate<String> nameFilter) {
    return this;
  }

  @Override
  public void requireAllTensorsUsed() {}

  private record UniformValues(
      long streamSeed, int getSize, double centre, double radius, DataType getStoredType)
      implements StoredWeights {
    @Override
    public void readRange(int startIndex, int count, float[] destination, int destinationOffset) {
      Objects.checkFromIndexSize(startIndex, count, getSize);
      // The JIT vectorizes the two passes only if they are separate loops.
      int[] signedBits = new int[Math.min(count, SplitMix.BLOCK_SIZE)];
      for (int i = 0; i < count; i += signedBits.length) {
        int blockSize = Math.min(signedBits.length, count - i);
        SplitMix.computeTopBits(streamSeed, (long) startIndex + i, signedBits, blockSize);
        scaleValues(signedBits, blockSize, destination, destinationOffset + i);
      }
    }

    private void scaleValues(int[] signedBits, int count, float[] target, int targetOffset) {
      for (int i = 0; i < count; i++) {
        target[targetOffset + i] = (float) (centre + radius * (signedBits[i] * 0x1p-23));
      }
    }
  }
}
