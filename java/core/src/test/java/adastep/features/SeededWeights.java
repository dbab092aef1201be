package adastep.features;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.backend.Precision;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.Weights;
import com.google.gson.Gson;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.BiFunction;
import java.util.zip.CRC32;

/** The weights that {@code bench/peers/feature_fixtures.py} assigns to torchvision's networks. */
public final class SeededWeights {
  private SeededWeights() {}

  public static float[] generateValues(String tensorName, int... shape) {
    CRC32 crc = new CRC32();
    crc.update(tensorName.getBytes(UTF_8));
    SplittableRandom random = new SplittableRandom(crc.getValue() << 32);
    float[] values = new float[Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
    double center = shape.length > 1 || tensorName.matches(".*(bias|running_mean)") ? 0 : 1;
    double radius = shape.length > 1 ? Math.sqrt(6.0 * shape[0] / values.length) : 0.25;
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) (center + radius * ((double) (random.nextLong() >> 40) * 0x1p-23));
    }
    return values;
  }

  public static Graph buildGraph(FeatureKind kind, int imageSize, Precision precision) {
    return kind.buildGraph(
        SeededWeights::takeWeights, imageSize, DataType.valueOf(precision.name()));
  }

  /**
   * Saves a ResNet-18 as safetensors, with the values that {@code tensorGenerator} returns for each
   * name and shape.
   */
  public static Path saveResNet(Path file, BiFunction<String, int[], float[]> tensorGenerator)
      throws IOException {
    Map<String, Object> header = new LinkedHashMap<>();
    ByteBuffer tensorBytes = ByteBuffer.allocate(48 << 20).order(ByteOrder.LITTLE_ENDIAN);
    header.put(
        "bn1.num_batches_tracked",
        Map.of("dtype", "I64", "shape", new int[0], "data_offsets", new int[] {0, Long.BYTES}));
    tensorBytes.putLong(1000);
    ResNet.buildGraph(
        (tensorName, shape) -> {
          float[] values = tensorGenerator.apply(tensorName, shape);
          int[] dataOffsets = {
            tensorBytes.position(), tensorBytes.position() + Float.BYTES * values.length
          };
          header.put(
              tensorName, Map.of("dtype", "F32", "shape", shape, "data_offsets", dataOffsets));
          tensorBytes.asFloatBuffer().put(values);
          tensorBytes.position(dataOffsets[1]);
          return takeWeights(tensorName, shape);
        },
        32,
        DataType.FLOAT32);
    byte[] headerBytes = new Gson().toJson(header).getBytes(UTF_8);
    ByteBuffer fileBytes =
        ByteBuffer.allocate(Long.BYTES + headerBytes.length + tensorBytes.position());
    return Files.write(
        file,
        fileBytes
            .order(ByteOrder.LITTLE_ENDIAN)
            .putLong(headerBytes.length)
            .put(headerBytes)
            .put(tensorBytes.flip())
            .array());
  }

  private static Weights takeWeights(String tensorName, int... shape) {
    return Weights.createLazy(
        Arrays.stream(shape).reduce(1, Math::multiplyExact),
        () -> generateValues(tensorName, shape));
  }
}
