package adastep.cpu;

import adastep.backend.Backend;
import adastep.backend.MeasurementCases;

class CpuMeasurementTest extends MeasurementCases {
  @Override
  protected Backend openBackend() {
    return new CpuBackend(InstructionSet.detectFastest(), 2);
  }
}
