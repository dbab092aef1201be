package adastep.nn.dit;

import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import adastep.model.Shape;
import adastep.nn.DenoiserGraph;
import adastep.nn.DenoiserGraphBuilder;
import adastep.nn.Layers;
import adastep.nn.ProjectionTable;
import adastep.nn.SinusoidalEncoding;
import adastep.nn.TransformerLayers;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Builds a {@code DiTTransformer2DModel} under its names in diffusers. */
final class DitBuilder {
  private static final SinusoidalEncoding TIMESTEP_ENCODING = new SinusoidalEncoding(256, true, 1);

  /** The epsilon of the norms that {@code norm_eps} does not apply to. */
  private static final float FIXED_EPSILON = 1e-6f;

  private final DitConfig config;
  private final DataType dataType;
  private final DenoiserGraphBuilder builder;
  private final Layers layers;
  private final GraphBuilder graph;
  private final ProjectionTable projections;
  private final Tensor encodedTimestep;
  private final Tensor label;

  DitBuilder(DitConfig config, TensorStore store, DataType dataType) {
    this.config = config;
    this.dataType = dataType;
    builder = new DenoiserGraphBuilder(store);
    layers = builder.getLayers();
    graph = layers.graph();
    projections = builder.getTimeProjections();
    GraphBuilder embeddingGraph = projections.getSourceLayers().graph();
    encodedTimestep =
        TIMESTEP_ENCODING.addEncoding(
            embeddingGraph, embeddingGraph.addInput(DenoiserGraph.TIMESTEP, DataType.FLOAT32, 1));
    label = embeddingGraph.addInput(DenoiserGraph.LABEL, DataType.INDEX, 1);
  }

  DenoiserGraph buildGraph() {
    Tensor x = addPatchEmbedding();
    // The features are the tokens at 1/8, 1/4 and 3/8 of the depth.
    List<Integer> featureDepths =
        IntStream.rangeClosed(1, 3).mapToObj(i -> Math.ceilDiv(i * config.layerCount, 8)).toList();
    List<Tensor> embeddings = new ArrayList<>();
    for (int i = 0; i < config.layerCount; i++) {
      String name = "transformer_blocks." + i;
      embeddings.add(addEmbedding(name + ".norm1.emb"));
      x = addBlock(name, x, embeddings.getLast());
      if (featureDepths.contains(i + 1)) {
        builder.addFeatures(x);
      }
    }
    List<Tensor> modulation = addModulation("proj_out_1", embeddings.getFirst(), 2);
    x = graph.addLayerNorm(x, FIXED_EPSILON, null, null);
    return builder.buildGraph(
        addPatchOutput(modulateTokens(x, modulation.get(0), modulation.get(1))));
  }

  private Tensor addPatchEmbedding() {
    Shape shape = config.getShape();
    Tensor sample = builder.addPlanarInput(DenoiserGraph.SAMPLE, shape.channels(), shape);
    Tensor patches =
        layers.addConv2d(
            "pos_embed.proj",
            graph.addCast(graph.addPermute(sample, 1, 2, 0), dataType),
            Window.createSquare(config.patchSize, config.patchSize, 0),
            config.getWidth());
    if (patches.getElementCount() > Shape.MAX_ELEMENTS) {
      throw config
          .getJson()
          .createException("sample_size", "the tokens must have at most 2^28 elements");
    }
    Weights positions =
        Weights.createLazy(
            (int) patches.getElementCount(), () -> computePositions(patches.getWidth()));
    return graph.addSum(patches, graph.addConstant(positions, dataType, patches.getDimensions()));
  }

