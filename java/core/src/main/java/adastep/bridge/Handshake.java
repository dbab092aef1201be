package adastep.bridge;

import adastep.BadInputException;
import adastep.internal.ChoiceParser;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.SamplingConfig;
import adastep.model.Shape;
import com.google.gson.Gson;
import com.google.gson.JsonParseException;
import com.google.gson.annotations.SerializedName;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * The model description that the process sends before the first call.
 *
 * @param imageShape the shape of a decoded sample, if the process has a decoder
 */
record Handshake(
    ModelSpec spec,
    String fingerprint,
    Optional<Integer> batchSize,
    String networkFingerprint,
    Optional<Shape> imageShape,
    boolean hasCaptions,
    boolean hasFeatures) {
  private static final int PROTOCOL_VERSION = 1;

  @SuppressWarnings("ArrayRecordComponent") // Only Gson reads and writes it.
  private record HandshakeJson(
      int protocol,
      int @Nullable [] shape,
      @Nullable String scale,
      @Nullable String prediction,
      double @Nullable [] table,
      double @Nullable [] span,
      @Nullable Double clip,
      @Nullable Integer batch,
      @Nullable String name,
      boolean latent,
      @Nullable String network,
      @SerializedName("image_shape") int @Nullable [] imageShape,
      boolean captions,
      boolean features) {}

  static Handshake parse(String jsonLine) {
    Gson gson = new Gson();
    HandshakeJson fields;
    try {
      fields = gson.fromJson(jsonLine, HandshakeJson.class);
    } catch (JsonParseException | IllegalArgumentException e) {
      throw new BadInputException(String.valueOf(e.getMessage()).lines().findFirst().orElse(""), e);
    }
    if (fields == null || fields.protocol != PROTOCOL_VERSION) {
      throw new BadInputException(
          "protocol must be "
              + PROTOCOL_VERSION
              + "; `adastep bridge` prints a compatible Python module");
    }
    if (fields.shape == null) {
      throw new BadInputException("shape is missing");
    }
    if (fields.batch != null && fields.batch < 1) {
      throw new BadInputException("batch must be at least 1; got " + fields.batch);
    }
    Optional<Shape> imageShape = Optional.ofNullable(fields.imageShape).map(Shape::of);
    if (imageShape.isPresent() && !imageShape.get().isImage()) {
      throw new BadInputException(
          "image_shape must be (channels, height, width) with 1, 3 or 4 channels; got "
              + imageShape.get());
    }
    String scaleName =
        ChoiceParser.parse(
            "scale", new String[] {"betas", "sigmas", "flow"}, String.valueOf(fields.scale));
    // Uniform spacing in sigma would concentrate the timesteps at high noise levels.
    String spacing = scaleName.equals("sigmas") ? "karras" : SamplingConfig.DEFAULT.spacing();
    ModelSpec spec =
        new ModelSpec(
            Shape.of(fields.shape).withLatent(fields.latent),
            fields.table != null
                ? createDiscreteScale(scaleName, fields.table)
                : createContinuousScale(scaleName, fields.span),
            ChoiceParser.parse(
                "prediction", Prediction.values(), String.valueOf(fields.prediction)),
            false,
            new SamplingConfig(
                fields.clip != null,
                fields.clip != null ? fields.clip : SamplingConfig.DEFAULT.clipRange(),
                SamplingConfig.DEFAULT.variance(),
                spacing,
                0));
    var fingerprintFields = gson.toJsonTree(fields).getAsJsonObject();
    List.of("batch", "latent", "network", "image_shape", "captions", "features")
        .forEach(fingerprintFields::remove);
    UUID digest =
        UUID.nameUUIDFromBytes(fingerprintFields.toString().getBytes(StandardCharsets.UTF_8));
    return new Handshake(
        spec,
        digest.toString(),
        Optional.ofNullable(fields.batch),
        Objects.requireNonNullElse(fields.network, ""),
        imageShape,
        fields.captions,
        fields.features);
  }

  private static NoiseScale createDiscreteScale(String scaleName, double[] levelTable) {
    return switch (scaleName) {
      case "betas" -> NoiseScale.ofAlphaBars(levelTable);
      case "sigmas" -> NoiseScale.ofSigmas(levelTable);
      default -> NoiseScale.ofFlowSigmas(levelTable);
    };
  }

  private static NoiseScale createContinuousScale(String scaleName, double @Nullable [] span) {
    if (scaleName.equals("flow")) {
      return NoiseScale.flow();
    }
    if (span == null || span.length != 2) {
      throw new BadInputException(
          "scale " + scaleName + " requires a table, or a span of two values");
    }
    return scaleName.equals("betas")
        ? NoiseScale.continuousBetas(span[0], span[1])
        : NoiseScale.continuousSigmas(span[0], span[1]);
  }
}
