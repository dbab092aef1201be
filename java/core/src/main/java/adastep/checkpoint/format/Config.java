package adastep.checkpoint.format;

import adastep.BadInputException;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.gson.JsonPrimitive;
import com.google.gson.stream.JsonReader;
import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A JSON object from a checkpoint. Each getter validates its value, and reports the file name and
 * the key on failure. A default value applies to an absent key, never to a null value.
 */
public final class Config {
  /**
   * The JSON size limit. A typical config is 1 KB, and the safetensors header of 2,000 tensors is
   * 250 KB.
   */
  public static final int MAX_BYTES = 1 << 20;

  /** The key of the {@code sample_size} that {@link #withSampleSize} has replaced. */
  public static final String TRAINED_SIZE_KEY = "_trained_sample_size";

  private static final int MAX_NESTING_DEPTH = 32;
  private static final int MAX_QUOTED_CHARS = 120;

  private final String name;

  /** This object's key in the enclosing object, or null for the root. */
  private final @Nullable String parentKey;

  private final JsonObject json;

  private Config(String name, @Nullable String parentKey, JsonObject json) {
    this.name = name;
    this.parentKey = parentKey;
    this.json = json;
  }

  /** Parses the content of {@code file}, and closes it. */
  public static Config readFile(MappedFile file) {
    try (file) {
      file.requireContent();
      if (file.size > MAX_BYTES) {
        throw file.createException(
            "has " + file.size + " bytes, which exceeds the limit of 1 MiB for JSON");
      }
      return parse(file.name, file.readRange(0, (int) file.size).array());
    }
  }

  /** Parses UTF-8 {@code jsonBytes}. {@code name} identifies it in messages. */
  public static Config parse(String name, byte[] jsonBytes) {
    JsonReader reader =
        new JsonReader(new StringReader(new String(jsonBytes, StandardCharsets.UTF_8)));
    reader.setNestingLimit(MAX_NESTING_DEPTH);
    try {
      // Lenient parsing is required: Python writes -Infinity into some scheduler configs.
      if (JsonParser.parseReader(reader) instanceof JsonObject object) {
        return new Config(name, null, object);
      }
    } catch (JsonParseException e) {
      String causeMessage = String.valueOf((e.getCause() == null ? e : e.getCause()).getMessage());
      throw new BadInputException(
          name + ": not valid JSON: " + abbreviateText(causeMessage.lines().findFirst().orElse("")),
          e);
    }
    throw new BadInputException(name + ": not a JSON object");
  }

  /** Serializes this object as an in-memory JSON file. */
  public MappedFile toMappedFile() {
    return MappedFile.of(name, json.toString().getBytes(StandardCharsets.UTF_8));
  }

  /** Returns a copy in which {@code key} is {@code value}, a number or a boolean. */
  public Config withValue(String key, Object value) {
    JsonObject copy = json.deepCopy();
    copy.add(key, JsonParser.parseString(value.toString()));
    return new Config(name, parentKey, copy);
  }

  /** Returns a copy without {@code keys}. */
  public Config withoutKeys(List<String> keys) {
    JsonObject copy = json.deepCopy();
    keys.forEach(copy::remove);
    return new Config(name, parentKey, copy);
  }

  /** Returns a copy in which {@code key} is the list {@code values}. */
  public Config withIntegers(String key, int... values) {
    JsonArray array = new JsonArray();
    Arrays.stream(values).forEach(array::add);
    JsonObject copy = json.deepCopy();
    copy.add(key, array);
    return new Config(name, parentKey, copy);
  }

  /**
   * Returns a copy with another {@code sample_size}. It retains the original value under {@link
   * #TRAINED_SIZE_KEY}.
   */
  public Config withSampleSize(int height, int width) {
    Config copy = withIntegers("sample_size", height, width);
    if (!json.has(TRAINED_SIZE_KEY)) {
      copy.json.add(TRAINED_SIZE_KEY, json.get("sample_size"));
    }
    return copy;
  }

  /**
   * Returns a config in which {@code key} has only the element {@code index} of its list. A value
   * that is not a list applies to every index.
   */
  public Config selectElement(String key, int index) {
    if (!isList(key)) {
      return this;
    }
    JsonObject selection = new JsonObject();
    selection.add(key, getList(key).get(index));
    return new Config(name, parentKey, selection);
  }

  /** Returns whether {@code key} is present and not null. */
  public boolean hasValue(String key) {
    return json.has(key) && !isNull(key);
  }

  public boolean isNull(String key) {
    return json.has(key) && json.get(key).isJsonNull();
  }

  public boolean isList(String key) {
    return json.has(key) && json.get(key).isJsonArray();
  }