  /** Returns, for each patch, the encoding of its column followed by that of its row. */
  private float[] computePositions(int gridSize) {
    int width = config.getWidth();
    int frequencyCount = width / 4;
    float[][] encodings = new float[gridSize][width / 2];
    for (int index = 0; index < gridSize; index++) {
      float position = index / (float) ((double) gridSize / config.trainedGridSize);
      for (int i = 0; i < frequencyCount; i++) {
        double angle =
            position / Math.pow(SinusoidalEncoding.MAX_PERIOD, (double) i / frequencyCount);
        encodings[index][i] = (float) Math.sin(angle);
        encodings[index][frequencyCount + i] = (float) Math.cos(angle);
      }
    }
    float[] values = new float[gridSize * gridSize * width];
    for (int patch = 0; patch < gridSize * gridSize; patch++) {
      int offset = patch * width;
      System.arraycopy(encodings[patch % gridSize], 0, values, offset, width / 2);
      System.arraycopy(encodings[patch / gridSize], 0, values, offset + width / 2, width / 2);
    }
    return values;
  }

  /** Returns one block's activated embedding of the timestep and the label, in float32. */
  private Tensor addEmbedding(String name) {
    Layers embeddingLayers = projections.getSourceLayers();
    int width = config.getWidth();
    Tensor time =
        embeddingLayers.addPerceptron(
            name + ".timestep_embedder", encodedTimestep, width, UnaryFunction.SILU);
    Tensor labelEmbedding =
        embeddingLayers.addEmbedding(
            name + ".class_embedder.embedding_table", label, config.getClassCount() + 1, width);
    GraphBuilder embeddingGraph = embeddingLayers.graph();
    return embeddingGraph.addUnary(embeddingGraph.addSum(time, labelEmbedding), UnaryFunction.SILU);
  }

  private Tensor addBlock(String name, Tensor x, Tensor embedding) {
    TransformerLayers transformer = new TransformerLayers(layers);
    // A shift, a scale and a gate for the attention, and then for the feed-forward layers.
    List<Tensor> modulation = addModulation(name + ".norm1.linear", embedding, 6);
    Tensor hidden = graph.addLayerNorm(x, FIXED_EPSILON, null, null);
    hidden =
        transformer.addSelfAttention(
            name + ".attn1",
            modulateTokens(hidden, modulation.get(0), modulation.get(1)),
            config.heads,
            config.headWidth,
            config.hasAttentionBias);
    x = graph.addSum(graph.addProduct(hidden, modulation.get(2)), x);
    hidden =
        config.hasAffineNorm
            ? layers.addLayerNorm(name + ".norm3", x, config.epsilon)
            : graph.addLayerNorm(x, config.epsilon, null, null);
    hidden =
        transformer.addFeedForward(
            name + ".ff",
            modulateTokens(hidden, modulation.get(3), modulation.get(4)),
            config.activation,
            config.isGated);
    return graph.addSum(graph.addProduct(hidden, modulation.get(5)), x);
  }

  /** Projects {@code embedding} to {@code partCount} vectors of the tokens' width. */
  private List<Tensor> addModulation(String name, Tensor embedding, int partCount) {
    int width = config.getWidth();
    Tensor parts = projections.addProjection(name, embedding, partCount * width, true);
    return IntStream.range(0, partCount)
        .mapToObj(i -> graph.addCast(graph.addSlice(parts, -1, i * width, width), dataType))
        .toList();
  }

  private Tensor modulateTokens(Tensor x, Tensor shift, Tensor scale) {
    return graph.addSum(graph.addProduct(x, graph.addSum(scale, 1)), shift);
  }

  /** Projects each token to the pixels of its patch, and assembles the image. */
  private Tensor addPatchOutput(Tensor x) {
    int gridSize = x.getWidth();
    int patchSize = config.patchSize;
    int channels = config.getOutputChannelCount();
    Tensor patches = layers.addLinear("proj_out_2", x, patchSize * patchSize * channels);
    patches = graph.addReshape(patches, gridSize, gridSize, patchSize, patchSize * channels);
    return graph.addReshape(
        graph.addPermute(patches, 0, 2, 1, 3),
        gridSize * patchSize,
        gridSize * patchSize,
        channels);
  }
}
