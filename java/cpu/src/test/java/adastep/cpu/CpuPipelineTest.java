package adastep.cpu;

import adastep.api.Device;
import adastep.backend.Backend;
import adastep.pipeline.PipelineCases;

class CpuPipelineTest extends PipelineCases {
  @Override
  protected Backend openBackend() {
    return Device.open("cpu", 1).backend();
  }
}
