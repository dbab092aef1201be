package adastep.spi;

import adastep.backend.Network;

/** A network whose programs are {@link DeviceProgram}s, which the core module can launch. */
public interface DeviceNetwork extends Network {
  @Override
  DeviceProgram program(int batchSize);
}
