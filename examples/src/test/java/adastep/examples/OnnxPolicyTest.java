package adastep.examples;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.model.ScoreModel;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.tune.Distance;
import adastep.tune.Tuner;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class OnnxPolicyTest {
  /** The first index of samples that neither tuning nor candidate selection uses. */
  private static final long FIRST_HELD_OUT_INDEX = 5_000_000;

  private static final int SAMPLE_COUNT = 256;

  @Test
  void tunedScheduleHalvesHeldOutEulerErrorAndReachesGoal() throws Exception {
    try (OnnxPolicy policy = new OnnxPolicy()) {
      ScoreModel model = policy.createModel();
      Schedule tunedSchedule = Tuner.of(model).steps(5).tune().schedule();
      float[] referenceSamples = generateSamples(model, createEulerSchedule(model, 500));
      double tunedError = computeError(generateSamples(model, tunedSchedule), referenceSamples);
      double eulerError =
          computeError(generateSamples(model, createEulerSchedule(model, 5)), referenceSamples);
      System.out.printf("Error at 5 steps: %.4f tuned, %.4f Euler%n", tunedError, eulerError);
      assertThat(tunedError).isLessThan(eulerError / 2);

      float[] trajectory = policy.sampleTrajectory(tunedSchedule, Math.PI / 2, 0);
      assertThat(Math.hypot(trajectory[14], trajectory[15] - 1.5)).isLessThan(0.5);
    }
  }

  private static Schedule createEulerSchedule(ScoreModel model, int stepCount) {
    return Schedule.of(model, Solver.DDIM, Spacing.TRAILING, stepCount);
  }

  private static float[] generateSamples(ScoreModel model, Schedule schedule) {
    try (Sampler sampler = Sampler.of(model, schedule, SAMPLE_COUNT)) {
      return sampler.sample(7, FIRST_HELD_OUT_INDEX, SAMPLE_COUNT);
    }
  }

  private static double computeError(float[] samples, float[] referenceSamples) {
    return IntStream.range(0, SAMPLE_COUNT)
        .mapToDouble(
            i -> Distance.RMS.between(sliceSample(samples, i), sliceSample(referenceSamples, i)))
        .average()
        .orElseThrow();
  }

  private static float[] sliceSample(float[] samples, int sampleIndex) {
    int elementCount = samples.length / SAMPLE_COUNT;
    return Arrays.copyOfRange(
        samples, sampleIndex * elementCount, (sampleIndex + 1) * elementCount);
  }
}
