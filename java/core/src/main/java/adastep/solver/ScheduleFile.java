package adastep.solver;

import adastep.BadInputException;
import adastep.internal.ChoiceParser;
import adastep.io.AtomicFile;
import adastep.model.Level;
import adastep.model.NoiseScale;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonPrimitive;
import com.google.gson.Strictness;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalDouble;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Reads and writes schedules as JSON. {@code docs/formats.md} describes the format. */
public final class ScheduleFile {
  /** The newest version. A schedule that version 1 can express is written as version 1. */
  private static final int FORMAT_VERSION = 2;

  /** A schedule of 10,000 fitted steps is about 3 MB. */
  private static final int MAX_FILE_BYTES = 4 << 20;

  private static final Gson GSON =
      new GsonBuilder()
          .setStrictness(Strictness.STRICT)
          .setPrettyPrinting()
          .serializeNulls()
          .create();

  private ScheduleFile() {}

  /**
   * Writes {@code schedule} to {@code file} atomically.
   *
   * @param file the file to create or replace
   * @param schedule the schedule to write
   */
  public static void write(Path file, Schedule schedule) {
    AtomicFile.write(file, toJson(schedule));
  }

  /**
   * {@return the schedule in {@code file}}
   *
   * @param file a schedule file of at most 4 MiB
   * @throws BadInputException if the file is unreadable or invalid
   */
  public static Schedule read(Path file) {
    try (InputStream input = Files.newInputStream(file)) {
      byte[] bytes = input.readNBytes(MAX_FILE_BYTES + 1);
      if (bytes.length > MAX_FILE_BYTES) {
        throw new BadInputException("the file exceeds the size limit of 4 MiB");
      }
      return fromJson(new String(bytes, StandardCharsets.UTF_8));
    } catch (NoSuchFileException e) {
      throw new BadInputException("the schedule " + file + " does not exist", e);
    } catch (IOException | BadInputException e) {
      throw new BadInputException("cannot read the schedule " + file + ": " + e.getMessage(), e);
    }
  }

  /**
   * {@return the JSON text that {@link #write} stores}
   *
   * @param schedule the schedule to serialize
   */
  public static String toJson(Schedule schedule) {
    List<Level> levels = schedule.levels();
    JsonObject json = new JsonObject();
    boolean isVersion1Compatible =
        schedule.initialState() == InitialState.NOISE
            && schedule.finalLevel().equals(Level.CLEAN)
            && schedule.guidance().isEmpty();
    json.addProperty("format_version", isVersion1Compatible ? 1 : FORMAT_VERSION);
    json.add(
        "timesteps",
        toJsonArray(levels, level -> new BigDecimal(NoiseScale.formatNumber(level.time()))));
    json.addProperty("solver", schedule.solver().toString());
    json.addProperty("eta", schedule.eta());
    json.addProperty("clip", schedule.isClippingEnabled() ? schedule.clip() : null);
    if (schedule.solver() == Solver.FITTED) {
      json.add("weights", GSON.toJsonTree(schedule.weights()));
    }
    json.add("alphas", toJsonArray(levels, Level::alpha));
    json.add("sigmas", toJsonArray(levels, Level::sigma));
    if (!isVersion1Compatible) {
      json.addProperty("initial_state", schedule.initialState().toString());
      json.addProperty("final_alpha", schedule.finalLevel().alpha());
      json.addProperty("final_sigma", schedule.finalLevel().sigma());
    }
    if (!schedule.guidance().isEmpty()) {
      json.add("guidance", GSON.toJsonTree(schedule.guidance()));
    }
    schedule.strength().ifPresent(strength -> json.addProperty("strength", strength));
    json.addProperty("model_fingerprint", schedule.fingerprint());
    if (!schedule.networkFingerprint().isEmpty()) {
      json.addProperty("network_fingerprint", schedule.networkFingerprint());
    }
    return GSON.toJson(json) + "\n";
  }

