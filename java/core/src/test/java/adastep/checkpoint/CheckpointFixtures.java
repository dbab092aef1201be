package adastep.checkpoint;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.Progress;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Precision;
import adastep.backend.Purpose;
import adastep.backend.ReferenceBackend;
import adastep.pipeline.Denoiser;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.function.UnaryOperator;

/** The tiny U-Net that {@code bench/peers/checkpoint_files.py} saves in several formats. */
public final class CheckpointFixtures {
  static final long SEED = 7;
  public static final String CONFIG_FILE = "config.json";
  public static final String SCHEDULER_FILE = "scheduler_config.json";
  public static final String SAFETENSORS_FILE = "diffusion_pytorch_model.safetensors";
  public static final String PICKLE_FILE = "diffusion_pytorch_model.bin";
  public static final String INDEX_FILE = "diffusion_pytorch_model.safetensors.index.fp16.json";
  public static final String FIRST_SHARD_FILE =
      "diffusion_pytorch_model.fp16-00001-of-00002.safetensors";
  public static final String SECOND_SHARD_FILE =
      "diffusion_pytorch_model.fp16-00002-of-00002.safetensors";

  /** A model's fingerprint, and its output for a fixed input. */
  public record Result(String fingerprint, FloatBuffer output) {}

  private CheckpointFixtures() {}

  public static byte[] readResource(String name) {
    try (InputStream in = CheckpointFixtures.class.getResourceAsStream("saved/" + name)) {
      return in.readAllBytes();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public static Path writeFile(Path file, byte[] content) throws IOException {
    Files.createDirectories(file.getParent());
    return Files.write(file, content);
  }

  public static Path copyResources(Path directory, String... resourceNames) throws IOException {
    for (String name : resourceNames) {
      writeFile(directory.resolve(name), readResource(name));
    }
    return directory;
  }

  public static byte[] encodeSafetensors(String header, byte[] tensorBytes) {
    byte[] headerBytes = header.getBytes(UTF_8);
    ByteBuffer fileBytes =
        ByteBuffer.allocate(Long.BYTES + headerBytes.length + tensorBytes.length);
    return fileBytes
        .order(ByteOrder.LITTLE_ENDIAN)
        .putLong(headerBytes.length)
        .put(headerBytes)
        .put(tensorBytes)
        .array();
  }

  /** Returns the saved safetensors file with {@code transform} applied to its header. */
  static byte[] transformHeader(UnaryOperator<String> transform) {
    ByteBuffer fileBytes =
        ByteBuffer.wrap(readResource(SAFETENSORS_FILE)).order(ByteOrder.LITTLE_ENDIAN);
    byte[] header = new byte[(int) fileBytes.getLong()];
    byte[] tensorBytes = new byte[fileBytes.remaining() - header.length];
    fileBytes.get(header).get(tensorBytes);
    return encodeSafetensors(transform.apply(new String(header, UTF_8)), tensorBytes);
  }

  public static Checkpoint openCheckpoint(
      String modelName, Progress progress, Map<String, String> environment) {
    return Checkpoint.open(modelName, progress, environment);
  }

  public static Result runModel(Path modelPath) {
    return runModel(
        Checkpoint.open(modelPath.toString(), Progress.NONE, Map.of("HF_HUB_OFFLINE", "1")));
  }

  public static Result runModel(Checkpoint checkpoint) {
    try (Backend backend = new ReferenceBackend();
        Denoiser denoiser = Denoiser.load(checkpoint, backend, Precision.FLOAT32)) {
      Batch batch = denoiser.spec().newBatch();
      Buffer x = backend.allocate(batch.size());
      Buffer output = backend.allocate(batch.getOutputSize());
      backend.kernels().normal(batch, Purpose.START, 0, x);
      denoiser.createPredictor(1).predict(batch, denoiser.spec().scale().getLevel(500), x, output);
      return new Result(denoiser.fingerprint(), FloatBuffer.wrap(output.toArray()));
    }
  }
}
