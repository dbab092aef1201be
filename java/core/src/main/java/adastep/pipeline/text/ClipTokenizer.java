package adastep.pipeline.text;

import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.MappedFile;
import java.util.Arrays;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Converts a prompt to the token IDs that diffusers passes to CLIP. It reads the vocabulary on
 * first use, and is thread-safe.
 */
final class ClipTokenizer {
  /** transformers writes 1e30 as the {@code model_max_length} of a tokenizer without a limit. */
  private static final double UNLIMITED_LENGTH = 1e20;

  /**
   * A prompt's tokens.
   *
   * @param ids the start token, the prompt's tokens that fit, the end token and padding
   * @param truncatedCount the number of the prompt's tokens that do not fit
   */
  @SuppressWarnings("ArrayRecordComponent") // Instances are never compared or shared.
  record Tokens(int[] ids, int truncatedCount) {}

  private record Model(
      TextSplitter splitter,
      WordEncoder wordEncoder,
      int startId,
      int endId,
      int paddingId,
      int contentHash) {}

  private final Function<String, @Nullable MappedFile> files;
  private final int vocabularySize;
  private final int tokenCount;
  private @Nullable Model model;

  /** Creates a tokenizer for an encoder with {@code positionCount} and {@code vocabularySize}. */
  ClipTokenizer(
      Function<String, @Nullable MappedFile> files, int positionCount, int vocabularySize) {
    this.files = files;
    this.vocabularySize = vocabularySize;
    MappedFile configFile = files.apply(TokenizerFiles.CONFIG_NAME);
    tokenCount =
        configFile == null
            ? positionCount
            : validateConfig(Config.readFile(configFile), positionCount);
  }

  int getTokenCount() {
    return tokenCount;
  }

  /** Returns a hash that is the same for both file forms of a tokenizer. */
  int computeHash() {
    Model loadedModel = getOrLoadModel();
    return Arrays.hashCode(
        new int[] {
          tokenCount,
          loadedModel.startId,
          loadedModel.endId,
          loadedModel.paddingId,
          loadedModel.contentHash
        });
  }

  Tokens tokenize(String prompt) {
    Model loadedModel = getOrLoadModel();
    IntStream.Builder builder = IntStream.builder();
    loadedModel.splitter.splitText(
        prompt, builder, word -> loadedModel.wordEncoder.encodeWord(word).forEach(builder));
    int[] promptIds = builder.build().toArray();
    int keptCount = Math.min(promptIds.length, tokenCount - 2);
    int[] ids = new int[tokenCount];
    Arrays.fill(ids, loadedModel.paddingId);
    ids[0] = loadedModel.startId;
    System.arraycopy(promptIds, 0, ids, 1, keptCount);
    ids[keptCount + 1] = loadedModel.endId;
    return new Tokens(ids, promptIds.length - keptCount);
  }

  private synchronized Model getOrLoadModel() {
    if (model == null) {
      TokenizerFiles contents = new TokenizerFiles(files, vocabularySize);
      model =
          new Model(
              new TextSplitter(contents),
              new WordEncoder(
                  contents.vocabulary,
                  contents.mergedTokens,
                  contents.getSpecialTokenId("unk_token")),
              contents.getSpecialTokenId("bos_token"),
              contents.getSpecialTokenId("eos_token"),
              contents.getSpecialTokenId("pad_token"),
              contents.computeHash());
    }
    return model;
  }

  /** Returns the token count of a valid {@code json}. */
  private static int validateConfig(Config json, int positionCount) {
    json.getChoice("tokenizer_class", "CLIPTokenizer", "CLIPTokenizerFast");
    json.getChoice("padding_side", "right");
    json.getChoice("truncation_side", "right");
    if (json.getBoolean("split_special_tokens", false)) {
      throw json.createException("split_special_tokens", "that is not implemented");
    }
    String key = "model_max_length";
    if (!json.hasValue(key) || json.getDouble(key, 0) > UNLIMITED_LENGTH) {
      return positionCount;
    }
    if (json.getDouble(key, 0) > positionCount) {
      throw json.createException(
          key, "the text encoder's max_position_embeddings is " + positionCount);
    }
    return json.getInt(key, 2, positionCount);
  }
}
