package adastep.cli;

import adastep.api.Device;
import java.util.List;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

@Command(
    description = "Lists the available devices and libraries, and how to install missing ones.")
final class InfoCommand implements Runnable {
  @Mixin private final Console console = new Console();

  @Override
  public void run() {
    List<String> deviceDescriptions = Device.describeDevices();
    try (Device bestDevice = Device.best()) {
      String javaVersion = Runtime.version().toString();
      console.printResult(
          "adastep %s on Java %s%n%s%n--device auto uses %s"
              .formatted(
                  Main.getVersionNumber(),
                  javaVersion,
                  String.join("\n", deviceDescriptions),
                  bestDevice.getName()),
          Map.of(
              "version",
              Main.getVersionNumber(),
              "java",
              javaVersion,
              "devices",
              deviceDescriptions,
              "auto",
              bestDevice.getName()));
    }
  }
}
