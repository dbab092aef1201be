package adastep.cpu;

import adastep.backend.Backend;
import adastep.pipeline.CodecCases;

class CpuCodecTest extends CodecCases {
  @Override
  protected Backend openBackend() {
    return new CpuBackend(InstructionSet.listSupported().getLast(), 1);
  }
}
