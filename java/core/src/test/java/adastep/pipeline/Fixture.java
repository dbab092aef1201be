package adastep.pipeline;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import adastep.Progress;
import adastep.checkpoint.Checkpoint;
import com.google.gson.Gson;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.Map;

/**
 * The diffusers outputs that {@code bench/peers/unet_fixtures.py} records: for a trained {@code
 * model}, or for two configs with seeded weights.
 *
 * @param calls the model's output for the starting noise, by timestep
 */
public record Fixture(
    String model,
    JsonObject network,
    JsonObject scheduler,
    long seed,
    int count,
    Map<Integer, Double> alphaBars,
    Map<Integer, String> calls,
    List<Double> timesteps,
    List<Run> runs) {

  record Run(String solver, double eta, String expected) {}

  static Fixture loadResource(String fixtureName) throws IOException {
    try (InputStream in = Fixture.class.getResourceAsStream("fixtures/" + fixtureName + ".json")) {
      return parse(new String(in.readAllBytes(), StandardCharsets.UTF_8));
    }
  }

  static Fixture parse(String json) {
    return new Gson().fromJson(json, Fixture.class);
  }

  public static float[] decodeFloats(String base64) {
    ByteBuffer bytes = ByteBuffer.wrap(Base64.getDecoder().decode(base64));
    FloatBuffer floats = bytes.order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
    return FloatBuffer.allocate(floats.remaining()).put(floats).array();
  }

  /** Opens the checkpoint, or skips the test if it is external and missing. */
  Checkpoint openCheckpoint(Path tempDirectory) throws IOException {
    if (model == null) {
      Files.writeString(tempDirectory.resolve("config.json"), network.toString());
      Files.writeString(tempDirectory.resolve("scheduler_config.json"), scheduler.toString());
      return Checkpoint.seeded(tempDirectory, seed);
    }
    if (!model.startsWith("../")) {
      return Checkpoint.open(model, Progress.NONE);
    }
    Path directory = Path.of(System.getProperty("adastep.root", ".")).resolve(model);
    assumeTrue(Files.isDirectory(directory), model + " is missing");
    return Checkpoint.open(directory.toString(), Progress.NONE);
  }
}
