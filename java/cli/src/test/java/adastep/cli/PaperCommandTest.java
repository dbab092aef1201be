package adastep.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class PaperCommandTest {
  @Test
  void rendersAllFiguresInOnePage(@TempDir Path directory) throws Exception {
    Path pageFile = directory.resolve("paper.html");
    JsonObject result =
        CommandResult.of("paper", "--device=cpu", "--count=2", "--json", "--out", pageFile)
            .parseJson();

    JsonObject meanEntry = result.getAsJsonArray("printed").get(0).getAsJsonObject();
    assertThat(meanEntry.get("ours").getAsDouble())
        .isCloseTo(meanEntry.get("paper").getAsDouble(), within(0.005));
    JsonArray panels = result.getAsJsonArray("figure5");
    assertThat(panels.get(1).getAsJsonObject().get("timesteps"))
        .isNotEqualTo(panels.get(0).getAsJsonObject().get("timesteps"));

    String html = Files.readString(pageFile);
    assertThat(html)
        .contains("26.866", "18.333", "15.467", "5.771", "800,600,400,200,0")
        .doesNotContain("<script", "NaN");
    assertThat(html.split("<svg viewBox", -1)).hasSize(1 + 10);
    assertThat(html.split("<img src=\"data:image/png", -1)).hasSize(1 + 5);
  }

  @Test
  void rejectsNegativeCount() {
    CommandResult.of("paper", "--count=-3").assertRejected("got -3");
  }

  @Test
  void rejectsOutputEqualToData(@TempDir Path directory) {
    Path dataFile = directory.resolve("data.npy");
    CommandResult.of("sample", "--steps=1", "--count=2", "--out", dataFile).assertSucceeded();

    CommandResult.of("paper", "--count=2", "--data", dataFile, "--out", dataFile)
        .assertRejected("also the input");
  }
}
