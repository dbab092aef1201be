package adastep.spi;

import adastep.BadInputException;
import adastep.backend.Backend;
import adastep.graph.Graph;

/** The {@link Backend#findExtension extension} of a back end that runs networks. */
@FunctionalInterface
public interface NetworkLoader {
  /**
   * Uploads the weights of {@code graph}.
   *
   * @throws BadInputException if the device does not support one of its data types
   */
  DeviceNetwork loadGraph(Graph graph);

  /**
   * Returns the approximate device memory of the weights of {@code graph}, without reading them.
   */
  default long estimateBytes(Graph graph) {
    return graph.countWeightBytes();
  }

  /**
   * Returns the loader of {@code backend}, or throws as {@link Backend#requireNetworkSupport} does.
   */
  static NetworkLoader of(Backend backend) {
    backend.requireNetworkSupport();
    return backend.findExtension(NetworkLoader.class).orElseThrow();
  }
}
