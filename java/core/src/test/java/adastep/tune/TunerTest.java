package adastep.tune;

import static adastep.testing.ToyModels.BIMODAL_DENOISER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.Progress;
import adastep.model.HostModel;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.schedule.LossProfile;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.testing.ToyModels;
import adastep.tune.internal.ScheduleParameters;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class TunerTest {
  private static final long BUDGET = 6000;

  private final ScoreModel model = ToyModels.createImageModel(BIMODAL_DENOISER);

  @Test
  void autoHasLowerTestErrorThanGcAndFixedSpacings() {
    Tuning tuning = createTuner().tune();
    double error = computeTestError(tuning.schedule());
    assertThat(error)
        .isLessThan(
            computeTestError(tuning.evidence().orElseThrow().getGcResult().candidate().schedule())
                / 2);
    for (Solver solver : List.of(Solver.DDIM, Solver.DPMPP_2M, Solver.UNIPC, Solver.IPNDM)) {
      for (Spacing spacing : Spacing.values()) {
        assertThat(error).isLessThan(computeTestError(Schedule.of(model, solver, spacing, 5)));
      }
    }
  }

  @Test
  void eachStageReducesError() {
    double leadingError = computeTestError(Schedule.of(model, Solver.DPMPP_2M, Spacing.LEADING, 5));
    double trajectoryError =
        computeTestError(
            createTuner().method(Method.TRAJECTORY).solver(Solver.DPMPP_2M).tune().schedule());
    double searchError =
        computeTestError(
            createTuner().method(Method.SEARCH).solver(Solver.DPMPP_2M).tune().schedule());
    double fittedError =
        computeTestError(
            createTuner().method(Method.SEARCH).solver(Solver.FITTED).tune().schedule());
    assertThat(List.of(fittedError, searchError, trajectoryError, leadingError))
        .isSorted()
        .doesNotHaveDuplicates();
  }

  @Test
  void producesSameScheduleForSameSeedAndBudget() {
    assertThat(createTuner().tune().schedule())
        .isEqualTo(createTuner().tune().schedule())
        .isNotEqualTo(createTuner().seed(1).tune().schedule());
  }

  @Test
  void respectsBudgetForRandomSettings() {
    Random random = new Random(4);
    AtomicLong callCount = new AtomicLong();
    HostModel hostModel = (HostModel) model;
    ScoreModel callCountingModel =
        new HostModel(
            hostModel.spec(),
            hostModel.backend(),
            "counted",
            (x, level, firstIndex, sampleCount, output) -> {
              callCount.addAndGet(sampleCount);
              hostModel.function().predict(x, level, firstIndex, sampleCount, output);
            });
    for (int trial = 0; trial < 60; trial++) {
      int steps = 1 + random.nextInt(trial % 3 == 0 ? 24 : 8);
      long budget = Math.max(364, 46L * steps) + (long) Math.pow(2000, random.nextDouble());
      Tuner tuner =
          Tuner.of(callCountingModel)
              .steps(steps)
              .budget(budget)
              .method(Method.values()[trial % 6]);
      if (random.nextBoolean()) {
        tuner.solver(random.nextBoolean() ? Solver.FITTED : Solver.UNIPC);
      }
      callCount.set(0);
      Tuning tuning = tuner.tune();
      assertThat(tuning.callCount())
          .as("trial %d", trial)
          .isEqualTo(callCount.get())
          .isLessThanOrEqualTo(budget);
      assertThat(tuning.schedule().steps()).isEqualTo(steps);
    }
  }

  @Test
  void respectsSmallBudgetWithTolerance() {
    for (long budget : new long[] {364, 500, 1000}) {
      assertThat(Tuner.of(model).tolerance(0.1).budget(budget).tune().callCount())
          .isLessThanOrEqualTo(budget);
    }
  }

  @Test
  void defaultBudgetGrowsWithStepsAndDoublesForToleranceOrSmallSamples() {
    ScoreModel largeModel =
        ToyModels.of(
            new ModelSpec(Shape.of(512), NoiseScale.flow(), Prediction.VELOCITY), BIMODAL_DENOISER);
    assertThat(Tuner.of(largeModel).steps(3).validateSettings()).isEqualTo(6_000);
    assertThat(Tuner.of(largeModel).steps(10).validateSettings()).isEqualTo(12_000);
    assertThat(Tuner.of(largeModel).steps(50).validateSettings()).isEqualTo(30_000);
    assertThat(Tuner.of(largeModel).tolerance(0.1).validateSettings()).isEqualTo(60_000);
    assertThat(Tuner.of(model).steps(3).validateSettings()).isEqualTo(12_000);
  }

  @Test
  void tunesSeveralStepCountsWithOneTeacherWithinBudget() {
    Tuner tuner = Tuner.of(model).stepCounts(6, 2, 3, 2).budget(BUDGET);
    List<Tuning> tunings = tuner.tuneAll();
    assertThat(tunings).map(tuning -> tuning.schedule().steps()).containsExactly(2, 3, 6);
    assertThat(tunings.getLast().callCount()).isLessThanOrEqualTo(BUDGET);
    List<Evidence> evidence =
        tunings.stream().map(tuning -> tuning.evidence().orElseThrow()).toList();
    assertThat(evidence.getLast().references().getFirst())
        .isSameAs(evidence.getFirst().references().getFirst());
    assertThat(evidence.reversed())
        .map(result -> result.selected().candidate().error().mean())
        .isSorted();
    assertThat(evidence.getLast().screenedCandidates())
        .map(Candidate::origin)
        .contains("warm-start");
    assertThatThrownBy(tuner::tune).hasMessageContaining("tuneAll()");
    assertThatThrownBy(tuner.budget(500)::tuneAll).hasMessageContaining("[2, 3, 6] steps");
  }

  @ParameterizedTest
  @EnumSource(Solver.class)
  void preservesSolverAndReducesBaselineError(Solver solver) {
    Evidence evidence = createTuner().budget(2500).solver(solver).tune().evidence().orElseThrow();
    assertThat(evidence.selected().candidate().schedule().solver()).isEqualTo(solver);
    assertThat(evidence.selected().candidate().error().mean())
        .isLessThan(evidence.getBaseline().candidate().error().mean());
  }

  @Test
  void stochasticRunsConvergePathwiseOnSharedNoise() {
    List<Candidate> baselineCurve =
        createTuner()
            .solver(Solver.DDPM)
            .method(Method.GC)
            .tune()
            .evidence()
            .orElseThrow()
            .convergence()
            .baselineCurve();
    assertThat(baselineCurve.getLast().error().mean())
        .isLessThan(baselineCurve.get(1).error().mean() / 2);
  }

  @ParameterizedTest
  @EnumSource(names = {"GA", "GC", "EXACT"})
  void boundMethodsReduceBoundWithoutModelCalls(Method method) {
    LossProfile lossProfile =
        LossProfile.of(new double[] {0, 300, 999}, new double[] {50, 0.1, 0.001});
    Tuning tuning =
        createTuner().method(method).profile(lossProfile).start(999).skipEvaluation().tune();
    assertThat(tuning.callCount()).isZero();
    assertThat(tuning.schedule().timesteps()).hasSize(5).startsWith(999);
    assertThat(tuning.boundTuner().computeBound(tuning.schedule().timesteps()))
        .isLessThan(tuning.boundTuner().computeBound(tuning.baseline().timesteps()));
  }

  @Test
  void reusesCachedTeacherWithoutChangingResult(@TempDir Path directory) {
    Tuning uncachedTuning = createTuner().tune();
    Progress failingProgress =
        (task, completedCalls, totalCalls) -> {
          if (completedCalls > 1000) {
            throw new IllegalStateException("model failure");
          }
        };
    assertThatThrownBy(createTuner().teacherDirectory(directory).progress(failingProgress)::tune)
        .hasMessage("model failure");
    Tuning resumedTuning = createTuner().teacherDirectory(directory).tune();
    assertThat(resumedTuning.schedule()).isEqualTo(uncachedTuning.schedule());
    assertThat(resumedTuning.callCount()).isLessThan(uncachedTuning.callCount() - 700);
    Tuner otherTuner = createTuner().steps(3).solver(Solver.UNIPC).method(Method.TRAJECTORY);
    assertThat(
            otherTuner.tune().callCount()
                - otherTuner.teacherDirectory(directory).tune().callCount())
        .isGreaterThan(1200);
  }

  @Test
  void ignoresCachedTeacherAfterModelOutputChanges(@TempDir Path directory) {
    createTuner().method(Method.TRAJECTORY).teacherDirectory(directory).tune();
    ScoreModel changedModel =
        ToyModels.createImageModel((x, level) -> 0.9 * BIMODAL_DENOISER.denoise(x, level));
    Tuner changedTuner = Tuner.of(changedModel).steps(5).budget(BUDGET).method(Method.TRAJECTORY);
    List<float[]> expected = changedTuner.tune().evidence().orElseThrow().references();
    assertThat(
            changedTuner.teacherDirectory(directory).tune().evidence().orElseThrow().references())
        .containsExactlyElementsOf(expected);
  }

  @Test
  void flowModelStartsAtOneWithUniformEulerBaseline() {
    ScoreModel flowModel =
        ToyModels.of(
            new ModelSpec(Shape.of(8), NoiseScale.flow(), Prediction.VELOCITY), BIMODAL_DENOISER);
    Tuning tuning = Tuner.of(flowModel).steps(4).budget(1500).start(1).tune();
    assertThat(tuning.schedule().timesteps()).startsWith(1);
    assertThat(tuning.evidence().orElseThrow().getBaseline().candidate().schedule().timesteps())
        .containsExactly(1, 0.75, 0.5, 0.25);
    assertThatThrownBy(Tuner.of(flowModel).method(Method.GC).start(1)::tune)
        .hasMessageContaining("zero SNR");
  }

  @Test
  void refinementAvoidsZeroSnrForNoiseModel() {
    double[] alphaBars =
        IntStream.range(0, 20).mapToDouble(i -> Math.pow((19 - i) / 19.2, 2)).toArray();
    ModelSpec spec =
        new ModelSpec(Shape.of(8), NoiseScale.ofAlphaBars(alphaBars), Prediction.NOISE);
    ScheduleParameters parameters =
        ScheduleParameters.ofTimesteps(
            spec, Schedule.of(ToyModels.of(spec, BIMODAL_DENOISER), Solver.DDIM, 17, 5));
    assertThat(parameters.constrainTimestepUpdate(new double[] {9, 0})).containsExactly(1, 0);
  }

  @Test
  void profilesGeneratedSamplesWithTheirConditioning() {
    // The model predicts each index's clean value exactly, so the loss is 0 if indices are
    // preserved.
    ScoreModel conditionalModel =
        new HostModel(
            new ModelSpec(Shape.of(1), model.spec().scale(), Prediction.SAMPLE),
            model.backend(),
            "conditional",
            (x, level, firstIndex, sampleCount, output) ->
                IntStream.range(0, sampleCount)
                    .forEach(i -> output[i] = (float) ((firstIndex + i) % 10)));
    LossProfile lossProfile =
        Tuner.of(conditionalModel).steps(2).budget(BUDGET).tune().loss().orElseThrow();
    assertThat(Arrays.stream(lossProfile.getLosses()).max().orElseThrow()).isLessThan(1e-3);
  }

  @Test
  void preservesStartTimestepWithMeasuredMethods() {
    assertThat(createTuner().start(640).tune().schedule().timesteps()).startsWith(640);
  }

  @Test
  void usesFewerStepsForLargerTolerance() {
    Tuning looseTuning = Tuner.of(model).tolerance(0.08).budget(20_000).tune();
    Tuning tightTuning = Tuner.of(model).tolerance(0.02).budget(20_000).tune();
    assertThat(looseTuning.schedule().steps()).isLessThan(tightTuning.schedule().steps());
    assertThat(computeTestError(looseTuning.schedule())).isLessThan(0.08);
    assertThat(computeTestError(tightTuning.schedule())).isLessThan(0.02);
    assertThat(tightTuning.callCount()).isLessThanOrEqualTo(20_000);
    assertThatThrownBy(Tuner.of(model).tolerance(1e-9).budget(4000)::tune)
        .hasMessageContaining("the minimum error found");
  }

  @Test
  void discardsNonFiniteCandidateAndContinues() {
    // Leading spacing evaluates the model at timestep 600, and the teacher schedule does not.
    ScoreModel partlyNonFiniteModel =
        ToyModels.createImageModel(
            (x, level) -> level.time() == 600 ? Double.NaN : BIMODAL_DENOISER.denoise(x, level));
    Evidence evidence =
        Tuner.of(partlyNonFiniteModel)
            .steps(5)
            .budget(BUDGET)
            .bound(createTheoreticalSettings())
            .tune()
            .evidence()
            .orElseThrow();
    assertThat(evidence.getBaseline().candidate().error().mean()).isInfinite();
    assertThat(evidence.selected().candidate().error().mean()).isFinite();
  }

  @Test
  void reportsIntermediateSchedulesAndThenFinalSchedule() {
    List<Schedule> reportedSchedules = new ArrayList<>();
    Schedule selectedSchedule = createTuner().onBest(reportedSchedules::add).tune().schedule();
    assertThat(reportedSchedules).hasSizeGreaterThan(2).endsWith(selectedSchedule);
  }

  @Test
  void minimizesCustomDistance() {
    Distance twoElementDistance =
        Distance.ofFeatures(sample -> new float[] {100 * sample[0], 100 * sample[1]});
    Evidence evidence = createTuner().distance(twoElementDistance).tune().evidence().orElseThrow();
    assertThat(evidence.selected().candidate().error().mean())
        .isGreaterThan(0.5)
        .isLessThan(evidence.getBaseline().candidate().error().mean());
  }

  @Test
  void rejectsInvalidSettingsWithReason() {
    assertThatThrownBy(createTuner().budget(50)::tune)
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("50 model calls", "teacher");
    assertThatThrownBy(createTuner().method(Method.TRAJECTORY).solver(Solver.DDPM)::tune)
        .hasMessageContaining("requires a deterministic solver");
    assertThatThrownBy(() -> createTuner().steps(1001)).hasMessageContaining("1001");
  }

  private Tuner createTuner() {
    return Tuner.of(model).steps(5).budget(BUDGET);
  }

  private static BoundSettings createTheoreticalSettings() {
    BoundSettings paperSettings = BoundSettings.PAPER;
    return new BoundSettings(paperSettings.smoothness(), 1, 5, true, 0, 0, true);
  }

  private double computeTestError(Schedule schedule) {
    Schedule referenceSchedule = Schedule.of(model, Solver.DPMPP_2M, Spacing.TRAILING, 200);
    try (Sampler sampler = Sampler.of(model, schedule, 1);
        Sampler referenceSampler = Sampler.of(model, referenceSchedule, 1)) {
      return IntStream.range(0, 32)
          .mapToDouble(i ->
              Distance.RMS.between(sampler.sample(99, i, 1), referenceSampler.sample(99, i, 1)))
          .average()
          .orElseThrow();
    }
  }
}
