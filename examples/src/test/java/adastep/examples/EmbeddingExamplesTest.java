package adastep.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class EmbeddingExamplesTest {
  private static final Path PIPELINE_FIXTURE =
      Path.of(
          System.getProperty("adastep.root", ".."),
          "java/core/src/test/resources/adastep/pipeline/latent-fixtures/sd.json");

  @Test
  void bulkSamplingWritesOnePngPerSample(@TempDir Path outputDirectory) {
    BulkSampling.main(new String[] {"mnist", "500", "3", outputDirectory.toString()});
    assertThat(outputDirectory.toFile().list())
        .containsExactlyInAnyOrder("000000.png", "000001.png", "000002.png");
  }

  @Test
  void serviceReturnsDeterministicImagePerIndex() throws Exception {
    try (ImageService service = new ImageService("mnist", 0)) {
      byte[] png = sendGetRequest(service, "/7.png").body();
      assertThat(ImageIO.read(new ByteArrayInputStream(png)).getWidth()).isEqualTo(28);
      assertThat(png)
          .isEqualTo(sendGetRequest(service, "/7.png").body())
          .isNotEqualTo(sendGetRequest(service, "/8.png").body());
      assertThat(sendGetRequest(service, "/seven.png").statusCode()).isEqualTo(404);
    }
  }

  @Test
  void promptServiceReturnsDeterministicImagePerPrompt(@TempDir Path directory) throws Exception {
    JsonObject fixture =
        JsonParser.parseString(Files.readString(PIPELINE_FIXTURE)).getAsJsonObject();
    for (Map.Entry<String, JsonElement> file : fixture.getAsJsonObject("files").entrySet()) {
      Path path = directory.resolve(file.getKey());
      Files.createDirectories(path.getParent());
      Files.writeString(path, file.getValue().getAsString());
    }
    try (PromptService service = new PromptService("seeded:" + directory, 0)) {
      byte[] png = postPrompt(service, "a cat").body();
      assertThat(ImageIO.read(new ByteArrayInputStream(png)).getWidth()).isEqualTo(16);
      HttpResponse<byte[]> otherResponse = postPrompt(service, "a dog on a long road");
      assertThat(otherResponse.headers().firstValue("Prompt-Truncated")).hasValue("true");
      assertThat(png)
          .isNotEqualTo(otherResponse.body())
          .isEqualTo(postPrompt(service, "a cat").body());
    }
  }

  @Test
  void lossBetweenIndependentUnitNoisesIsTwo() {
    assertThat(OwnBuffers.computeLosses(3, 10_000))
        .containsExactly(new float[] {2, 2, 2}, within(0.12f));
  }

  private static HttpResponse<byte[]> postPrompt(PromptService service, String prompt)
      throws Exception {
    HttpRequest request =
        HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + service.getPort()))
            .POST(HttpRequest.BodyPublishers.ofString(prompt))
            .build();
    return HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofByteArray());
  }

  private static HttpResponse<byte[]> sendGetRequest(ImageService service, String path)
      throws Exception {
    HttpRequest request =
        HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + service.getPort() + path)).build();
    return HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofByteArray());
  }
}
