package adastep.checkpoint.hub;

import adastep.checkpoint.format.Config;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The components of a latent pipeline's {@code model_index.json}, other than its denoiser and
 * scheduler.
 *
 * @param textEncoders in the order in which their hidden states are concatenated
 */
public record PipelineIndex(
    Config json, Kind kind, Component autoencoder, List<Component> textEncoders) {

  /** The supported pipeline classes, grouped by how they condition the denoiser. */
  @SuppressWarnings("ImmutableEnumChecker") // List.of is immutable.
  public enum Kind {
    /** An autoencoder and a denoiser without text. It is the default for a missing class name. */
    LATENT(1, List.of("LDMPipeline", "DDPMPipeline", "DDIMPipeline")),
    DIT(4, List.of("DiTPipeline")),
    STABLE_DIFFUSION(
        7.5,
        List.of(
            "StableDiffusionPipeline",
            "StableDiffusionImg2ImgPipeline",
            "StableDiffusionInpaintPipeline")),
    SDXL(
        5,
        List.of(
            "StableDiffusionXLPipeline",
            "StableDiffusionXLImg2ImgPipeline",
            "StableDiffusionXLInpaintPipeline"));

    private final double defaultGuidance;
    private final List<String> classNames;

    Kind(double defaultGuidance, List<String> classNames) {
      this.defaultGuidance = defaultGuidance;
      this.classNames = classNames;
    }

    private static Kind of(Config json) {
      String className =
          json.getChoice(
              "_class_name",
              Stream.of(values()).flatMap(kind -> kind.classNames.stream()).toArray(String[]::new));
      return Stream.of(values())
          .filter(kind -> kind.classNames.contains(className))
          .findAny()
          .orElseThrow();
    }
  }

  /** Keys whose class the component's own config names, or that only the safety checker uses. */
  private static final List<String> UNCHECKED_KEYS =
      List.of(
          "unet",
          "transformer",
          "scheduler",
          "vae",
          "vqvae",
          "safety_checker",
          "feature_extractor");

  private static final List<String> ENCODER_CLASSES =
      List.of("CLIPTextModel", "CLIPTextModelWithProjection");
  private static final List<String> TOKENIZER_CLASSES =
      List.of("CLIPTokenizer", "CLIPTokenizerFast");

  /** Returns whether the pipeline {@code json} has a decoder. */
  static boolean isLatent(Config json) {
    return Stream.of("vqvae", "vae", "movq").anyMatch(key -> hasComponent(json, key));
  }

  /** Validates the latent pipeline {@code json}, and reads its components' configs. */
  static PipelineIndex read(Repository repository, Config json) {
    Kind kind = Kind.of(json);
    Map<String, List<String>> textClasses =
        switch (kind) {
          case LATENT, DIT -> Map.of();
          case STABLE_DIFFUSION ->
              Map.of("text_encoder", ENCODER_CLASSES, "tokenizer", TOKENIZER_CLASSES);
          case SDXL ->
              Map.of(
                  "text_encoder", ENCODER_CLASSES,
                  "tokenizer", TOKENIZER_CLASSES,
                  "text_encoder_2", ENCODER_CLASSES,
                  "tokenizer_2", TOKENIZER_CLASSES);
        };
    for (String key : json.getKeys()) {
      if (hasComponent(json, key) && !UNCHECKED_KEYS.contains(key)) {
        checkComponentClass(json, key, textClasses.getOrDefault(key, List.of()));
      }
    }
    String requiredEncoder = kind == Kind.SDXL ? "text_encoder_2" : "text_encoder";
    if (!textClasses.isEmpty() && !hasComponent(json, requiredEncoder)) {
      throw json.createException(requiredEncoder, "the pipeline requires it to encode prompts");
    }
    return new PipelineIndex(
        json,
        kind,
        Component.read(repository, hasComponent(json, "vqvae") ? "vqvae" : "vae"),
        Stream.of("text_encoder", "text_encoder_2")
            .filter(key -> hasComponent(json, key))
            .map(key -> Component.read(repository, key))
            .toList());
  }

  /** Returns the directory of the tokenizer that belongs to {@code textEncoder}. */
  public static String getTokenizerDirectory(Component textEncoder) {
    return textEncoder.directory().replace("text_encoder", "tokenizer");
  }

  public boolean hasSafetyChecker() {
    return hasComponent(json, "safety_checker");
  }

  /** Returns the default {@code guidance_scale} of the pipeline class. */
  public double getDefaultGuidance() {
    boolean isSdxlInpainting =
        kind == Kind.SDXL && json.getString("_class_name").contains("Inpaint");
    return isSdxlInpainting ? Kind.STABLE_DIFFUSION.defaultGuidance : kind.defaultGuidance;
  }

  /** Returns the ratio of an image's side to that of its latents. */
  public int getDownsamplingFactor() {
    Config config = autoencoder.config();
    int blockCount =
        config.hasValue("block_out_channels") ? config.getList("block_out_channels").size() : 1;
    return 1 << Math.clamp(blockCount - 1, 0, 16);
  }

  /** Stable Diffusion's constructors correct these keys of early scheduler configs. */
  Config correctSchedulerConfig(Config schedulerConfig) {
    if (kind != Kind.STABLE_DIFFUSION) {
      return schedulerConfig;
    }
    Config correctedConfig = schedulerConfig.withValue("steps_offset", 1);
    return json.getString("_class_name").contains("Inpaint")
        ? correctedConfig
        : correctedConfig.withValue("clip_sample", false);
  }

  /** Stable Diffusion's constructors also correct the size that diffusers before 0.9 stored. */
  Config correctDenoiserConfig(Config config) {
    boolean hasWrongSize =
        kind == Kind.STABLE_DIFFUSION
            && config.hasValue("_diffusers_version")
            && config.getString("_diffusers_version").matches("0\\.[0-8](\\..*)?")
            && !config.isList("sample_size")
            && config.getDouble("sample_size", 64) < 64;
    return hasWrongSize ? config.withValue("sample_size", 64) : config;
  }

  private static void checkComponentClass(Config json, String key, List<String> classNames) {
    if (classNames.isEmpty()) {
      throw json.createException(key, "that component is not implemented");
    }
    if (!classNames.contains(json.getStrings(key).getLast())) {
      throw json.createException(
          key, "that class is not implemented; supported: " + String.join(", ", classNames));
    }
  }

  private static boolean hasComponent(Config json, String key) {
    return !key.startsWith("_")
        && json.isList(key)
        && json.getList(key).stream().anyMatch(element -> !element.isJsonNull());
  }
}
