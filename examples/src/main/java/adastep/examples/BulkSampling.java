package adastep.examples;

import adastep.api.Device;
import adastep.api.Model;
import adastep.data.ImageSink;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.tune.Tuner;
import java.nio.file.Path;

/**
 * Tunes a schedule and writes PNG files. Arguments: model, tuning budget, count, output directory.
 */
public final class BulkSampling {
  private BulkSampling() {}

  public static void main(String[] args) {
    try (Device device = Device.best();
        Model model = device.load(args[0])) {
      Schedule schedule =
          Tuner.of(model).steps(10).budget(Long.parseLong(args[1])).tune().schedule();
      long imageCount = Long.parseLong(args[2]);
      try (Sampler sampler = Sampler.forCount(model, schedule, imageCount)) {
        sampler.sample(42, 0, imageCount, ImageSink.pngs(Path.of(args[3])));
      }
    }
  }
}
