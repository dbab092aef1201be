package adastep.cli;

import adastep.BadInputException;
import adastep.checkpoint.Checkpoint;
import adastep.checkpoint.format.CheckpointContents;
import adastep.checkpoint.format.Config;
import adastep.data.source.NoiseFile;
import adastep.io.FileErrors;
import java.io.File;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags that modify a checkpoint before it is loaded. */
final class CheckpointOptions {
  static final String[] FLAGS = {"--size", "--lora", "--variant"};

  private static final Pattern SIZE_PATTERN = Pattern.compile("(\\d{1,9})x(\\d{1,9})");
  private static final Pattern SCALED_LORA_PATTERN =
      Pattern.compile("(.+):([-+]?(?:\\d+\\.?\\d*|\\.\\d+))");

  @Option(
      names = "--size",
      paramLabel = "WxH",
      description = "The size of a sample, in pixels. Default: that of --noise, or the config's.")
  private @Nullable String sizeText;

  @Option(
      names = "--lora",
      paramLabel = "FILE[:SCALE]",
      description = "A LoRA in diffusers' format, merged at load. Repeatable. Default scale: 1.")
  private List<String> loraTexts = new ArrayList<>();

  @Option(
      names = "--variant",
      paramLabel = "V",
      description = "Prefer the weights files of this variant, such as fp16.")
  private @Nullable String variant;

  /** Returns the name of a flag that is set, if there is one. */
  Optional<String> findSetFlag() {
    return Optional.ofNullable(
        sizeText != null
            ? "--size"
            : variant != null ? "--variant" : loraTexts.isEmpty() ? null : "--lora");
  }

  /** Returns {@code checkpoint} with the flags applied. {@code noiseFile} sets the default size. */
  Checkpoint applyFlags(Checkpoint checkpoint, @Nullable Path noiseFile) {
    Checkpoint result = applySize(checkpoint, noiseFile);
    for (String text : loraTexts) {
      String path = getLoraPath(text);
      double scale = path.equals(text) ? 1 : Double.parseDouble(text.substring(path.length() + 1));
      result = result.withLora(FileErrors.parsePath(path), scale);
    }
    return variant == null ? result : result.withVariant(variant);
  }

  /** Returns the path in a value of {@code --lora}. */
  static String getLoraPath(String text) {
    Matcher matcher = SCALED_LORA_PATTERN.matcher(text);
    return matcher.matches() && !new File(text).exists() ? matcher.group(1) : text;
  }

  private Checkpoint applySize(Checkpoint checkpoint, @Nullable Path noiseFile) {
    if (sizeText != null) {
      Matcher matcher = SIZE_PATTERN.matcher(sizeText);
      if (!matcher.matches()) {
        throw new BadInputException("--size must be WIDTHxHEIGHT, such as 64x48; got " + sizeText);
      }
      return checkpoint.withSize(
          Integer.parseInt(matcher.group(1)), Integer.parseInt(matcher.group(2)));
    }
    List<Long> reversedDimensions =
        noiseFile == null ? List.of() : NoiseFile.readDimensions(noiseFile).reversed();
    // NoiseFile.open rejects any other array, with a message that names the expected shape.
    if ((reversedDimensions.size() != 3 && reversedDimensions.size() != 4)
        || !isStateChannelCount(checkpoint, reversedDimensions.get(2))) {
      return checkpoint;
    }
    int factor = checkpoint.getDownsamplingFactor();
    return checkpoint.withSize(
        factor * Math.clamp(reversedDimensions.get(0), 0, Integer.MAX_VALUE / factor),
        factor * Math.clamp(reversedDimensions.get(1), 0, Integer.MAX_VALUE / factor));
  }

  /** An inpainting U-Net has more input channels than its state, and DiT more output channels. */
  private static boolean isStateChannelCount(Checkpoint checkpoint, long channelCount) {
    Config config = CheckpointContents.of(checkpoint).networkConfig();
    double inputCount = config.getDouble("in_channels", 3);
    return (double) channelCount
        == Math.min(inputCount, config.getDouble("out_channels", inputCount));
  }
}
