package adastep.bench;

import adastep.api.Device;
import adastep.api.Model;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.tune.Distance;
import adastep.tune.Method;
import adastep.tune.Tuner;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * Prints the table of {@code docs/tuning.md} for the model {@code args[0]}. Each further argument
 * is a row: a step count, with a budget after a colon if it is not the default.
 */
public final class TunerQuality {
  private static final long EVALUATION_SEED = 777;

  /**
   * Elimination round {@code i} evaluates the best {@code CANDIDATE_COUNTS[i]} schedules on {@code
   * SEED_COUNTS[i]} seeds.
   */
  private static final int[] SEED_COUNTS = {8, 48, 256};

  private static final int[] CANDIDATE_COUNTS = {Integer.MAX_VALUE, 12, 3};
  private static final int MAX_SEED_COUNT = SEED_COUNTS[SEED_COUNTS.length - 1];

  private record ScoredSchedule(String name, Schedule schedule, double error) {}

  private final Model model;
  private final float[] referenceSamples;
  private final Map<Integer, String> baselinesByStepCount = new HashMap<>();

  private TunerQuality(Model model) {
    this.model = model;
    referenceSamples =
        generateSamples(Schedule.of(model, Solver.DPMPP_2M, Spacing.TRAILING, 200), MAX_SEED_COUNT);
  }

  public static void main(String[] args) {
    try (Device device = Device.best()) {
      TunerQuality benchmark = new TunerQuality(device.load(args[0]));
      System.out.println(
          "| steps | budget | the paper's GC | best fixed spacing | `auto` |\n|---|---|---|---|---|");
      Arrays.stream(args).skip(1).forEach(argument -> benchmark.printRow(argument.split(":", -1)));
    }
  }

  private void printRow(String[] argumentFields) {
    int stepCount = Integer.parseInt(argumentFields[0]);
    Tuner autoTuner = Tuner.of(model).steps(stepCount);
    if (argumentFields.length > 1) {
      autoTuner.budget(Long.parseLong(argumentFields[1]));
    }
    System.out.printf(
        Locale.ROOT,
        "| %d | %,d | %s | %.4f |%n",
        stepCount,
        autoTuner.validateSettings(),
        baselinesByStepCount.computeIfAbsent(stepCount, this::formatBaselines),
        computeError(autoTuner.tune().schedule(), MAX_SEED_COUNT));
  }

  private String formatBaselines(int stepCount) {
    Tuner gcTuner =
        Tuner.of(model).steps(stepCount).method(Method.GC).budget(12_000).skipEvaluation();
    ScoredSchedule bestFixedSchedule = findBestFixedSchedule(stepCount);
    return String.format(
        Locale.ROOT,
        "%.4f | %.4f (%s)",
        computeError(gcTuner.tune().schedule(), MAX_SEED_COUNT),
        bestFixedSchedule.error,
        bestFixedSchedule.name);
  }

  private ScoredSchedule findBestFixedSchedule(int stepCount) {
    List<ScoredSchedule> candidates = new ArrayList<>();
    for (Spacing spacing : Spacing.values()) {
      Arrays.stream(Solver.values())
          .filter(solver -> solver != Solver.FITTED)
          .forEach(solver ->
              candidates.add(
                  new ScoredSchedule(
                      spacing + ", " + solver, Schedule.of(model, solver, spacing, stepCount), 0)));
    }
    List<ScoredSchedule> ranking = candidates;
    for (int round = 0; round < SEED_COUNTS.length; round++) {
      int seedCount = SEED_COUNTS[round];
      ranking =
          ranking.stream()
              .limit(CANDIDATE_COUNTS[round])
              .map(candidate ->
                  new ScoredSchedule(
                      candidate.name,
                      candidate.schedule,
                      computeError(candidate.schedule, seedCount)))
              .sorted(Comparator.comparingDouble(ScoredSchedule::error))
              .toList();
    }
    return ranking.getFirst();
  }

  private double computeError(Schedule schedule, int seedCount) {
    float[] samples = generateSamples(schedule, seedCount);
    return IntStream.range(0, seedCount)
        .mapToDouble(
            i -> Distance.RMS.between(sliceSample(samples, i), sliceSample(referenceSamples, i)))
        .average()
        .orElseThrow();
  }

  private float[] sliceSample(float[] samples, int sampleIndex) {
    int elementCount = model.spec().shape().elements();
    return Arrays.copyOfRange(
        samples, sampleIndex * elementCount, (sampleIndex + 1) * elementCount);
  }

  private float[] generateSamples(Schedule schedule, int sampleCount) {
    try (Sampler sampler =
        model.sampler(schedule, Math.min(sampleCount, model.suggestBatchSize()))) {
      return sampler.sample(EVALUATION_SEED, 0, sampleCount);
    }
  }
}
