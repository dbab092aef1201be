package adastep.checkpoint.format;

import adastep.checkpoint.CheckpointFixtures;
import com.google.gson.Gson;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Writes small safetensors files. */
final class TensorFiles {
  private final Map<String, Object> header = new LinkedHashMap<>();
  private final ByteBuffer content = ByteBuffer.allocate(1 << 20).order(ByteOrder.LITTLE_ENDIAN);

  TensorFiles addTensor(String name, StorageType type, float[] values, int... shape) {
    int startOffset = content.position();
    for (float value : values) {
      switch (type) {
        case F32 -> content.putFloat(value);
        case F16 -> content.putShort(Float.floatToFloat16(value));
        case BF16 -> content.putShort((short) (Float.floatToIntBits(value) >> 16));
        case I64 -> content.putLong((long) value);
      }
    }
    header.put(
        name,
        Map.of(
            "dtype",
            type,
            "shape",
            shape,
            "data_offsets",
            List.of(startOffset, content.position())));
    return this;
  }

  TensorFiles addMetadata(String key, String value) {
    header.put("__metadata__", Map.of(key, value));
    return this;
  }

  String writeFile(Path directory) throws IOException {
    byte[] bytes =
        CheckpointFixtures.encodeSafetensors(
            new Gson().toJson(header), Arrays.copyOf(content.array(), content.position()));
    return Files.write(Files.createTempFile(directory, "", ".safetensors"), bytes).toString();
  }
}
