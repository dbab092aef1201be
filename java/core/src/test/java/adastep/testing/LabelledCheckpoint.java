package adastep.testing;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.checkpoint.Checkpoint;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Random;

/** Writes a class-conditional checkpoint directory for tests. */
public final class LabelledCheckpoint {
  private LabelledCheckpoint() {}

  /** Copies the built-in model, and adds a random embedding for each of two classes. */
  public static Path writeMnistWithTwoClasses(Path directory) throws IOException {
    Files.createDirectory(directory);
    Files.write(
        directory.resolve("scheduler_config.json"),
        readBuiltInFile("scheduler/scheduler_config.json"));
    JsonObject config = parseJson(new String(readBuiltInFile("unet/config.json"), UTF_8));
    config.addProperty("num_class_embeds", 2);
    Files.writeString(directory.resolve("config.json"), config.toString());

    byte[] safetensorsBytes = readBuiltInFile("unet/diffusion_pytorch_model.safetensors");
    int dataOffset = 8 + ByteBuffer.wrap(safetensorsBytes).order(ByteOrder.LITTLE_ENDIAN).getInt();
    int dataLength = safetensorsBytes.length - dataOffset;
    JsonObject headerJson = parseJson(new String(safetensorsBytes, 8, dataOffset - 8, UTF_8));
    headerJson.add(
        "class_embedding.weight",
        parseJson(
            "{dtype: F32, shape: [2, 128], data_offsets: [%s, %s]}"
                .formatted(dataLength, dataLength + 1024)));
    byte[] headerBytes = headerJson.toString().getBytes(UTF_8);
    ByteBuffer fileBytes = ByteBuffer.allocate(8 + headerBytes.length + dataLength + 1024);
    fileBytes
        .order(ByteOrder.LITTLE_ENDIAN)
        .putLong(headerBytes.length)
        .put(headerBytes)
        .put(safetensorsBytes, dataOffset, dataLength);
    new Random(0).doubles(256).forEach(value -> fileBytes.putFloat((float) value));
    Files.write(directory.resolve("diffusion_pytorch_model.safetensors"), fileBytes.array());
    return directory;
  }

  private static JsonObject parseJson(String json) {
    return JsonParser.parseString(json).getAsJsonObject();
  }

  private static byte[] readBuiltInFile(String resourceName) throws IOException {
    try (InputStream in = Checkpoint.class.getResourceAsStream("mnist/" + resourceName)) {
      return in.readAllBytes();
    }
  }
}
