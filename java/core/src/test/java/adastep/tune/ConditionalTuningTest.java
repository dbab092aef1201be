package adastep.tune;

import static adastep.testing.ToyModels.BIMODAL_DENOISER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.api.Model;
import adastep.backend.Backend;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.JavaBackend;
import adastep.data.SampleSource;
import adastep.model.Condition;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.Prediction;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import adastep.testing.ToyModels;
import adastep.tune.internal.Teacher;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.LongFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests tuning over conditions, with guidance, and from images. */
class ConditionalTuningTest {
  private static final Shape SHAPE = Shape.of(1, 4, 4);
  private static final double GUIDANCE = 4;
  private static final double MIN_CONDITIONED_TIMESTEP = 300;

  private final Set<Integer> trainingValues = new HashSet<>();
  private final Set<Integer> heldOutValues = new HashSet<>();

  /** The condition value of each sample index, at its first model call. */
  private final Map<Long, Integer> valuesByIndex = new HashMap<>();

  private final Model model = Model.of(new GuidedModel()).withConditions(createPrompts(8, 8));

  @Test
  void holdsOutAQuarterOfTheDistinctPrompts() {
    Tuner.of(model.withConditions(createPrompts(24, 8))).steps(2).budget(3000).tune();
    assertThat(heldOutValues).hasSize(2).doesNotContainAnyElementsOf(trainingValues);
    assertThat(trainingValues).hasSize(6);
  }

  @Test
  void fitsOnAllOfFewerThanEightPrompts() {
    Tuner.of(model.withConditions(createPrompts(14, 7))).steps(2).budget(3000).tune();
    assertThat(trainingValues).hasSize(7);
  }

  @Test
  void keepsTheClassOfEverySampleIndex() {
    List<Condition> classes = IntStream.range(0, 8).mapToObj(Condition::ofLabel).toList();
    Tuner.of(model.withConditions(classes)).steps(2).budget(3000).tune();
    assertThat(trainingValues).hasSize(8);
    assertThat(valuesByIndex)
        .allSatisfy((index, label) -> assertThat(label).isEqualTo(Math.floorMod(index, 8)));
  }

  @Test
  void profilesEachDataImageWithTheConditionAtItsIndex() {
    Tuner.of(model)
        .steps(2)
        .method(Method.GC)
        .data(SampleSource.of(SHAPE, new float[8 * SHAPE.elements()]))
        .skipEvaluation()
        .budget(1000)
        .tune();
    assertThat(valuesByIndex)
        .hasSize(8)
        .allSatisfy((index, value) -> assertThat(value).isEqualTo(index.intValue()));
  }

  @Test
  void dropsUnconditionalPredictionWhereConditionHasNoEffect() {
    Tuning tuning = Tuner.of(model).steps(5).budget(8000).tune();
    Schedule schedule = tuning.schedule();
    assertThat(schedule.guidance().stream().filter(scale -> scale > 1)).isNotEmpty();
    assertThat(
            IntStream.range(0, 5).filter(i -> schedule.timesteps()[i] < MIN_CONDITIONED_TIMESTEP))
        .isNotEmpty()
        .allMatch(step -> schedule.guidance().get(step) == 1);
    assertThat(schedule.countEvaluations(model)).isLessThan(10);
    assertThat(tuning.callCount()).isLessThanOrEqualTo(8000);
    Evidence evidence = tuning.evidence().orElseThrow();
    assertThat(evidence.selected().candidate().error().mean())
        .isLessThan(evidence.getBestStockResult().candidate().error().mean());
    assertThat(Tuner.of(model).steps(2).budget(1000).fixedGuidance().tune().schedule().guidance())
        .isEmpty();
  }

  @Test
  void doublesDefaultBudgetForStepGuidance() {
    ScoreModel largeModel =
        new GuidedModel() {
          @Override
          public ModelSpec spec() {
            return new ModelSpec(Shape.of(512), super.spec().scale(), super.spec().prediction());
          }
        };
    assertThat(Tuner.of(largeModel).validateSettings())
        .isEqualTo(2 * Tuner.of(largeModel).fixedGuidance().validateSettings())
        .isEqualTo(2 * Tuner.of(largeModel).method(Method.TRAJECTORY).validateSettings());
  }