  /**
   * {@return the parsed schedule}
   *
   * @param text the contents of a schedule file
   * @throws BadInputException if {@code text} is invalid
   */
  public static Schedule fromJson(String text) {
    JsonObject json;
    try {
      json = GSON.fromJson(text, JsonObject.class);
    } catch (JsonParseException | NumberFormatException e) {
      Matcher locationMatcher = Pattern.compile(" at line \\d+ column \\d+").matcher(e.toString());
      throw new BadInputException(
          "the text is not a complete JSON object"
              + (locationMatcher.find() ? ": syntax error" + locationMatcher.group() : ""),
          e);
    }
    if (json == null) {
      throw new BadInputException("the text is empty");
    }
    double formatVersion = readNumber("format_version", json.get("format_version"));
    if (formatVersion != 1 && formatVersion != FORMAT_VERSION) {
      throw new BadInputException(
          "format version %s is unsupported; expected 1 to %d: a newer Adastep may read it"
              .formatted(NoiseScale.formatNumber(formatVersion), FORMAT_VERSION));
    }
    List<List<Double>> weights = new ArrayList<>();
    if (json.has("weights")) {
      requireValue("weights", json.get("weights"), "an array", JsonElement::isJsonArray)
          .getAsJsonArray()
          .forEach(row -> weights.add(readNumbers("weights", row)));
    }
    JsonElement clip = json.get("clip");
    return new Schedule(
        readLevels(json),
        Solver.parse(readString("solver", json.get("solver"))),
        readNumber("eta", json.get("eta")),
        clip != null && clip.isJsonNull() ? Double.POSITIVE_INFINITY : readNumber("clip", clip),
        weights,
        readString("model_fingerprint", json.get("model_fingerprint")),
        formatVersion == 1
            ? InitialState.NOISE
            : ChoiceParser.parse(
                "initial_state",
                InitialState.values(),
                readString("initial_state", json.get("initial_state"))),
        formatVersion == 1 ? Level.CLEAN : readFinalLevel(json),
        json.has("network_fingerprint")
            ? readString("network_fingerprint", json.get("network_fingerprint"))
            : "",
        formatVersion > 1 && json.has("guidance")
            ? readNumbers("guidance", json.get("guidance"))
            : List.of(),
        formatVersion > 1 && json.has("strength")
            ? OptionalDouble.of(readNumber("strength", json.get("strength")))
            : OptionalDouble.empty());
  }

  private static Level readFinalLevel(JsonObject json) {
    double alpha = readNumber("final_alpha", json.get("final_alpha"));
    double sigma = readNumber("final_sigma", json.get("final_sigma"));
    if (alpha <= 0 || sigma < 0) {
      throw new BadInputException(
          "expected final_alpha > 0 and final_sigma >= 0; got %s and %s".formatted(alpha, sigma));
    }
    return new Level(alpha, sigma, Level.CLEAN.time());
  }

  private static List<Level> readLevels(JsonObject json) {
    List<Double> timesteps = readNumbers("timesteps", json.get("timesteps"));
    List<Double> alphas = readNumbers("alphas", json.get("alphas"));
    List<Double> sigmas = readNumbers("sigmas", json.get("sigmas"));
    if (alphas.size() != timesteps.size() || sigmas.size() != timesteps.size()) {
      throw new BadInputException(
          "timesteps, alphas and sigmas must have equal lengths; got %d, %d and %d"
              .formatted(timesteps.size(), alphas.size(), sigmas.size()));
    }
    List<Level> levels = new ArrayList<>();
    for (int i = 0; i < timesteps.size(); i++) {
      Level level = new Level(alphas.get(i), sigmas.get(i), timesteps.get(i));
      Level previousLevel = i == 0 ? null : levels.get(i - 1);
      // Distinct sigmas can round to the same timestep.
      boolean isDecreasing =
          previousLevel == null
              || (level.time() <= previousLevel.time()
                  && level.computeLambda() > previousLevel.computeLambda());
      if (!(isDecreasing && level.alpha() >= 0 && level.sigma() > 0)) {
        throw new BadInputException(
            "timesteps and noise levels must be decreasing, with alpha >= 0 and sigma > 0; got timestep=%s, alpha=%s, sigma=%s at index %s"
                .formatted(NoiseScale.formatNumber(level.time()), level.alpha(), level.sigma(), i));
      }
      levels.add(level);
    }
    return levels;
  }

  private static JsonArray toJsonArray(List<Level> levels, Function<Level, Number> property) {
    JsonArray array = new JsonArray();
    levels.forEach(level -> array.add(property.apply(level)));
    return array;
  }

  private static List<Double> readNumbers(String key, @Nullable JsonElement value) {
    return requireValue(key, value, "an array", JsonElement::isJsonArray)
        .getAsJsonArray()
        .asList()
        .stream()
        .map(entry -> readNumber(key, entry))
        .toList();
  }

  private static double readNumber(String key, @Nullable JsonElement value) {
    Predicate<JsonElement> isFiniteNumber =
        element ->
            element.isJsonPrimitive()
                && element.getAsJsonPrimitive().isNumber()
                && Double.isFinite(element.getAsDouble());
    return requireValue(key, value, "a finite number", isFiniteNumber).getAsDouble();
  }

  private static String readString(String key, @Nullable JsonElement value) {
    return requireValue(key, value, "a string", JsonElement::isJsonPrimitive).getAsString();
  }

  private static JsonElement requireValue(
      String key,
      @Nullable JsonElement value,
      String expectedType,
      Predicate<JsonElement> hasExpectedType) {
    if (value == null) {
      throw new BadInputException(
          "field \"" + key + "\" is missing: expected a file written by `adastep tune`");
    }
    if (!hasExpectedType.test(value)) {
      throw new BadInputException(
          "field \"%s\" must be %s; got %.40s"
              .formatted(
                  key,
                  expectedType,
                  value instanceof JsonPrimitive ? value : value.getClass().getSimpleName()));
    }
    return value;
  }
}
