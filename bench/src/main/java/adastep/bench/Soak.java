package adastep.bench;

import adastep.api.Device;
import adastep.api.Model;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * A memory leak test. It opens a device and a model, samples and closes them {@code args[0]} times,
 * and prints the resident memory periodically. With a fixed, pre-touched heap, any growth is
 * native.
 */
public final class Soak {
  private Soak() {}

  public static void main(String[] args) throws IOException {
    int iterationCount = Integer.parseInt(args[0]);
    for (int iteration = 1; iteration <= iterationCount; iteration++) {
      try (Device device = Device.best();
          Model model = device.load("mnist");
          Sampler sampler = model.sampler(Schedule.of(model, Solver.DDIM, 500), 1)) {
        sampler.sample(iteration, 0, 1);
      }
      if (iteration % Math.max(1, iterationCount / 10) == 0) {
        for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
          if (line.startsWith("VmRSS")) {
            System.out.println("round " + iteration + "\t" + line);
          }
        }
      }
    }
  }
}
