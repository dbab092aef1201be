package adastep.checkpoint.format;

import adastep.testing.Fuzzing;
import java.io.IOException;
import org.junit.jupiter.api.Test;

class ParserMutationTest {
  @Test
  void handlesMutatedSafetensors() {
    SafetensorsFuzzTarget.createSeeds()
        .forEach(seed -> Safetensors.readTensors(MappedFile.of("seed", seed)));
    Fuzzing.checkMutations(
        SafetensorsFuzzTarget.createSeeds(), 3000, SafetensorsFuzzTarget::fuzzerTestOneInput);
  }

  @Test
  void handlesMutatedPickles() throws IOException {
    for (byte[] seed : PickleFuzzTarget.createSeeds()) {
      PickleFuzzTarget.parseWeights(seed);
    }
    Fuzzing.checkMutations(
        PickleFuzzTarget.createSeeds(), 2000, PickleFuzzTarget::fuzzerTestOneInput);
  }
}
