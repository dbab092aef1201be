package adastep.features;

/**
 * Identifies a network and its preprocessing. Features are comparable only within one space.
 *
 * @param weights the fingerprint of the network's weights
 * @param size the width and height of the network's input, in pixels
 */
public record FeatureSpace(String network, String weights, String resize, int size) {
  @Override
  public String toString() {
    return "%s (weights %s), %s to %sx%s".formatted(network, weights, resize, size, size);
  }
}
