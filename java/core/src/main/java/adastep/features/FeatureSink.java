package adastep.features;

import adastep.backend.Buffer;

/** Receives the features of images, in input order. */
@FunctionalInterface
public interface FeatureSink {
  /** Receives the {@code features} of one image. The sink may retain the array. */
  void accept(float[] features);

  /**
   * Receives each batch on the device, before {@link #accept} is called with its rows. Later
   * launches overwrite {@code rows}.
   */
  default void acceptBatch(int rowCount, Buffer rows) {}
}
