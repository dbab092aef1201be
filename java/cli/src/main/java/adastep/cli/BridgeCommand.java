package adastep.cli;

import adastep.bridge.ProcessModel;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

@Command(description = "Prints adastep_bridge.py, which serves a Python model to --model exec:.")
final class BridgeCommand implements Runnable {
  @Mixin private final TextOutput output = new TextOutput();

  @Override
  public void run() {
    output.writeText(ProcessModel.readPythonSource());
  }
}
