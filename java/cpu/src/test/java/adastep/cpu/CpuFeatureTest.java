package adastep.cpu;

import adastep.backend.Backend;
import adastep.features.FeatureCases;

class CpuFeatureTest extends FeatureCases {
  @Override
  protected Backend openBackend() {
    return new CpuProvider().openBackend(0, 2);
  }
}
