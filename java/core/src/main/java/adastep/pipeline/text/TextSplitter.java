package adastep.pipeline.text;

import adastep.pipeline.text.TokenizerFiles.AddedToken;
import java.text.Normalizer;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Splits text into added tokens and normalized words, as transformers does for CLIP. */
final class TextSplitter {
  private static final Pattern WHITESPACE = Pattern.compile("\\p{IsWhite_Space}+");

  /** The groups match a special token that only normalization revealed, which is three words. */
  private static final Pattern WORD =
      Pattern.compile(
          "(<\\|)((?:start|end)oftext)(\\|>)|'(?:[stmd]|re|ve|ll)|\\p{L}+|\\p{N}|[^ \\p{L}\\p{N}]+");

  private final TokenMatcher rawTokens;
  private final TokenMatcher normalizedTokens;

  TextSplitter(TokenizerFiles files) {
    Map<String, Integer> rawIds = new HashMap<>();
    Map<String, Integer> normalizedIds = new HashMap<>();
    for (AddedToken token : files.getAddedTokens()) {
      if (token.isNormalized()) {
        normalizedIds.putIfAbsent(normalizeText(token.content()), files.getTokenId(token));
      } else {
        rawIds.put(token.content(), files.getTokenId(token));
      }
    }
    rawTokens = new TokenMatcher(rawIds);
    normalizedTokens = new TokenMatcher(normalizedIds);
  }

  /** Passes each added token's ID to {@code idSink} and each word to {@code wordSink}, in order. */
  void splitText(String text, IntConsumer idSink, Consumer<String> wordSink) {
    rawTokens.splitText(
        text,
        idSink,
        rawText ->
            normalizedTokens.splitText(
                normalizeText(rawText), idSink, part -> splitWords(part, wordSink)));
  }

  private static void splitWords(String text, Consumer<String> wordSink) {
    for (Matcher matcher = WORD.matcher(text); matcher.find(); ) {
      if (matcher.group(1) == null) {
        wordSink.accept(matcher.group());
      } else {
        for (int group = 1; group <= matcher.groupCount(); group++) {
          wordSink.accept(matcher.group(group));
        }
      }
    }
  }

  /** Lowercases each character without its context, so a word never gets a final sigma. */
  private static String normalizeText(String text) {
    String composed = Normalizer.normalize(text, Normalizer.Form.NFC);
    return WHITESPACE.matcher(composed).replaceAll(" ").replace('Σ', 'σ').toLowerCase(Locale.ROOT);
  }

  /** Finds the leftmost, and then longest, of a set of tokens. */
  private static final class TokenMatcher {
    private static final String NO_MATCH = "(?!)";

    private final Map<String, Integer> ids;
    private final Pattern pattern;

    TokenMatcher(Map<String, Integer> ids) {
      this.ids = ids;
      String alternatives =
          ids.keySet().stream()
              .filter(token -> !token.isEmpty())
              .sorted(Comparator.comparingInt(String::length).reversed())
              .map(Pattern::quote)
              .collect(Collectors.joining("|"));
      pattern = Pattern.compile(alternatives.isEmpty() ? NO_MATCH : alternatives);
    }

    void splitText(String text, IntConsumer idSink, Consumer<String> textSink) {
      int start = 0;
      for (Matcher matcher = pattern.matcher(text); matcher.find(); start = matcher.end()) {
        textSink.accept(text.substring(start, matcher.start()));
        idSink.accept(Objects.requireNonNull(ids.get(matcher.group())));
      }
      textSink.accept(text.substring(start));
    }
  }
}
