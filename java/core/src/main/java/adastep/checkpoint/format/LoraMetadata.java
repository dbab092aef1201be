package adastep.checkpoint.format;

import java.nio.charset.StandardCharsets;

/** The PEFT settings that diffusers stores in the header of a LoRA's safetensors file. */
final class LoraMetadata {
  private static final String HEADER_KEY = "lora_adapter_metadata";

  private final Config settings;

  LoraMetadata(MappedFile file) {
    String json = "{}";
    if (file.name.endsWith(".safetensors")) {
      Config header = Safetensors.readHeader(file);
      if (header.hasValue(Safetensors.METADATA_KEY)) {
        Config metadata = header.getObject(Safetensors.METADATA_KEY);
        json = metadata.hasValue(HEADER_KEY) ? metadata.getString(HEADER_KEY) : json;
      }
    }
    settings = Config.parse(file.name + ", " + HEADER_KEY, json.getBytes(StandardCharsets.UTF_8));
  }

  /** Returns the factor of a layer's update: alpha over its {@code rank}, or 1 without an alpha. */
  double computeScale(String component, String layerId, int rank) {
    // A file of one component may have no prefixes.
    String prefix = settings.hasValue("lora_alpha") ? "" : component + ".";
    double alpha = settings.getDouble(prefix + "lora_alpha", rank);
    if (settings.hasValue(prefix + "alpha_pattern")) {
      Config alphas = settings.getObject(prefix + "alpha_pattern");
      for (String pattern : alphas.getKeys()) {
        if (!pattern.matches("[\\w.]+")) {
          throw alphas.createException(pattern, "regular expressions are not implemented");
        }
      }
      // As in PEFT, the first pattern that is a suffix of the layer's name applies.
      alpha =
          alphas.getKeys().stream()
              .filter(pattern -> ("_" + layerId).endsWith("_" + LoraKey.toLayerId(pattern)))
              .findFirst()
              .map(pattern -> alphas.getDouble(pattern, 0))
              .orElse(alpha);
    }
    return alpha / (settings.getBoolean(prefix + "use_rslora", false) ? Math.sqrt(rank) : rank);
  }
}
