package adastep.pipeline.text;

import com.knuddels.jtokkit.Encodings;
import com.knuddels.jtokkit.api.Encoding;
import com.knuddels.jtokkit.api.GptBytePairEncodingParams;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Applies CLIP's byte-pair merges to a word, with JTokkit.
 *
 * <p>The library ranks a pair by its concatenation, which is equivalent for the merges that BPE
 * training produces. It has no end-of-word suffix, so a space, which no word contains, represents
 * {@code </w>}, and the first merges join it to the word's last byte.
 */
final class WordEncoder {
  private static final String NAME = "clip";
  private static final String END_OF_WORD = "</w>";
  private static final Pattern WHOLE_TEXT = Pattern.compile(".+", Pattern.DOTALL);
  private static final int BYTE_COUNT = 256;

  /**
   * The bytes that a vocabulary spells as U+0100, U+0101 and so on. The others spell themselves.
   */
  private static final String UNPRINTABLE_BYTES =
      IntStream.range(0, BYTE_COUNT)
          .filter(value -> value <= ' ' || (value >= 0x7f && value <= 0xa0) || value == 0xad)
          .mapToObj(Character::toString)
          .collect(Collectors.joining());

  private static final char SPACE_SYMBOL = toSymbol(' ');

  private final Encoding encoding;
  private final int[] idsByRank;

  /**
   * Creates an encoder.
   *
   * @param mergedTokens the result of each merge, in order of priority
   * @param unknownId the ID of a byte that {@code vocabulary} lacks
   */
  WordEncoder(Map<String, Integer> vocabulary, List<String> mergedTokens, int unknownId) {
    List<String> tokens = new ArrayList<>();
    for (String suffix : List.of("", END_OF_WORD)) {
      IntStream.range(0, BYTE_COUNT).forEach(value -> tokens.add(toSymbol(value) + suffix));
    }
    Set<String> knownTokens = new HashSet<>(tokens);
    for (String token : mergedTokens) {
      if (token.indexOf(SPACE_SYMBOL) < 0 && knownTokens.add(token)) {
        tokens.add(token);
      }
    }
    IdentityHashMap<byte[], Integer> ranks = new IdentityHashMap<>(tokens.size());
    tokens.forEach(token -> ranks.put(toBytes(token), ranks.size()));
    idsByRank =
        tokens.stream().mapToInt(token -> vocabulary.getOrDefault(token, unknownId)).toArray();
    encoding =
        Encodings.newLazyEncodingRegistry()
            .registerGptBytePairEncoding(
                new GptBytePairEncodingParams(NAME, WHOLE_TEXT, ranks, Map.of()))
            .getEncoding(NAME)
            .orElseThrow();
  }

  /** Returns the token IDs of {@code word}, which is not empty and has no space. */
  IntStream encodeWord(String word) {
    return Arrays.stream(encoding.encodeOrdinary(word + " ").toArray())
        .map(rank -> idsByRank[rank]);
  }

  private static char toSymbol(int byteValue) {
    int index = UNPRINTABLE_BYTES.indexOf(byteValue);
    return (char) (index < 0 ? byteValue : BYTE_COUNT + index);
  }

  /** A character that spells no byte becomes 0xff, which never occurs in UTF-8. */
  private static byte[] toBytes(String token) {
    char[] symbols =
        (token.endsWith(END_OF_WORD)
                ? token.substring(0, token.length() - END_OF_WORD.length()) + " "
                : token)
            .toCharArray();
    for (int i = 0; i < symbols.length; i++) {
      int index = symbols[i] - BYTE_COUNT;
      if (index >= 0) {
        symbols[i] = index < UNPRINTABLE_BYTES.length() ? UNPRINTABLE_BYTES.charAt(index) : 0xff;
      }
    }
    return new String(symbols).getBytes(StandardCharsets.ISO_8859_1);
  }
}