  @Test
  void tunesImageToImageForTheSampler(@TempDir Path directory) {
    Model imageModel = createImageModel(0.7f);
    Tuning tuning = createImageTuner(imageModel).teacherDirectory(directory).tune();
    Schedule schedule = tuning.schedule();
    assertThat(schedule.strength()).hasValue(0.6);
    assertThat(schedule.timesteps()).hasSize(3).startsWith(599);
    Evidence evidence = tuning.evidence().orElseThrow();
    float[] expected = generateSamples(imageModel, evidence.teacher());
    Schedule ddimSchedule = Schedule.of(model, Solver.DDIM, 599, 400, 200).withStrength(0.6);
    assertThat(Distance.RMS.between(generateSamples(imageModel, schedule), expected))
        .isLessThan(Distance.RMS.between(generateSamples(imageModel, ddimSchedule), expected) / 2);

    Tuner otherImageTuner = createImageTuner(createImageModel(-0.7f));
    Schedule uncachedSchedule = otherImageTuner.tune().schedule();
    assertThat(otherImageTuner.teacherDirectory(directory).tune().schedule())
        .isEqualTo(uncachedSchedule);
  }

  @Test
  void rejectsStrengthWithoutImageAndImageWithoutStrength() {
    assertThatThrownBy(Tuner.of(model).strength(0.5)::tune).hasMessageContaining("strength=0.5");
    assertThatThrownBy(Tuner.of(createImageModel(0))::tune).hasMessageContaining("Tuner.strength");
    assertThatThrownBy(() -> Tuner.of(model).strength(1.5)).hasMessageContaining("got 1.5");
  }

  private static List<Condition> createPrompts(int promptCount, int distinctCount) {
    return IntStream.range(0, promptCount)
        .mapToObj(i -> Condition.ofPrompt(Integer.toString(i % distinctCount)))
        .toList();
  }

  private Model createImageModel(float pixelValue) {
    float[] image = new float[SHAPE.elements()];
    Arrays.fill(image, pixelValue);
    return model.withConditions(List.of(Condition.ofLabel(1).withImage(SHAPE, image)));
  }

  private static Tuner createImageTuner(Model imageModel) {
    return Tuner.of(imageModel).steps(3).budget(3000).strength(0.6);
  }

  private static float[] generateSamples(Model imageModel, Schedule schedule) {
    try (Sampler sampler = imageModel.sampler(schedule, 32)) {
      return sampler.sample(99, 0, 32);
    }
  }

  /** A condition shifts the prediction, but only above {@link #MIN_CONDITIONED_TIMESTEP}. */
  private class GuidedModel implements ScoreModel {
    private final Backend backend = new JavaBackend();
    private final ModelSpec spec =
        new ModelSpec(SHAPE, ToyModels.createLinearBetaScale(), Prediction.SAMPLE);

    @Override
    public ModelSpec spec() {
      return spec;
    }

    @Override
    public Backend backend() {
      return backend;
    }

    @Override
    public String fingerprint() {
      return "guided";
    }

    @Override
    public int suggestBatchSize() {
      return 64;
    }

    @Override
    public boolean supportsGuidance() {
      return true;
    }

    @Override
    public double getGuidance() {
      return GUIDANCE;
    }

    @Override
    public void checkCondition(Condition condition) {}

    @Override
    public Predictor createPredictor(int maxBatchSize) {
      return new Predictor() {
        private LongFunction<Condition> conditions = _ -> Condition.NONE;

        @Override
        public void setConditions(LongFunction<Condition> newConditions) {
          conditions = newConditions;
        }

        @Override
        public void predict(Batch batch, Level level, Buffer x, Buffer output) {
          predictGuided(batch, level, GUIDANCE, x, output);
        }

        @Override
        public void predictGuided(
            Batch batch, Level level, double guidance, Buffer x, Buffer output) {
          double scale = Double.isNaN(guidance) ? GUIDANCE : guidance;
          double weight = Math.max(0, level.time() - MIN_CONDITIONED_TIMESTEP) / 1000;
          float[] values = x.slice(0, batch.size()).toArray();
          for (int i = 0; i < values.length; i++) {
            long sampleIndex = batch.getFirstIndex() + i / SHAPE.elements();
            Condition condition = conditions.apply(sampleIndex);
            int value =
                condition
                    .getLabel()
                    .orElseGet(() -> Integer.parseInt(condition.getPrompt().orElseThrow()));
            valuesByIndex.putIfAbsent(sampleIndex, value);
            (sampleIndex < Teacher.FIRST_HELD_OUT_INDEX ? trainingValues : heldOutValues)
                .add(value);
            double shift = scale * weight * Math.sin(value + 3.0 * (i % SHAPE.elements()));
            values[i] = (float) (BIMODAL_DENOISER.denoise(values[i], level) + shift);
          }
          output.write(values);
        }
      };
    }
  }
}
