package adastep.checkpoint.format;

import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The meaning of a tensor's name in a LoRA file: in PEFT's, diffusers' older or Kohya's convention.
 *
 * @param component the pipeline's component, such as {@code unet}
 * @param layerId the result of {@link #toLayerId} for the layer that the tensor adapts
 */
record LoraKey(String component, String layerId, Role role) {
  enum Role {
    DOWN,
    UP,
    ALPHA
  }

  /** Groups: the layer, the factor, and a suffix that makes the key the layer's alpha. */
  private static final Pattern FACTOR_PATTERN =
      Pattern.compile(
          "(.+?)(?:_lora\\.|\\.lora[._]|\\.lora_linear_layer\\.)(down|up|A|B)(?:\\.default)?\\.weight(\\.alpha)?");

  private static final Pattern COMPONENT_PATTERN =
      Pattern.compile(
          "(?:(unet|transformer|text_encoder(?:_\\d)?)\\.|lora_(unet|te|te1|te2)_)(.+)");

  private static final Map<String, String> KOHYA_COMPONENTS =
      Map.of("unet", "unet", "te", "text_encoder", "te1", "text_encoder", "te2", "text_encoder_2");

  private static final String ALPHA_SUFFIX = ".alpha";

  /** Returns the meaning of {@code name}, or null if it is not a LoRA factor or alpha. */
  static @Nullable LoraKey parseName(String name) {
    Matcher factor = FACTOR_PATTERN.matcher(name);
    if (factor.matches()) {
      boolean isDown = factor.group(2).equals("down") || factor.group(2).equals("A");
      Role role = isDown ? Role.DOWN : Role.UP;
      return parseLayer(factor.group(1), factor.group(3) == null ? role : Role.ALPHA);
    }
    return name.endsWith(ALPHA_SUFFIX)
        ? parseLayer(name.substring(0, name.length() - ALPHA_SUFFIX.length()), Role.ALPHA)
        : null;
  }

  LoraKey withRole(Role newRole) {
    return new LoraKey(component, layerId, newRole);
  }

  /** Returns a name that is equal in all conventions. Kohya's has underscores in place of dots. */
  static String toLayerId(String layerName) {
    return layerName
        .replace(".processor.", ".")
        .replace('.', '_')
        .replaceFirst("^text_model_", "")
        .replaceFirst("_self_attn_to_(q|k|v|out)$", "_self_attn_$1_proj")
        .replaceFirst("_to_out$", "_to_out_0");
  }

  private static LoraKey parseLayer(String qualifiedName, Role role) {
    Matcher matcher = COMPONENT_PATTERN.matcher(qualifiedName);
    if (!matcher.matches()) {
      // A U-Net's own save methods write no prefix.
      return new LoraKey("unet", toLayerId(qualifiedName), role);
    }
    String component =
        matcher.group(1) != null
            ? matcher.group(1)
            : KOHYA_COMPONENTS.getOrDefault(matcher.group(2), "unet");
    return new LoraKey(component, toLayerId(matcher.group(3)), role);
  }
}
