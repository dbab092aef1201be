package adastep.pipeline;

import static java.nio.charset.StandardCharsets.UTF_8;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.Progress;
import adastep.backend.Backend;
import adastep.backend.Precision;
import adastep.checkpoint.Checkpoint;
import adastep.checkpoint.format.CheckpointContents;
import adastep.checkpoint.format.Lora;
import adastep.checkpoint.format.SeededTensors;
import adastep.checkpoint.format.TensorStore;
import adastep.checkpoint.hub.Component;
import adastep.checkpoint.hub.PipelineContents;
import adastep.checkpoint.hub.PipelineIndex;
import adastep.model.Shape;
import adastep.nn.DenoiserConfig;
import adastep.nn.TextShape;
import adastep.nn.dit.DitConfig;
import adastep.nn.vae.AutoencoderConfig;
import adastep.pipeline.latent.LatentCodec;
import adastep.pipeline.text.PromptEncoder;
import adastep.pipeline.text.TextComponent;
import adastep.spi.DeviceMemory;
import java.lang.System.Logger;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.UUID;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Loads one {@link Pipeline}. Everything that the configs reveal is checked before any weights. */
final class PipelineLoader {
  private final Checkpoint checkpoint;
  private final CheckpointContents contents;
  private final PipelineContents pipelineContents;
  private final Backend backend;
  private final Precision precision;
  private final DenoiserConfig config;
  private final List<Lora> loras = new ArrayList<>();

  /** Owns everything but the denoiser. */
  private final Lifetime components = Lifetime.createRoot("pipeline", () -> {});

  PipelineLoader(Checkpoint checkpoint, Backend backend, Precision precision) {
    this.checkpoint = checkpoint;
    this.backend = backend;
    this.precision = precision;
    contents = CheckpointContents.of(checkpoint);
    pipelineContents = PipelineContents.of(checkpoint);
    config = Denoiser.readConfig(contents.networkConfig(), checkpoint.isLatent());
  }

  Pipeline loadPipeline() {
    try {
      PipelineIndex index = pipelineContents.index();
      return index == null ? loadDenoiserOnly() : loadLatentPipeline(index);
    } catch (RuntimeException | Error e) {
      components.close();
      throw e;
    }
  }

  private Pipeline loadDenoiserOnly() {
    checkTextInputs(null, TextShape.DEFAULT);
    openLoras(List.of());
    Denoiser denoiser = loadDenoiser(TextShape.DEFAULT);
    var encoder = new ConditionEncoder(checkpoint.getName(), config, null, null);
    return new Pipeline(denoiser, encoder, denoiser.fingerprint(), 1);
  }

  private Pipeline loadLatentPipeline(PipelineIndex index) {
    SchedulerConfig.readModelSpec(contents.schedulerConfig(), config);
    Component autoencoder = index.autoencoder();
    AutoencoderConfig autoencoderConfig = new AutoencoderConfig(autoencoder.config());
    checkLatentChannels(autoencoderConfig.getLatentChannelCount());
    Shape latentShape = config.getShape();
    Shape imageShape = autoencoderConfig.getImageShape(latentShape);
    openLoras(index.textEncoders());

    PromptEncoder promptEncoder =
        index.textEncoders().isEmpty() ? null : createPromptEncoder(index);
    TextConditioner text =
        promptEncoder == null ? null : new TextConditioner(promptEncoder, index, imageShape);
    TextShape textShape = text == null ? TextShape.DEFAULT : text.getTextShape();
    checkTextInputs(promptEncoder, textShape);
    double guidance = text != null || config.getClassCount() > 0 ? index.getDefaultGuidance() : 1;

    long freeBytes =
        backend
            .findExtension(DeviceMemory.class)
            .map(DeviceMemory::getFreeBytes)
            .orElseGet(() -> HostMemory.estimateFreeBytes(backend));
    String description =
        "%s at %dx%d in %s"
            .formatted(checkpoint.getName(), imageShape.width(), imageShape.height(), precision);
    // The lower bound rejects a pipeline before its weights are downloaded.
    TensorStore placeholders = SeededTensors.createFloat16Placeholders();
    new MemoryRequirement(
            MemoryRequirement.estimateDenoiserBytes(
                config, placeholders, textShape, guidance > 1, backend, precision),
            promptEncoder == null ? 0 : promptEncoder.estimateMinMemoryBytes(),
            LatentCodec.estimateDecoderMemory(
                autoencoderConfig, placeholders, latentShape, backend, precision))
        .requireFit(freeBytes, description, backend);
    MemoryRequirement memory;
    try (TensorStore denoiserStore = openDenoiserWeights();
        TensorStore autoencoderStore = pipelineContents.openWeights(autoencoder)) {
      memory =
          new MemoryRequirement(
              MemoryRequirement.estimateDenoiserBytes(
                  config, denoiserStore, textShape, guidance > 1, backend, precision),
              promptEncoder == null ? 0 : promptEncoder.estimateMemoryBytes(),
              LatentCodec.estimateDecoderMemory(
                  autoencoderConfig, autoencoderStore, latentShape, backend, precision));
    }
    memory.requireFit(freeBytes, description, backend);

    var codec =
        new LatentCodec(
            autoencoderConfig, () -> pipelineContents.openWeights(autoencoder), backend, precision);
    components.createChild("autoencoder", codec::close);
    codec.setMemoryLimit(memory.computeActivationLimit(freeBytes));
    // The fingerprints also validate each tensor's name and shape.
    String componentFingerprints =
        codec.computeFingerprint()
            + (promptEncoder == null ? "" : promptEncoder.computeFingerprint())
            + (text == null ? "" : text.describeSettings());
    if (codec.isTiled(latentShape)) {
      logWarning(
          description + " is decoded in tiles to fit in memory, which changes the pixels slightly");
    }
    if (index.hasSafetyChecker()) {
      logWarning(
          "the safety checker of " + checkpoint.getName() + " is not run: images are not filtered");
    }

    Denoiser denoiser = loadDenoiser(textShape);
    var encoder =
        new ConditionEncoder(
            checkpoint.getName(),
            config,
            text,
            new PipelineAutoencoder(codec, latentShape, imageShape));
    return new Pipeline(
        denoiser, encoder, computeHash(denoiser.fingerprint() + componentFingerprints), guidance);
  }

