package adastep.pipeline.text;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import adastep.BadInputException;
import adastep.pipeline.CodecFixture;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * The system property {@code adastep.tokenizerFixtures} names a directory of fixtures from {@code
 * bench/peers/tokenizer_fixtures.py} that replace the committed fixtures.
 */
class ClipTokenizerTest {
  private static final String VOCABULARY =
      """
      {"a": 0, "b</w>": 1, "ab</w>": 2, "<|startoftext|>": 3, "<|endoftext|>": 4}\
      """;
  private static final Map<String, String> FILES =
      Map.of("vocab.json", VOCABULARY, "merges.txt", "#version: 0.2\r\na b</w>\r\n");

  record Case(String text, List<Integer> ids, int truncatedCount) {}

  record Recording(Map<String, String> files, List<Case> cases) {}

  @TestFactory
  List<DynamicTest> matchesTransformers() throws IOException {
    Map<String, Recording> recordings =
        CodecFixture.loadFixtures(
            "adastep.tokenizerFixtures",
            "text",
            List.of("special-tokens-map", "added-tokens-decoder", "tokenizer-json"),
            Recording.class);
    assertThat(recordings).isNotEmpty();
    return recordings.entrySet().stream()
        .map(entry -> dynamicTest(entry.getKey(), () -> checkRecording(entry.getValue())))
        .toList();
  }

  @Test
  void mapsMissingByteToUnknownToken() {
    assertThat(createTokenizer(FILES).tokenize("AB acb").ids()).containsExactly(3, 2, 0, 4, 1, 4);
  }

  @Test
  void readsBothFileFormsAlike() {
    String json = "{\"model\": {\"vocab\": %s, \"merges\": [%s]}}";
    int expectedHash = createTokenizer(FILES).computeHash();
    for (String merge : List.of("\"a b</w>\"", "[\"a\", \"b</w>\"]")) {
      ClipTokenizer tokenizer =
          createTokenizer(Map.of("tokenizer.json", json.formatted(VOCABULARY, merge)));
      assertThat(tokenizer.tokenize("ab").ids()).startsWith(3, 2, 4);
      assertThat(tokenizer.computeHash()).isEqualTo(expectedHash);
    }
    assertThat(
            createTokenizer(Map.of("tokenizer.json", json.formatted(VOCABULARY, ""))).computeHash())
        .isNotEqualTo(expectedHash);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      textBlock =
          """
          vocab.json; {"a": 5}; vocab_size is 5
          vocab.json; {"a": "b"}; vocab.json: invalid
          vocab.json; {"a": null}; vocab.json: invalid
          vocab.json; [1]; vocab.json: invalid
          vocab.json; {"a"; vocab.json: invalid
          vocab.json; version https://git-lfs.github.com/spec/v1; git lfs pull
          merges.txt; a a; merge 1 must be two tokens
          merges.txt; a; merge 1 must be two tokens
          tokenizer.json; {}; model is missing
          tokenizer.json; {"model": {"type": "WordPiece"}}; must be BPE
          added_tokens.json; {"<toy>": 5}; <toy>
          special_tokens_map.json; {"pad_token": "!"}; special token "!" is not in
          special_tokens_map.json; {"pad_token": {"content": "a", "single_word": true}}; single_word
          tokenizer_config.json; {"model_max_length": 7}; max_position_embeddings is 6
          tokenizer_config.json; {"padding_side": "left"}; padding_side
          tokenizer_config.json; {"truncation_side": "left"}; truncation_side
          tokenizer_config.json; {"split_special_tokens": true}; split_special_tokens
          tokenizer_config.json; {"tokenizer_class": "T5Tokenizer"}; T5Tokenizer
          """)
  void rejectsInvalidFile(String fileName, String content, String expectedMessage) {
    Map<String, String> files = new HashMap<>(FILES);
    files.put(fileName, content);
    assertThatThrownBy(() -> createTokenizer(files).tokenize(""))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(expectedMessage);
  }

  @Test
  void rejectsMissingMerges() {
    assertThatThrownBy(() -> createTokenizer(Map.of("vocab.json", VOCABULARY)).tokenize(""))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("vocab.json and merges.txt");
  }

  private static ClipTokenizer createTokenizer(Map<String, String> files) {
    return new ClipTokenizer(CodecFixture.openFiles(files), 6, 5);
  }

  private static void checkRecording(Recording recording) {
    ClipTokenizer tokenizer =
        new ClipTokenizer(CodecFixture.openFiles(recording.files()), 77, 49_408);
    List<Case> actual =
        recording.cases().stream()
            .map(expected -> {
              ClipTokenizer.Tokens tokens = tokenizer.tokenize(expected.text());
              return new Case(
                  expected.text(),
                  Arrays.stream(tokens.ids()).boxed().toList(),
                  tokens.truncatedCount());
            })
            .toList();
    assertThat(actual).isNotEmpty();
    for (int i = 0; i < actual.size(); i++) {
      assertThat(actual.get(i)).isEqualTo(recording.cases().get(i));
    }
  }
}
