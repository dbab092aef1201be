package adastep.pipeline.latent;

import adastep.backend.Backend;
import adastep.checkpoint.format.SeededTensors;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.model.Shape;
import adastep.nn.vae.AutoencoderConfig;
import adastep.nn.vae.AutoencoderGraph;
import adastep.pipeline.GraphMemory;
import adastep.spi.NetworkLoader;
import java.util.ArrayList;
import java.util.List;

/** Lists the tile sizes of one network, with their memory. */
record TilePlanner(AutoencoderConfig config, Direction direction, DataType dataType) {
  /** In latent elements. Smaller tiles differ visibly in their group norm statistics. */
  private static final int MIN_TILE_SIZE = 32;

  private static final int MIN_TILE_SIZE_OF_SMALL_MODELS = 4;

  /** Returns {@code latentShape}, followed by its tile shapes in decreasing size. */
  List<Shape> listTileShapes(Shape latentShape) {
    int trainingSize = config.getSampleSize() / config.getDownsamplingFactor();
    int minSize = Math.clamp(trainingSize / 2, MIN_TILE_SIZE_OF_SMALL_MODELS, MIN_TILE_SIZE);
    List<Shape> shapes = new ArrayList<>(List.of(latentShape));
    int size = Math.max(latentShape.height(), latentShape.width());
    while (size > minSize) {
      size = Math.max(minSize, size - Math.ceilDiv(size, 4));
      shapes.add(
          Shape.of(
              latentShape.channels(),
              Math.min(size, latentShape.height()),
              Math.min(size, latentShape.width())));
    }
    return shapes;
  }

  /**
   * Returns the suffix of {@link #listTileShapes} whose activations fit {@code maxBytes}, or only
   * the smallest shape if none does.
   */
  List<Shape> listFittingShapes(Shape latentShape, long maxBytes) {
    List<Shape> shapes = listTileShapes(latentShape);
    int index = 0;
    while (maxBytes < Long.MAX_VALUE
        && index < shapes.size() - 1
        && estimateActivationBytes(shapes.get(index)) > maxBytes) {
      index++;
    }
    return shapes.subList(index, shapes.size());
  }

  long estimateActivationBytes(Shape tileShape) {
    return GraphMemory.estimateActivationBytes(buildGraph(new SeededTensors(0), tileShape));
  }

  long estimateWeightBytes(TensorStore store, Shape tileShape, Backend backend) {
    return NetworkLoader.of(backend).estimateBytes(buildGraph(store, tileShape));
  }

  private Graph buildGraph(TensorStore store, Shape tileShape) {
    return direction.selectGraph(AutoencoderGraph.of(config, store, tileShape, dataType));
  }
}
