package adastep.pipeline;

import adastep.Progress;
import adastep.checkpoint.format.Config;
import adastep.checkpoint.format.MappedFile;
import adastep.checkpoint.format.SeededTensors;
import adastep.checkpoint.format.WeightsFile;
import adastep.model.Shape;
import adastep.nn.vae.AutoencoderConfig;
import adastep.pipeline.text.PromptEncoder;
import adastep.pipeline.text.TextComponent;
import com.google.gson.Gson;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * The outputs that {@code bench/peers/codec_fixtures.py} records, for either an {@code autoencoder}
 * or a pipeline's {@code text} encoders. Tensors are in Base64.
 */
public record CodecFixture(long seed, Autoencoder autoencoder, Text text) {
  public record Autoencoder(
      JsonObject config, int count, List<Integer> latentShape, String decoded, String encoded) {
    public AutoencoderConfig parseConfig() {
      return new AutoencoderConfig(toConfig(config));
    }

    public Shape getLatentShape() {
      return new Shape(latentShape, true);
    }
  }

  public record Text(
      List<Component> components, PromptEncoder.Output output, List<Prompt> prompts) {}

  /** {@code weights} is the path of a complete CLIP model, or null for seeded weights. */
  public record Component(JsonObject config, Map<String, String> tokenizerFiles, String weights) {
    public TextComponent openComponent(long seed) {
      return new TextComponent(
          toConfig(config),
          () ->
              weights == null
                  ? new SeededTensors(seed)
                  : WeightsFile.open(weights, name -> name.matches("(vis|logit).*"), Progress.NONE),
          openFiles(tokenizerFiles));
    }
  }

  public record Prompt(String text, String hiddenStates, String pooled, int truncatedTokenCount) {}

  public static CodecFixture loadResource(String name) {
    return readResource("codecs/" + name, CodecFixture.class);
  }

  /**
   * Reads the files in the directory that the system property {@code property} names, or without it
   * the resources {@code names} in {@code resourceDirectory}.
   */
  public static <T> Map<String, T> loadFixtures(
      String property, String resourceDirectory, List<String> names, Class<T> type)
      throws IOException {
    Map<String, T> fixtures = new TreeMap<>();
    String directory = System.getProperty(property);
    if (directory == null) {
      names.forEach(name -> fixtures.put(name, readResource(resourceDirectory + "/" + name, type)));
      return fixtures;
    }
    try (Stream<Path> files = Files.list(Path.of(directory))) {
      for (Path file : files.toList()) {
        fixtures.put(
            file.getFileName().toString(), new Gson().fromJson(Files.readString(file), type));
      }
    }
    return fixtures;
  }

  /** Returns uniform values of unit variance. */
  public static float[] generateInput(long seed, String name, int elementCount) {
    return new SeededTensors(seed).takeTensor(name, elementCount, 1).readValues();
  }

  public static Function<String, MappedFile> openFiles(Map<String, String> textByName) {
    return name ->
        textByName.containsKey(name)
            ? MappedFile.of(name, textByName.get(name).getBytes(StandardCharsets.UTF_8))
            : null;
  }

  public static Config toConfig(JsonObject json) {
    return Config.parse("config.json", json.toString().getBytes(StandardCharsets.UTF_8));
  }

  private static <T> T readResource(String name, Class<T> type) {
    try (InputStream in = CodecFixture.class.getResourceAsStream(name + ".json")) {
      return new Gson().fromJson(new String(in.readAllBytes(), StandardCharsets.UTF_8), type);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
