package adastep.solver;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.api.Model;
import adastep.backend.Backend;
import adastep.backend.JavaBackend;
import adastep.model.Condition;
import adastep.model.HostModel;
import adastep.model.Level;
import adastep.model.ModelSpec;
import adastep.model.Prediction;
import adastep.model.Predictor;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.schedule.Spacing;
import adastep.testing.ToyModels;
import java.awt.image.BufferedImage;
import java.util.Arrays;
import java.util.List;
import java.util.function.LongToIntFunction;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;

/** Tests observations, image-to-image sampling and inpainting on pixel models. */
class ConditionTest {
  private static final Shape SHAPE = Shape.of(1, 2, 2);
  private static final ModelSpec SPEC =
      new ModelSpec(SHAPE, ToyModels.createLinearBetaScale(), Prediction.SAMPLE);
  private static final float[] IMAGE = {-1, -0.5f, 0.25f, 1};

  private final ScoreModel model = ToyModels.of(SPEC, (x, level) -> level.alpha() * x);
  private final Schedule schedule = Schedule.of(model, Solver.DDIM, Spacing.TRAILING, 10);
  private final Condition imageCondition = Condition.NONE.withImage(SHAPE, IMAGE);

  @Test
  void passesObservationOfRequestOrOfSampleIndex() {
    Model policy =
        Model.of(
            HostModel.ofConditional(
                SPEC,
                new JavaBackend(),
                model.fingerprint(),
                (_, _, condition, count, output) ->
                    Arrays.fill(output, 0, 4 * count, condition.getObservation()[0])));
    Condition first = Condition.ofObservation(new float[] {1});
    Condition second = Condition.ofObservation(new float[] {2});
    Sampler sampler = policy.withConditions(List.of(first, second, second)).sampler(schedule, 3);
    assertThat(sampler.sample(0, 1, 3)).containsExactly(2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1);

    float[] observation = {3};
    Condition request = Condition.ofObservation(observation);
    assertThat(sampler.sample(request, 0, 0, 2)).containsOnly(3);
    observation[0] = 4;
    assertThat(sampler.sample(request, 0, 0, 2)).containsOnly(4);
    assertThat(sampler.sample(0, 0, 1)).containsOnly(1);
  }

  @Test
  void rejectsDefaultGuidanceThatCustomModelWouldIgnore() {
    Model policy =
        Model.of(HostModel.ofConditional(SPEC, new JavaBackend(), "policy", (_, _, _, _, _) -> {}));
    assertRejected(() -> policy.withGuidance(3), "guidance must be 1.0; got 3.0");
    assertThat(policy.withGuidance(0).getGuidance()).isEqualTo(1);
  }

  @Test
  void replacesLabelsOfCustomModel() {
    Model labeledModel = Model.of(new LabelEchoModel(model)).withLabels(_ -> 1).withLabels(_ -> 2);
    assertThat(labeledModel.getClassCount()).isEqualTo(3);
    assertThat(labeledModel.withLatentOutput().sampler(schedule, 1).sample(0, 0, 1))
        .containsOnly(2);
  }

  @Test
  void startsFromImageAndInitialNoiseAtCutTimestep() {
    Schedule cutSchedule = schedule.cutToStrength(0.35);
    assertThat(cutSchedule.timesteps()).containsExactly(299, 199, 99);

    Level level = cutSchedule.levels().getFirst();
    float[] x = new Stepper(SPEC, schedule, 1).start(5, 9);
    for (int i = 0; i < x.length; i++) {
      x[i] = (float) (level.alpha() * IMAGE[i] + level.sigma() * x[i]);
    }
    Stepper stepper = new Stepper(SPEC, cutSchedule, 1);
    while (stepper.hasNext()) {
      float[] prediction = x.clone();
      for (int i = 0; i < x.length; i++) {
        prediction[i] *= (float) stepper.level().alpha();
      }
      stepper.step(x, prediction);
    }
    assertClose(Sampler.of(model, cutSchedule, 2).sample(imageCondition, 5, 9, 1), x, 1e-6);
  }

  @Test
  void repaintsOnlyMaskedPixels() {
    Sampler sampler = Sampler.of(model, schedule, 2);
    float[] unmasked = sampler.sample(5, 0, 3);
    Condition condition = imageCondition.withMask(SHAPE, new float[] {0, 1, 0.49f, 0.5f});
    float[] actual = sampler.sample(condition, 5, 0, 3);
    // The model's pixels are independent, so the repainted ones equal those without a mask.
    for (int i = 0; i < actual.length; i++) {
      assertThat(actual[i]).isEqualTo(i % 2 == 0 ? IMAGE[i % 4] : unmasked[i]);
    }
  }

