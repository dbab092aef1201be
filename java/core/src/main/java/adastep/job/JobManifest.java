package adastep.job;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.api.Model;
import adastep.io.FileErrors;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonPrimitive;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The named settings that determine a job's output, stored as a JSON object. A job resumes only if
 * its manifest matches the stored one.
 */
public final class JobManifest {
  /** The field name of the batch size, which a resumed job may reuse. */
  public static final String BATCH_SIZE_FIELD = "batch";

  private static final String SIZE_FIELD = "size";
  private static final String GUIDANCE_FIELD = "guidance";
  private static final String CONDITIONS_FIELD = "prompts, labels, image and mask";

  /** The values of fields that manifests of the first release lack. */
  private static final Map<String, JsonElement> DEFAULT_VALUES =
      Map.of(GUIDANCE_FIELD, new JsonPrimitive(1.0), CONDITIONS_FIELD, new JsonPrimitive(""));

  /** Twice the size of a manifest with the longest fitted schedule or the longest profile. */
  private static final int MAX_BYTES = 8 << 20;

  private static final Gson GSON =
      new GsonBuilder().setPrettyPrinting().disableHtmlEscaping().serializeNulls().create();

  private static final int MAX_QUOTED_LENGTH = 60;
  private static final int MAX_OUTPUT_VALUES = 256;

  /** The relative RMS difference allowed between runs of a model with nondeterministic kernels. */
  private static final double OUTPUT_TOLERANCE = 2e-3;

  private final JsonObject fields = new JsonObject();

  /** Compared last, and only if stored, because manifests of the first release lack them. */
  private final JsonObject identityFields = new JsonObject();

  /**
   * Adds {@code value} as JSON. A {@code Long} is stored as a string, which preserves all 64 bits
   * in any JSON reader.
   */
  public JobManifest withField(String name, @Nullable Object value) {
    fields.add(name, GSON.toJsonTree(value instanceof Long ? value.toString() : value));
    return this;
  }

  /** Adds {@code value} as a JSON number. */
  public JobManifest withNumber(String name, long value) {
    fields.addProperty(name, value);
    return this;
  }

  /** Adds the image size, guidance scale and conditions with which {@code model} samples. */
  public JobManifest withConditions(Model model) {
    identityFields.addProperty(SIZE_FIELD, model.getImageShape().toString());
    return withField(GUIDANCE_FIELD, model.getGuidance())
        .withField(CONDITIONS_FIELD, model.computeConditionHash());
  }

  /** Adds a checksum of all of the model's weights. */
  public JobManifest withModelChecksum(String checksum) {
    identityFields.addProperty("model checksum", checksum);
    return this;
  }

  /** Adds evenly spaced values of the model's {@code output} on a fixed input. */
  public JobManifest withModelOutput(float[] output) {
    JsonArray values = new JsonArray();
    int valueCount = Math.min(MAX_OUTPUT_VALUES, output.length);
    for (long i = 0; i < valueCount; i++) {
      values.add(output[(int) (i * output.length / valueCount)]);
    }
    identityFields.add("model output", values);
    return this;
  }

  /** Writes this manifest as UTF-8 JSON, and leaves {@code out} open. */
  public void write(OutputStream out) throws IOException {
    out.write((GSON.toJson(copy().fields) + "\n").getBytes(UTF_8));
  }

  /**
   * Reads a manifest, and leaves {@code in} open. Returns an empty manifest for malformed input.
   */
  static JobManifest read(InputStream in) throws IOException {
    String text = new String(in.readNBytes(MAX_BYTES), UTF_8);
    try {
      JobManifest manifest = new JobManifest();
      if (GSON.fromJson(text, JsonElement.class) instanceof JsonObject json) {
        manifest.fields.asMap().putAll(json.asMap());
      }
      return manifest;
    } catch (JsonParseException _) {
      return new JobManifest();
    }
  }

  /** Reads a manifest. Returns an empty manifest if {@code file} is missing or malformed. */
  static JobManifest read(Path file) {
    if (!Files.exists(file)) {
      return new JobManifest();
    }
    try (InputStream in = Files.newInputStream(file)) {
      return read(in);
    } catch (IOException e) {
      throw FileErrors.wrapReadFailure(file, e);
    }
  }

  /** Returns a copy in the stored form, in which identity fields follow the other fields. */
  JobManifest copy() {
    JobManifest copy = new JobManifest();
    copy.fields.asMap().putAll(fields.asMap());
    copy.fields.asMap().putAll(identityFields.asMap());
    return copy;
  }

  /** Returns field {@code name}, or empty if it is missing or not convertible to {@code type}. */
  <T> Optional<T> findField(String name, Class<T> type) {
    try {
      return Optional.ofNullable(GSON.fromJson(fields.get(name), type));
    } catch (JsonParseException | NumberFormatException _) {
      return Optional.empty();
    }
  }

  OptionalInt findBatchSize() {
    String batchSize = String.valueOf(fields.get(BATCH_SIZE_FIELD));
    return batchSize.matches("[1-9]\\d{0,8}")
        ? OptionalInt.of(Integer.parseInt(batchSize))
        : OptionalInt.empty();
  }

  /**
   * Describes the first mismatching field of {@code storedManifest}, which was read from {@code
   * file}.
   */
  Optional<String> findDifference(JobManifest storedManifest, Path file) {
    return Stream.concat(fields.keySet().stream(), identityFields.keySet().stream())
        .flatMap(name ->
            describeMismatch(
                name, storedManifest.fields.asMap().getOrDefault(name, DEFAULT_VALUES.get(name)))
                .map(mismatch -> "field \"%s\" in %s %s".formatted(name, file, mismatch))
                .stream())
        .findFirst();
  }

  private Optional<String> describeMismatch(String name, @Nullable JsonElement storedValue) {
    if (identityFields.has(name)) {
      return storedValue == null || isSameModel(storedValue, identityFields.get(name))
          ? Optional.empty()
          : Optional.of(
              name.equals(SIZE_FIELD)
                  ? describeValues(storedValue, identityFields.get(name))
                  : "identifies another model");
    }
    JsonElement currentValue = fields.get(name);
    if (storedValue == null) {
      return Optional.of("is missing");
    } else if (storedValue.toString().equals(currentValue.toString())) {
      return Optional.empty();
    }
    return Optional.of(describeValues(storedValue, currentValue));
  }

  private static String describeValues(JsonElement storedValue, JsonElement currentValue) {
    return storedValue.isJsonPrimitive() && storedValue.toString().length() <= MAX_QUOTED_LENGTH
        ? "is %s, but the current value is %s".formatted(storedValue, currentValue)
        : "differs from the current value";
  }

  private static boolean isSameModel(JsonElement storedIdentity, JsonElement currentIdentity) {
    if (!(storedIdentity instanceof JsonArray storedValues
            && currentIdentity instanceof JsonArray currentValues)
        || storedValues.size() != currentValues.size()) {
      return storedIdentity.equals(currentIdentity);
    }
    double squaredDifference = 0;
    double squaredNorm = 0;
    for (int i = 0; i < currentValues.size(); i++) {
      if (!(storedValues.get(i) instanceof JsonPrimitive storedValue && storedValue.isNumber())) {
        return false;
      }
      double currentValue = currentValues.get(i).getAsDouble();
      squaredDifference += Math.pow(storedValue.getAsDouble() - currentValue, 2);
      squaredNorm += Math.pow(currentValue, 2);
    }
    return Math.sqrt(squaredDifference) <= OUTPUT_TOLERANCE * Math.sqrt(squaredNorm);
  }
}
