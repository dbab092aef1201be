package adastep.cpu;

import adastep.backend.Backend;
import adastep.features.ExtractionCases;

class CpuExtractionTest extends ExtractionCases {
  @Override
  protected Backend openBackend() {
    return new CpuProvider().openBackend(0, 2);
  }
}
