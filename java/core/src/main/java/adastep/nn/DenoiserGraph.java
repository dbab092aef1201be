package adastep.nn;

import adastep.graph.Graph;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A denoising network, split by the inputs on which each part depends.
 *
 * @param embedding maps {@link #TIMESTEP}, {@link #LABEL} and, for SDXL, {@link #POOLED_TEXT} to
 *     {@link #CONDITIONING}: the concatenated biases, scales, shifts and gates of all blocks
 * @param context maps {@link #HIDDEN_STATES} to {@link #KEYS_AND_VALUES}, concatenated over all
 *     cross-attention layers. It is null if there are none
 * @param denoiser maps {@link #SAMPLE}, those two results and, for inpainting, {@link #IMAGE} to
 *     {@link #PREDICTION}
 * @param features maps the inputs of {@code denoiser} to pooled activations of its first blocks,
 *     which are concatenated as {@link #PREDICTION}
 * @param featureWidths the width of each part of that output
 */
public record DenoiserGraph(
    Graph embedding,
    @Nullable Graph context,
    Graph denoiser,
    Graph features,
    List<Integer> featureWidths) {
  public static final String SAMPLE = "sample";
  public static final String IMAGE = "image";
  public static final String TIMESTEP = "timestep";
  public static final String LABEL = "class_labels";

  /** SDXL's {@code text_embeds}, followed by its {@code time_ids}. */
  public static final String POOLED_TEXT = "pooled_text";

  public static final String HIDDEN_STATES = "encoder_hidden_states";
  public static final String CONDITIONING = "conditioning";
  public static final String KEYS_AND_VALUES = "keys_and_values";
  public static final String PREDICTION = "prediction";

  /** Returns the graphs that sampling needs. */
  public List<Graph> listSamplingGraphs() {
    return context == null ? List.of(embedding, denoiser) : List.of(embedding, context, denoiser);
  }
}