  public boolean getBoolean(String key, boolean defaultValue) {
    if (!json.has(key)) {
      return defaultValue;
    }
    if (json.get(key) instanceof JsonPrimitive value && value.isBoolean()) {
      return value.getAsBoolean();
    }
    throw createException(key, "expected true or false");
  }

  public double getDouble(String key, double defaultValue) {
    return json.has(key) ? parseDouble(key, json.get(key)) : defaultValue;
  }

  public double getPositiveDouble(String key, double defaultValue) {
    double value = getDouble(key, defaultValue);
    if (value <= 0) {
      throw createException(key, "expected a positive number");
    }
    return value;
  }

  public float getPositiveFloat(String key, double defaultValue) {
    float value = (float) getDouble(key, defaultValue);
    if (!(value >= Float.MIN_NORMAL && value <= Float.MAX_VALUE)) {
      throw createException(key, "it must be a positive float32 value");
    }
    return value;
  }

  /**
   * Returns the finite value of {@code key}, or negative infinity if it is absent, null or {@code
   * -Infinity}.
   */
  public double getLowerBound(String key) {
    boolean isUnbounded =
        !hasValue(key)
            || (json.get(key) instanceof JsonPrimitive value
                && value.getAsString().equals("-Infinity"));
    return isUnbounded ? Double.NEGATIVE_INFINITY : parseDouble(key, json.get(key));
  }

  public int getInt(String key, int min, int max) {
    return (int) parseLong(key, json.get(key), min, max);
  }

  public int getInt(String key, int min, int max, int defaultValue) {
    return json.has(key) ? getInt(key, min, max) : defaultValue;
  }

  public String getString(String key) {
    return parseString(key, json.get(key));
  }

  /**
   * Returns the value of {@code key}, which must be in {@code supportedValues}. The default is the
   * first element.
   */
  public String getChoice(String key, String... supportedValues) {
    String value = json.has(key) ? getString(key) : supportedValues[0];
    if (!List.of(supportedValues).contains(value)) {
      throw createException(
          key, "that is not implemented; supported values: " + String.join(", ", supportedValues));
    }
    return value;
  }

  public double[] getDoubles(String key) {
    return getList(key).stream().mapToDouble(element -> parseDouble(key, element)).toArray();
  }

  public long[] getLongs(String key, long min, long max) {
    List<JsonElement> list = getList(key);
    long[] values = new long[list.size()];
    Arrays.setAll(values, i -> parseLong(key, list.get(i), min, max));
    return values;
  }

  public List<String> getStrings(String key) {
    return getList(key).stream().map(element -> parseString(key, element)).toList();
  }

  /** Creates an exception that names {@code key} and its value. */
  public BadInputException createException(String key, String reason) {
    String valueText = json.has(key) ? abbreviateText(json.get(key).toString()) : "missing";
    return createException(quoteString(key) + " is " + valueText + ": " + reason);
  }

  /** Creates an exception that names the file. */
  public BadInputException createException(String reason) {
    return new BadInputException(
        name + (parentKey == null ? "" : ", in " + quoteString(parentKey)) + ": " + reason);
  }

  /**
   * Quotes untrusted {@code text} for a message: truncated, on one line, without control
   * characters.
   */
  public static String quoteString(String text) {
    return abbreviateText(new JsonPrimitive(text).toString());
  }

  public Set<String> getKeys() {
    return json.keySet();
  }

  public Config getObject(String key) {
    if (json.get(key) instanceof JsonObject object) {
      return new Config(name, key, object);
    }
    throw createException(key, "expected an object");
  }

  public List<JsonElement> getList(String key) {
    if (!isList(key)) {
      throw createException(key, "expected a list");
    }
    return json.getAsJsonArray(key).asList();
  }

  private String parseString(String key, @Nullable JsonElement element) {
    if (element instanceof JsonPrimitive value && value.isString()) {
      return value.getAsString();
    }
    throw createException(key, "expected a string");
  }

  private double parseDouble(String key, @Nullable JsonElement element) {
    if (element instanceof JsonPrimitive value
        && value.isNumber()
        && Double.isFinite(value.getAsDouble())) {
      return value.getAsDouble();
    }
    throw createException(key, "expected a finite number");
  }

  private long parseLong(String key, @Nullable JsonElement element, long min, long max) {
    double value =
        element instanceof JsonPrimitive primitive && primitive.isNumber()
            ? primitive.getAsDouble()
            : Double.NaN;
    if (!(value >= (double) min && value <= (double) max && value == Math.rint(value))) {
      throw createException(key, "expected an integer from " + min + " to " + max);
    }
    return (long) value;
  }

  private static String abbreviateText(String text) {
    String truncatedText =
        text.length() > MAX_QUOTED_CHARS ? text.substring(0, MAX_QUOTED_CHARS) + "..." : text;
    return truncatedText.replaceAll("\\p{Cc}", "?");
  }
}