  @Test
  void convertsGrayscaleAndColorImagesWithoutGamma() {
    Sampler sampler = Sampler.of(model, schedule, 1);
    BufferedImage blackMask = new BufferedImage(2, 2, BufferedImage.TYPE_BYTE_BINARY);
    BufferedImage gray = new BufferedImage(2, 2, BufferedImage.TYPE_BYTE_GRAY);
    gray.getRaster().setSample(1, 0, 0, 51);
    assertClose(
        sampler.sample(Condition.NONE.withImage(gray).withMask(blackMask), 0, 0, 1),
        new float[] {-1, -0.6f, -1, -1},
        1e-6);
    BufferedImage color = new BufferedImage(2, 2, BufferedImage.TYPE_INT_RGB);
    color.setRGB(0, 1, 0xff0000);
    assertClose(
        sampler.sample(Condition.NONE.withImage(color).withMask(blackMask), 0, 0, 1),
        new float[] {-1, -1, 2 * 0.299f - 1, -1},
        1e-6);
  }

  @Test
  void rejectsInputsThatModelOrScheduleCannotUse() {
    Sampler sampler = Sampler.of(model, schedule, 1);
    Sampler imageSampler = Sampler.of(model, schedule.cutToStrength(0.5), 1);
    Condition wideImage = Condition.NONE.withImage(Shape.of(1, 1, 4), IMAGE);
    assertRejected(() -> sampler.image(Condition.ofPrompt("a cat"), 0, 0), "takes no prompt");
    assertRejected(() -> sampler.image(Condition.ofLabel(1), 0, 0), "takes no label");
    assertRejected(() -> sampler.image(Condition.ofObservation(IMAGE), 0, 0), "no observation");
    assertRejected(() -> sampler.image(Condition.NONE.withGuidance(2), 0, 0), "guidance=2.0");
    assertRejected(() -> sampler.image(imageCondition, 0, 0), "Schedule.cutToStrength");
    assertRejected(() -> imageSampler.image(0, 0), "requires an image");
    assertRejected(() -> imageSampler.image(wideImage, 0, 0), "size 2x2; got 4x1");
    assertRejected(() -> wideImage.withMask(SHAPE, IMAGE), "image 4x1, mask 2x2");
    assertRejected(() -> Condition.NONE.withMask(SHAPE, IMAGE), "requires an image");
    List<ScoreModel> views =
        List.of(model, Model.of(model).withConditions(List.of(imageCondition)));
    assertRejected(() -> SamplerGroup.of(views, schedule, 1), "the same conditions");
    assertRejected(() -> schedule.cutToStrength(0.05), "leaves none of the 10 steps");
    assertRejected(() -> schedule.cutToStrength(1.5), "(0, 1]");
    assertRejected(() -> schedule.cutToStrength(0.5).cutToStrength(0.4), "for strength 0.5");
    Schedule partialSchedule = schedule.withInitialState(InitialState.NOISED_SAMPLE);
    assertRejected(() -> partialSchedule.cutToStrength(0.5), "another initial state");
    assertRejected(() -> schedule.withGuidance(List.of(2.0)), "each of the 10 steps; got 1");
    Schedule guidedSchedule = Schedule.of(model, Solver.DDIM, 500).withGuidance(List.of(2.0));
    assertRejected(() -> Sampler.of(model, guidedSchedule, 1), "has guidance scales");
  }

  @Test
  void storesGuidanceAndStrengthAsVersion2() {
    Schedule guidedSchedule =
        Schedule.of(model, Solver.DDIM, 900, 600, 300).withGuidance(List.of(7.5, 3.25, 1.0));
    Schedule cutSchedule = guidedSchedule.cutToStrength(0.7);
    assertThat(cutSchedule.guidance()).containsExactly(3.25, 1.0);
    assertThat(cutSchedule.countEvaluations(model)).isEqualTo(3);
    assertThat(new Stepper(SPEC, cutSchedule, 1).getGuidance()).hasValue(3.25);
    for (Schedule expected : List.of(guidedSchedule, cutSchedule)) {
      String json = ScheduleFile.toJson(expected);
      assertThat(json).contains("\"format_version\": 2");
      assertThat(ScheduleFile.fromJson(json)).isEqualTo(expected);
    }
    assertThat(ScheduleFile.toJson(schedule))
        .contains("\"format_version\": 1")
        .doesNotContain("guidance", "strength");
  }

  /** Its labeled view is a plain model that predicts the label of sample 0. */
  private record LabelEchoModel(ModelSpec spec, Backend backend, String fingerprint)
      implements ScoreModel {
    LabelEchoModel(ScoreModel source) {
      this(source.spec(), source.backend(), source.fingerprint());
    }

    @Override
    public int getClassCount() {
      return 3;
    }

    @Override
    public ScoreModel withLabels(LongToIntFunction labelFunction) {
      return new HostModel(
          spec,
          backend,
          fingerprint,
          (_, _, _, _, output) -> Arrays.fill(output, (float) labelFunction.applyAsInt(0)));
    }

    @Override
    public int suggestBatchSize() {
      return 1;
    }

    @Override
    public Predictor createPredictor(int maxBatchSize) {
      throw new BadInputException("the model requires labels");
    }
  }

  private static void assertRejected(ThrowingCallable call, String messagePart) {
    assertThatThrownBy(call)
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(messagePart);
  }
}
