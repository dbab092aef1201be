package adastep.cli.benchmark;

import adastep.api.Model;
import adastep.backend.MemoryMeter;
import adastep.solver.Sampler;
import adastep.solver.Schedule;

/**
 * The time to sample one batch, including its readback and validation on the host.
 *
 * @param peakBytes the peak device memory, including the weights
 */
public record SamplingTime(
    int batch, String solver, int steps, double seconds, double imagesPerSecond, long peakBytes) {

  public static SamplingTime measureSampling(
      MedianTimer timer, Model model, Schedule schedule, int batchSize) {
    MemoryMeter memoryMeter = model.backend().memory();
    memoryMeter.resetPeak();
    try (Sampler sampler = model.sampler(schedule, batchSize)) {
      double seconds = timer.measureSeconds(() -> sampler.sample(0, 0, batchSize, (_, _, _) -> {}));
      String solverName = schedule.solver().toString();
      return new SamplingTime(
          batchSize,
          solverName,
          schedule.steps(),
          seconds,
          batchSize / seconds,
          memoryMeter.peakBytes());
    }
  }
}
