package adastep.nn.vae;

import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.Weights;
import adastep.model.Shape;
import org.jspecify.annotations.Nullable;

/**
 * An autoencoder for one image size. Both graphs map {@link #INPUT} to {@link #OUTPUT}, with the
 * channels first, and their latents have the sampler's scale.
 *
 * @param decoder maps latents to an image. With a {@code codebook}, each latent pixel must first be
 *     replaced by its nearest code
 * @param encoder maps an image to the posterior's mean, or to a {@code VQModel}'s latents before
 *     quantization
 * @param codebook a {@code VQModel}'s codes as {@code [codes, channels]}, in the sampler's scale
 */
public record AutoencoderGraph(Graph decoder, Graph encoder, @Nullable Weights codebook) {
  public static final String INPUT = "input";
  public static final String OUTPUT = "output";

  /** Checks the name and shape of every tensor of {@code store}, without reading its values. */
  public static AutoencoderGraph of(
      AutoencoderConfig config, TensorStore store, Shape latentShape, DataType dataType) {
    Shape imageShape = config.getImageShape(latentShape);
    AutoencoderGraph graph =
        new AutoencoderGraph(
            new AutoencoderBuilder(config, store, dataType).buildDecoder(latentShape),
            new AutoencoderBuilder(config, store, dataType)
                .buildEncoder(imageShape.height(), imageShape.width()),
            config.codeCount == 0 ? null : takeCodebook(config, store));
    store.requireAllTensorsUsed();
    return graph;
  }

  private static Weights takeCodebook(AutoencoderConfig config, TensorStore store) {
    Weights codes =
        store.takeTensor(
            "quantize.embedding.weight", config.codeCount, config.getLatentChannelCount());
    return Weights.createLazy(
        codes.getSize(),
        () -> {
          float[] values = codes.readValues();
          for (int i = 0; i < values.length; i++) {
            values[i] = (float) (values[i] / config.latentScales[0]);
          }
          return values;
        });
  }
}
