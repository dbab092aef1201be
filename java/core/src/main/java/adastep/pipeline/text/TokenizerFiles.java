package adastep.pipeline.text;

import adastep.BadInputException;
import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.MappedFile;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.SequencedMap;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The contents of a CLIP tokenizer's directory, with transformers' precedence among its files. Like
 * transformers, it reads only the vocabulary, merges and added tokens of {@code tokenizer.json}.
 */
final class TokenizerFiles {
  static final String CONFIG_NAME = "tokenizer_config.json";

  /** CLIP's {@code tokenizer.json} has 3.6 MB. */
  private static final int MAX_FILE_BYTES = 32 << 20;

  /** In transformers' order. If roles share a token, the last role's options apply. */
  private static final List<String> ROLES =
      List.of("bos_token", "eos_token", "unk_token", "pad_token");

  /**
   * A token that is matched before the text is split into words.
   *
   * @param isNormalized whether it is matched after normalization, and thus in any case
   */
  record AddedToken(String content, boolean isNormalized) {}

  final Map<String, Integer> vocabulary = new HashMap<>();

  /** The result of each merge, in order of priority. */
  final List<String> mergedTokens = new ArrayList<>();

  private final Function<String, @Nullable MappedFile> files;
  private final int vocabularySize;
  private final Map<String, AddedToken> addedTokens = new LinkedHashMap<>();
  private final Map<String, Integer> addedTokenIds = new HashMap<>();

  /** The tokens by role, such as {@code pad_token}. */
  private final SequencedMap<String, AddedToken> specialTokens = new LinkedHashMap<>();

  private boolean hasAddedTokensInConfig;

  /** Reads {@code files}, and rejects a token ID of {@code vocabularySize} or more. */
  TokenizerFiles(Function<String, @Nullable MappedFile> files, int vocabularySize) {
    this.files = files;
    this.vocabularySize = vocabularySize;
    for (String role : ROLES) {
      String content = role.equals("bos_token") ? "<|startoftext|>" : "<|endoftext|>";
      specialTokens.put(role, new AddedToken(content, false));
    }
    readJson(CONFIG_NAME, this::parseConfig);
    if (!hasAddedTokensInConfig) {
      readJson("special_tokens_map.json", this::parseSpecialTokens);
      readJson("added_tokens.json", this::parseAddedTokenIds);
    }
    if (!readJson("tokenizer.json", this::parseTokenizer)
        && !(readJson("vocab.json", this::parseVocabulary)
            && readText("merges.txt", this::parseMergeLines))) {
      throw new BadInputException(
          "the tokenizer has no vocabulary: expected tokenizer.json, or vocab.json and merges.txt");
    }
    specialTokens
        .reversed()
        .values()
        .forEach(token -> addedTokens.putIfAbsent(token.content(), token));
  }

  /** Returns a hash of the tokens, IDs and merges, which is the same in every process. */
  int computeHash() {
    Map<String, Integer> ids = new HashMap<>(addedTokenIds);
    ids.putAll(vocabulary);
    int idHash = 0;
    for (Map.Entry<String, Integer> entry : ids.entrySet()) {
      idHash += entry.getKey().hashCode() * (2 * entry.getValue() + 1);
    }
    return 31 * idHash + mergedTokens.hashCode();
  }

  List<AddedToken> getAddedTokens() {
    return List.copyOf(addedTokens.values());
  }

  /** Returns the ID of the token whose {@code role} is, for example, {@code pad_token}. */
  int getSpecialTokenId(String role) {
    return getTokenId(Objects.requireNonNull(specialTokens.get(role)));
  }

  int getTokenId(AddedToken token) {
    Integer id = vocabulary.getOrDefault(token.content(), addedTokenIds.get(token.content()));
    if (id == null) {
      throw new BadInputException(
          "the tokenizer's special token %s is not in its vocabulary"
              .formatted(Config.quoteString(token.content())));
    }
    return id;
  }

  private void parseConfig(JsonObject json) {
    parseSpecialTokens(json);
    if (json.get("added_tokens_decoder") instanceof JsonObject tokensById) {
      hasAddedTokensInConfig = true;
      tokensById.asMap().forEach((id, token) -> addToken(parseToken(token), Long.parseLong(id)));
    }
  }

  private void parseSpecialTokens(JsonObject json) {
    for (String role : ROLES) {
      if (json.has(role) && !json.get(role).isJsonNull()) {
        specialTokens.put(role, parseToken(json.get(role)));
      }
    }
    for (String key : List.of("additional_special_tokens", "extra_special_tokens")) {
      if (json.get(key) instanceof JsonArray tokens) {
        for (JsonElement element : tokens) {
          AddedToken token = parseToken(element);
          specialTokens.put(key + ":" + token.content(), token);
        }
      }
    }
  }

