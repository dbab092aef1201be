package adastep.data;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.testing.Fuzzing;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;

class FuzzTest {
  @Test
  void readsOrRejectsMutatedData() throws IOException {
    Fuzzing.checkMutations(DataFuzzTarget.createSeeds(), 800, DataFuzzTarget::fuzzerTestOneInput);
  }

  @Test
  void readsOrRejectsMutatedTables() {
    Fuzzing.checkMutations(TableFuzzTarget.createSeeds(), 600, TableFuzzTarget::fuzzerTestOneInput);
  }

  @Test
  void detectsParserWithoutBoundsCheck() {
    List<byte[]> seeds = List.of(new byte[] {1, 0});
    assertThatThrownBy(() -> Fuzzing.checkMutations(seeds, 100, input -> input[input[0]]++))
        .hasCauseInstanceOf(ArrayIndexOutOfBoundsException.class);
  }
}
