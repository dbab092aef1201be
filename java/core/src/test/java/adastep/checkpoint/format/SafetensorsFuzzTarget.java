package adastep.checkpoint.format;

import adastep.checkpoint.CheckpointFixtures;
import adastep.testing.Fuzzing;
import java.util.List;

/** Fuzzes the safetensors parser. */
public final class SafetensorsFuzzTarget {
  private SafetensorsFuzzTarget() {}

  public static List<byte[]> createSeeds() {
    String header =
        """
        {"a":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]},"__metadata__":{"format":"pt"},\
        "b":{"dtype":"BF16","shape":[],"data_offsets":[8,10]}}\
        """;
    return List.of(
        CheckpointFixtures.encodeSafetensors(header, new byte[10]),
        CheckpointFixtures.readResource(CheckpointFixtures.SECOND_SHARD_FILE));
  }

  public static void fuzzerTestOneInput(byte[] input) {
    Fuzzing.checkParser(
        input, bytes -> readAllTensors(Safetensors.readTensors(MappedFile.of("weights", bytes))));
  }

  static void readAllTensors(List<StoredTensor> tensors) {
    for (StoredTensor tensor : tensors) {
      float[] values = tensor.readValues();
      int middleIndex = tensor.getSize() / 2;
      if (values.length != tensor.getSize()
          || Float.compare(values[middleIndex], tensor.getElement(middleIndex)) != 0) {
        throw new AssertionError("read() and get(index) differ for tensor " + tensor.name);
      }
    }
  }
}