  private void parseAddedTokenIds(JsonObject json) {
    for (Map.Entry<String, JsonElement> entry : json.entrySet()) {
      boolean isSpecial =
          specialTokens.values().stream().anyMatch(token -> token.content().equals(entry.getKey()));
      addToken(new AddedToken(entry.getKey(), !isSpecial), entry.getValue().getAsLong());
    }
  }

  private void parseTokenizer(JsonObject json) {
    JsonObject model = getMember(json, "model").getAsJsonObject();
    if (model.has("type") && !model.get("type").getAsString().equals("BPE")) {
      throw new JsonParseException("model.type must be BPE; got " + model.get("type"));
    }
    parseVocabulary(getMember(model, "vocab").getAsJsonObject());
    for (JsonElement merge : getMember(model, "merges").getAsJsonArray()) {
      addMerge(
          merge instanceof JsonArray parts
              ? parts.asList().stream().map(JsonElement::getAsString).toList()
              : List.of(merge.getAsString().split(" ", -1)));
    }
    if (!hasAddedTokensInConfig && json.get("added_tokens") instanceof JsonArray tokens) {
      for (JsonElement token : tokens) {
        addToken(parseToken(token), getMember(token.getAsJsonObject(), "id").getAsLong());
      }
    }
  }

  private void parseVocabulary(JsonObject json) {
    json.asMap().forEach((token, id) -> vocabulary.put(token, checkId(token, id.getAsLong())));
  }

  private void parseMergeLines(String text) {
    text.lines()
        .filter(line -> !line.isEmpty() && !line.startsWith("#version"))
        .forEach(line -> addMerge(List.of(line.split(" ", -1))));
  }

  private void addMerge(List<String> parts) {
    if (parts.size() != 2
        || !vocabulary.containsKey(parts.getFirst())
        || !vocabulary.containsKey(parts.getLast())
        || !vocabulary.containsKey(parts.getFirst() + parts.getLast())) {
      throw new JsonParseException(
          "merge %d must be two tokens of the vocabulary that form a third; got %s"
              .formatted(mergedTokens.size() + 1, String.join(" ", parts)));
    }
    mergedTokens.add(parts.getFirst() + parts.getLast());
  }

  private void addToken(AddedToken token, long id) {
    addedTokens.put(token.content(), token);
    addedTokenIds.put(token.content(), checkId(token.content(), id));
  }

  private int checkId(String token, long id) {
    if (id < 0 || id >= vocabularySize) {
      throw new JsonParseException(
          "the text encoder's vocab_size is %d; got ID %d for token %s"
              .formatted(vocabularySize, id, token));
    }
    return (int) id;
  }

  /** Ignores {@code lstrip} and {@code rstrip}, since whitespace is never part of a word. */
  private static AddedToken parseToken(JsonElement element) {
    if (!(element instanceof JsonObject json)) {
      return new AddedToken(element.getAsString(), false);
    }
    String content = getMember(json, "content").getAsString();
    if (getBoolean(json, "single_word", false)) {
      throw new JsonParseException("single_word is not implemented; got it for token " + content);
    }
    return new AddedToken(
        content, getBoolean(json, "normalized", !getBoolean(json, "special", false)));
  }

  private static boolean getBoolean(JsonObject json, String key, boolean defaultValue) {
    return json.has(key) ? json.get(key).getAsBoolean() : defaultValue;
  }

  private static JsonElement getMember(JsonObject json, String key) {
    if (!json.has(key)) {
      throw new JsonParseException(key + " is missing");
    }
    return json.get(key);
  }

  private boolean readJson(String fileName, Consumer<JsonObject> parser) {
    return readText(
        fileName, text -> parser.accept(JsonParser.parseString(text).getAsJsonObject()));
  }

  /** Passes the text of {@code fileName} to {@code parser}, and returns whether the file exists. */
  private boolean readText(String fileName, Consumer<String> parser) {
    MappedFile file = files.apply(fileName);
    if (file == null) {
      return false;
    }
    try (file) {
      file.requireContent();
      if (file.getSize() > MAX_FILE_BYTES) {
        throw new JsonParseException("it exceeds the limit of 32 MiB");
      }
      ByteArrayOutputStream content = new ByteArrayOutputStream();
      file.forEachChunk(MAX_FILE_BYTES, content::writeBytes);
      parser.accept(content.toString(StandardCharsets.UTF_8));
      return true;
    } catch (JsonParseException
        | IllegalStateException
        | NumberFormatException
        | UnsupportedOperationException e) {
      // Gson reports a value of the wrong type with each of these.
      String reason = String.valueOf(e.getMessage()).lines().findFirst().orElse("");
      throw new BadInputException(
          file.getName() + ": invalid tokenizer file: " + Config.quoteString(reason), e);
    }
  }
}