  private Denoiser loadDenoiser(TextShape textShape) {
    Denoiser denoiser =
        Denoiser.load(
            checkpoint.getName(),
            config,
            textShape,
            contents.schedulerConfig(),
            this::openDenoiserWeights,
            backend,
            precision);
    denoiser.getNetwork().getLifetime().createChild("pipeline", components::close);
    return denoiser;
  }

  private TensorStore openDenoiserWeights() {
    return applyLoras(getDenoiserName(), contents.openWeights());
  }

  private PromptEncoder createPromptEncoder(PipelineIndex index) {
    List<TextComponent> textComponents =
        index.textEncoders().stream()
            .map(encoder ->
                new TextComponent(
                    encoder.config(),
                    () -> applyLoras(encoder.getName(), pipelineContents.openWeights(encoder)),
                    fileName ->
                        encoder
                            .repository()
                            .findFile(PipelineIndex.getTokenizerDirectory(encoder) + fileName)))
            .toList();
    PromptEncoder.Output output =
        index.kind() == PipelineIndex.Kind.SDXL
            ? PromptEncoder.Output.PENULTIMATE_AND_POOLED
            : PromptEncoder.Output.LAST_HIDDEN_STATE;
    PromptEncoder promptEncoder = new PromptEncoder(textComponents, output, backend, precision);
    components.createChild("text encoder", promptEncoder::close);
    return promptEncoder;
  }

  private void openLoras(List<Component> textEncoders) {
    List<String> componentNames =
        Stream.concat(Stream.of(getDenoiserName()), textEncoders.stream().map(Component::getName))
            .toList();
    for (PipelineContents.LoraFile file : pipelineContents.loraFiles()) {
      Lora lora = Lora.open(file.path().toString(), file.scale(), Progress.NONE);
      components.createChild("LoRA", lora::close);
      lora.requireComponents(componentNames);
      loras.add(lora);
    }
  }

  private TensorStore applyLoras(String componentName, TensorStore store) {
    TensorStore mergedStore = store;
    for (Lora lora : loras) {
      mergedStore = lora.applyUpdates(componentName, mergedStore);
    }
    return mergedStore;
  }

  private String getDenoiserName() {
    return config instanceof DitConfig ? "transformer" : "unet";
  }

  private void checkLatentChannels(int latentChannelCount) {
    if (config.getShape().channels() != latentChannelCount) {
      throw config
          .getJson()
          .createException(
              "the denoiser predicts %d channels, but the autoencoder's latents have %d"
                  .formatted(config.getShape().channels(), latentChannelCount));
    }
    int imageChannelCount = config.getImageChannelCount();
    if (imageChannelCount != 0 && imageChannelCount != latentChannelCount + 1) {
      throw config
          .getJson()
          .createException(
              "in_channels",
              "that is not implemented, only %d, or %d for inpainting"
                  .formatted(latentChannelCount, 2 * latentChannelCount + 1));
    }
  }

  private void checkTextInputs(@Nullable PromptEncoder encoder, TextShape textShape) {
    if (encoder == null) {
      if (config.getContextWidth() > 0) {
        throw new BadInputException(
            checkpoint.getName()
                + ": the denoiser is text-conditional, but there is no text encoder: open the directory of a Stable Diffusion pipeline's model_index.json");
      }
    } else if (config.getContextWidth() != encoder.getHiddenSize()
        || config.getPooledWidth(textShape) != encoder.getPooledSize()) {
      throw config
          .getJson()
          .createException(
              "the denoiser takes text embeddings of width %d and a pooled embedding of width %d, but the text encoders output %d and %d"
                  .formatted(
                      config.getContextWidth(),
                      config.getPooledWidth(textShape),
                      encoder.getHiddenSize(),
                      encoder.getPooledSize()));
    }
  }

  private static String computeHash(String text) {
    return HexFormat.of()
        .toHexDigits(UUID.nameUUIDFromBytes(text.getBytes(UTF_8)).getLeastSignificantBits());
  }

  private static void logWarning(String message) {
    System.getLogger("adastep").log(Logger.Level.WARNING, message);
  }
}
