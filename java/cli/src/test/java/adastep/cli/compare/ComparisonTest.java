package adastep.cli.compare;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.BadInputException;
import adastep.Progress;
import adastep.backend.DeviceFullException;
import adastep.cli.compare.Comparison.Plan;
import adastep.cli.compare.Comparison.Row;
import adastep.io.ResultCache;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.quality.Measurement;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.testing.ForwardingModel;
import adastep.testing.ToyModels;
import adastep.tune.Distance;
import adastep.tune.Tuner;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ComparisonTest {
  private static final Plan PLAN = new Plan(6, 2, 7, 4, null);

  @TempDir Path directory;

  private long callCount;
  private int maxBatchSize = Integer.MAX_VALUE;
  private ScoreModel model =
      new ForwardingModel(
          ToyModels.createImageModel((x, level) -> {
            callCount++;
            return ToyModels.BIMODAL_DENOISER.denoise(x, level);
          })) {
        @Override
        public Predictor createPredictor(int capacity) {
          if (capacity > maxBatchSize) {
            throw new DeviceFullException("the device is full", 0);
          }
          return super.createPredictor(capacity);
        }
      };

  @Test
  void measuresDistanceOnReferenceSeeds() {
    List<Row> rows = runComparison("a", PLAN, Progress.NONE, "trailing:unipc");
    assertThat(rows).extracting(Row::name).containsExactly("trailing", "trailing", "reference");
    assertThat(rows.get(0).schedule().solver()).isEqualTo(Solver.UNIPC);
    double expected =
        IntStream.range(0, 12)
            .mapToDouble(i ->
                Distance.RMS.between(
                    generateSample(rows.get(0).schedule(), 7 + i / 6, i % 6),
                    generateSample(rows.get(2).schedule(), 7 + i / 6, i % 6)))
            .average()
            .orElseThrow();
    assertThat(rows.get(0).distance().mean()).isPositive().isCloseTo(expected, within(1e-9));
    assertThat(rows.get(2).distance().mean()).isZero();
    assertThat(rows.get(0).grid()).exists();
  }

  @Test
  void scheduleCacheKeyMatchesStoredResults() {
    // The key includes OBJECTIVE_VERSION, and the toString() of Tuned and BoundSettings.
    runComparison("a", PLAN, Progress.NONE, "auto");
    assertThat(directory.resolve("a/auto-3-24baf0ae-e96b-3ea3-bd3d-46ba91a94b15.json")).exists();
  }

  @Test
  void matchesStandaloneTuner() {
    List<Row> rows = runComparison("a", PLAN, Progress.NONE, "auto");
    assertThat(rows.get(0).schedule())
        .isEqualTo(Tuner.of(model).steps(3).seed(7).tune().schedule());
  }

  @Test
  void runsPaperMethodsOnContinuousScale() {
    model =
        ToyModels.of(
            new ModelSpec(Shape.of(5), NoiseScale.flow(), Prediction.VELOCITY),
            ToyModels.BIMODAL_DENOISER);
    List<Row> rows = runComparison("flow", PLAN, Progress.NONE, "gc");
    assertThat(rows.get(1).distance().mean())
        .isPositive()
        .isLessThan(rows.get(0).distance().mean());
  }

  @Test
  void reducesAutomaticBatchSizeWithoutChangingResults() {
    Plan automaticBatchPlan = new Plan(6, 1, 7, null, null);
    List<Row> expected =
        runComparison("unlimited", automaticBatchPlan, Progress.NONE, "gc", "auto");
    maxBatchSize = 3;
    assertThat(runComparison("limited", automaticBatchPlan, Progress.NONE, "gc", "auto"))
        .usingRecursiveComparison()
        .ignoringFields("grid")
        .isEqualTo(expected);
    assertThatThrownBy(() -> runComparison("explicit", PLAN, Progress.NONE, "leading"))
        .hasMessageContaining("a batch of 2 would fit");
  }

  @Test
  void resumesOnlyWithSameSettings() {
    String[] specTexts = {"leading", "gc:early-stopping:2"};
    List<Row> expected = runComparison("uninterrupted", PLAN, Progress.NONE, specTexts);
    long uninterruptedCallCount = callCount;
    Progress cancellingProgress =
        (task, completedCount, totalCount) -> {
          if (task.equals("Comparing") && completedCount > totalCount * 3 / 4) {
            throw new CancellationException();
          }
        };
    assertThatThrownBy(() -> runComparison("resumed", PLAN, cancellingProgress, specTexts))
        .isInstanceOf(CancellationException.class);
    callCount = 0;
    assertThat(runComparison("resumed", PLAN, Progress.NONE, specTexts))
        .usingRecursiveComparison()
        .ignoringFields("grid")
        .isEqualTo(expected);
    assertThat(callCount).isBetween(1L, uninterruptedCallCount / 2);
    callCount = 0;
    runComparison("resumed", PLAN, Progress.NONE, specTexts);
    assertThat(callCount).isZero();
    assertThat(
            runComparison("resumed", new Plan(6, 2, 7, 4, false), Progress.NONE, specTexts)
                .get(0)
                .distance())
        .isNotEqualTo(expected.get(0).distance());
  }

  @Test
  void extendsWithoutSamplingReferenceAgain() {
    runComparison("extended", PLAN, Progress.NONE, "leading");
    List<Row> expected = runComparison("fresh", PLAN, Progress.NONE, "trailing");
    callCount = 0;
    List<Row> rows = runComparison("extended", PLAN, Progress.NONE, "trailing");
    assertThat(rows).usingRecursiveComparison().ignoringFields("grid").isEqualTo(expected);
    int stepSum = rows.get(0).schedule().steps() + rows.get(1).schedule().steps();
    assertThat(callCount / model.spec().shape().elements())
        .isEqualTo(PLAN.imageCount() * PLAN.repeatCount() * stepSum);
  }

  @Test
  void rejectsInvalidSpecBeforeAnyModelCall() {
    for (String specText :
        List.of(
            "best",
            "leading:3",
            "ga:2",
            "gc:",
            "leading:fitted",
            "gc:features",
            "auto:features",
            "trajectory:ddpm",
            "absent.json")) {
      assertThatThrownBy(() -> runComparison("a", PLAN, Progress.NONE, "auto", specText), specText)
          .isInstanceOf(BadInputException.class);
    }
    assertThat(callCount).isZero();
  }

  @Test
  void acceptsNamesOfOtherSamplers() {
    assertThat(createSchedule("exponential:euler", 5))
        .isEqualTo(Schedule.of(model, Solver.DDIM, Spacing.LOGSNR, 5));
    assertThat(createSchedule("karras:DPM++2M_SDE", 5).solver()).isEqualTo(Solver.DPMPP_2M_SDE);
    assertThat(createSchedule("default", 5)).isEqualTo(Schedule.of(model, 5));
    assertThat(createSchedule("euler_a", 5)).isEqualTo(Schedule.of(model, 5).withEta(1));
  }

  @Test
  void alignYourStepsGivesThePublishedTimesteps() {
    double[] alphaBars = new double[1000];
    for (int i = 0; i < alphaBars.length; i++) {
      double root = Math.sqrt(0.00085) + (Math.sqrt(0.012) - Math.sqrt(0.00085)) * i / 999;
      alphaBars[i] = (i == 0 ? 1 : alphaBars[i - 1]) * (1 - root * root);
    }
    model =
        ToyModels.of(
            new ModelSpec(Shape.of(1), NoiseScale.ofAlphaBars(alphaBars), Prediction.NOISE),
            ToyModels.BIMODAL_DENOISER);
    assertThat(createSchedule("ays", 10).timesteps())
        .containsExactly(999, 850, 736, 645, 545, 455, 343, 233, 124, 24);
    assertThat(createSchedule("ays-sdxl", 10).timesteps())
        .containsExactly(999, 845, 730, 587, 443, 310, 193, 116, 53, 13);
    assertThat(createSchedule("ays", 5).timesteps()).containsExactly(999, 736, 545, 343, 124);
  }

  @Test
  void paperValuesRequireThePapersScheduleSolverAndSteps() {
    assertThat(findPaperFid("leading", "leading", 5)).contains(110.49);
    assertThat(findPaperFid("gc:3:early-stopping", "leading", 10)).contains(41.43);
    assertThat(findPaperFid("gc", "leading", 5)).contains(94.54);
    assertThat(findPaperFid("leading", "leading:unipc", 5)).isEmpty();
    assertThat(findPaperFid("leading", "leading", 4)).isEmpty();
    assertThat(ScheduleSpec.listPaperSpecs())
        .allSatisfy(name -> assertThat(findPaperFid(name, "leading", 100)).isPresent());
  }

  private Optional<Double> findPaperFid(String name, String specText, int steps) {
    return PaperTable.findFid(
        new Row(
            name,
            createSchedule(specText, steps),
            Measurement.of(new double[] {0}),
            null,
            null,
            null));
  }

  private Schedule createSchedule(String specText, int steps) {
    return ((ScheduleSpec.Fixed) ScheduleSpec.parse(specText, List.of()).getFirst())
        .createSchedule(model, steps);
  }

  private List<Row> runComparison(
      String directoryName, Plan plan, Progress progress, String... specTexts) {
    ResultCache cache = new ResultCache(directory.resolve(directoryName), "toy");
    List<ScheduleSpec> specs =
        Arrays.stream(specTexts)
            .flatMap(specText -> ScheduleSpec.parse(specText, List.of()).stream())
            .toList();
    List<ScheduleResolver.Entry> entries =
        new ScheduleResolver(model, cache, plan, progress).resolveEntries(specs, List.of(3, 5));
    return new Comparison(model, cache, plan, 20, progress).compareSchedules(entries);
  }

  private float[] generateSample(Schedule schedule, long seed, int sampleIndex) {
    try (Sampler sampler = Sampler.of(model, schedule, 1)) {
      return sampler.sample(seed, sampleIndex, 1);
    }
  }
}
