package adastep.cpu;

import static adastep.testing.FloatAssertions.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.Progress;
import adastep.api.Device;
import adastep.api.Model;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Precision;
import adastep.backend.Purpose;
import adastep.checkpoint.Checkpoint;
import adastep.checkpoint.CheckpointFixtures;
import adastep.job.JobManifest;
import adastep.job.PngDirectoryJob;
import adastep.model.Condition;
import adastep.model.Level;
import adastep.model.Predictor;
import adastep.model.Shape;
import adastep.pipeline.LatentFixture;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.testing.LabelledCheckpoint;
import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests the public API of guided and latent models. {@link CpuPipelineTest} checks the images. */
class PipelineApiTest {
  private static final Condition CAT = Condition.ofPrompt("a cat");
  private static final Condition DOG = Condition.ofPrompt("a dog");

  @AutoClose private final Device device = Device.open("cpu", 1);
  @TempDir Path directory;

  @Test
  void sampleIsIndependentOfBatchAndOfEarlierRequests() throws IOException {
    Model model = loadModel("sdxl");
    List<Condition> conditions = List.of(CAT, DOG.withGuidance(1), DOG.withNegativePrompt("blur"));
    Schedule schedule = Schedule.of(model, 2);
    float[] batch = model.withConditions(conditions).sampler(schedule, 3).sample(5, 4, 3);
    Sampler sampler = model.sampler(schedule, 1);
    int size = model.getOutputShape().elements();
    for (int i = 2; i >= 0; i--) {
      assertThat(sampler.sample(conditions.get((4 + i) % 3), 5, 4 + i, 1))
          .isEqualTo(Arrays.copyOfRange(batch, i * size, (i + 1) * size));
    }
  }

  @Test
  void samplersOnSeveralThreadsShareModel() throws IOException {
    Model reference = loadModel("sd");
    Model model = loadModel("sd");
    Schedule schedule = Schedule.of(model, 2);
    List<Condition> conditions = List.of(CAT, DOG, CAT.withNegativePrompt("blur"));
    try (ExecutorService executor = Executors.newFixedThreadPool(conditions.size())) {
      List<Future<float[]>> images =
          conditions.stream()
              .map(condition ->
                  executor.submit(() -> model.sampler(schedule, 1).sample(condition, 5, 0, 1)))
              .toList();
      Sampler sampler = reference.sampler(schedule, 1);
      for (int i = 0; i < conditions.size(); i++) {
        assertThat(images.get(i))
            .succeedsWithin(Duration.ofMinutes(1))
            .isEqualTo(sampler.sample(conditions.get(i), 5, 0, 1));
      }
    }
  }

  /** A batch size can be reduced to fit only while the sampler is created. */
  @Test
  void allocatesGuidedAndUnguidedProgramsOnCreation() throws IOException {
    Model model = loadModel("dit").withLatentOutput();
    Schedule schedule = Schedule.of(model, 2);
    Condition label = Condition.ofLabel(1);
    for (Sampler sampler :
        List.of(
            model.withLabels(_ -> 1).sampler(schedule.withGuidance(List.of(3.0, 1.0)), 1),
            model
                .withGuidance(1)
                .withConditions(List.of(label, label.withGuidance(3)))
                .sampler(schedule, 1))) {
      long initialBytes = getAllocatedBytes();
      sampler.sample(5, 0, 2);
      assertThat(getAllocatedBytes()).isEqualTo(initialBytes);
    }
  }

  @Test
  void wrappedPipelineReportsTruncatedPrompt() throws IOException {
    Model model = Model.of(loadModel("sd"));
    assertThat(model.isPromptTruncated("a cat ".repeat(20))).isTrue();
    assertThat(model.isPromptTruncated("a cat")).isFalse();
  }

  @Test
  void decodesUnlessLatentsAreRequested() throws IOException {
    Model model = loadModel("dit").withLabels(index -> (int) index);
    Schedule schedule = Schedule.of(model, 2);
    float[] latents = model.withLatentOutput().sampler(schedule, 2).sample(5, 0, 3);
    assertThat(latents).hasSize(3 * 4 * 4 * 4);
    FloatBuffer images = FloatBuffer.allocate(3 * 3 * 8 * 8);
    model.sampler(schedule, 2).sample(5, 0, 3, (_, _, samples) -> images.put(samples));
    assertThat(images.array()).isEqualTo(model.getAutoencoder().orElseThrow().decode(latents));
  }

  @Test
  void repeatedRequestDoesNotAllocate() throws IOException {
    Model model = loadModel("sd");
    Sampler sampler = model.sampler(Schedule.of(model, 2).withGuidance(List.of(3.0, 1.0)), 2);
    FloatBuffer target = FloatBuffer.allocate(3 * model.getOutputShape().elements());
    ThreadMXBean threadBean = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long minAllocatedBytes = Long.MAX_VALUE;
    for (int seed = 0; seed < 5; seed++) {
      long initialBytes = threadBean.getCurrentThreadAllocatedBytes();
      sampler.sampleInto(CAT, seed, 0, target);
      minAllocatedBytes =
          Math.min(minAllocatedBytes, threadBean.getCurrentThreadAllocatedBytes() - initialBytes);
    }
    assertThat(minAllocatedBytes).isZero();
  }

  /** The negative prompt can be encoded only by loading the released text encoder again. */
  @Test
  void skipsUnconditionalPredictionAtScaleOneAndReloadsReleasedEncoder() throws IOException {
    Model model = loadModel("sd").withLatentOutput().withConditions(List.of(CAT));
    Sampler unguided = model.sampler(Schedule.of(model, 2).withGuidance(List.of(1.0, 1.0)), 1);
    Sampler guided = model.sampler(Schedule.of(model, 2).withGuidance(List.of(1.0, 2.0)), 1);
    float[] expected = unguided.sample(5, 0, 1);
    guided.warmUp();
    long loadedBytes = getAllocatedBytes();
    model.releaseTextEncoder();
    long releasedBytes = getAllocatedBytes();
    assertThat(releasedBytes).isLessThan(loadedBytes);

    assertThat(unguided.sample(CAT.withNegativePrompt("blur"), 5, 0, 1)).isEqualTo(expected);
    assertThat(getAllocatedBytes()).isEqualTo(releasedBytes);
    assertThat(guided.sample(CAT.withNegativePrompt("blur"), 5, 0, 1)).isNotEqualTo(expected);
    assertThat(getAllocatedBytes()).isGreaterThanOrEqualTo(loadedBytes);
    model.close();
    assertThat(getAllocatedBytes()).isZero();
  }

  @Test
  void guidesPixelModelFromLastClassInSingleAndStackedCalls() throws IOException {
    Model model =
        device.load(
            LabelledCheckpoint.writeMnistWithTwoClasses(directory.resolve("model")).toString());
    Batch batch = model.spec().newBatch();
    Level level = model.spec().scale().getLevel(500);
    Buffer x = device.allocate(batch.size());
    device.kernels().normal(batch, Purpose.START, 0, x);
    List<Predictor.Call> calls = new ArrayList<>();
    for (double guidance : new double[] {1, Double.NaN, 0}) {
      calls.add(new Predictor.Call(level, x, device.allocate(batch.size()), guidance));
    }
    model.withLabels(_ -> 0).withGuidance(3).createPredictor(3).predictAll(batch, calls);
    Buffer output = device.allocate(batch.size());
    model.withLabels(_ -> 0).createPredictor(1).predict(batch, level, x, output);
    float[] conditional = output.toArray();
    model.withLabels(_ -> 1).createPredictor(1).predict(batch, level, x, output);
    float[] unconditional = output.toArray();
    float[] guided = new float[conditional.length];
    for (int i = 0; i < guided.length; i++) {
      guided[i] = unconditional[i] + 3 * (conditional[i] - unconditional[i]);
    }
    assertThat(calls.get(0).output().toArray()).isEqualTo(conditional).isNotEqualTo(unconditional);
    assertClose(calls.get(1).output().toArray(), guided, 1e-6);
    assertThat(calls.get(2).output().toArray()).isEqualTo(unconditional);
  }

  @Test
  void loraChangesImagesAndFingerprint() throws IOException {
    Checkpoint checkpoint = openCheckpoint("sd");
    Model model = device.load(checkpoint, Precision.FLOAT32);
    Schedule schedule = Schedule.of(model, 1);
    float[] plainImage = model.sampler(schedule, 1).sample(CAT, 5, 0, 1);
    for (String layer :
        List.of(
            "unet.down_blocks.0.attentions.0.transformer_blocks.0.attn2.to_v",
            "text_encoder.text_model.encoder.layers.0.self_attn.v_proj")) {
      Model merged = device.load(checkpoint.withLora(writeLora(layer), 0.5), Precision.FLOAT32);
      assertThat(merged.fingerprint()).isNotEqualTo(model.fingerprint());
      assertThat(merged.sampler(Schedule.of(merged, 1), 1).sample(CAT, 5, 0, 1))
          .isNotEqualTo(plainImage);
    }
    Checkpoint mismatched = checkpoint.withLora(writeLora("text_encoder_2.layer"), 1);
    assertRejected(() -> device.load(mismatched, Precision.FLOAT32), "text_encoder_2");
  }

  @Test
  void fingerprintCoversEveryComponent() throws IOException {
    List<String> fingerprints = new ArrayList<>(List.of(loadModel("sdxl").fingerprint()));
    for (List<String> edit :
        List.of(
            List.of("vae/config.json", "0.18215", "0.2"),
            List.of("text_encoder_2/config.json", "quick_gelu", "gelu"),
            List.of("model_index.json", "prompt\": true", "prompt\": false"))) {
      fingerprints.add(
          loadEditedModel("sdxl", edit.get(0), edit.get(1), edit.get(2)).fingerprint());
    }
    assertThat(fingerprints).doesNotHaveDuplicates();
  }

  @Test
  void correctsSampleSizeOfEarlyStableDiffusionConfig() throws IOException {
    Path files = LatentFixture.loadResource("sd").writeFiles(directory);
    Path config = files.resolve("unet/config.json");
    Files.writeString(
        config,
        Files.readString(config).replaceFirst("(_diffusers_version\": \")[^\"]+", "$10.6.0"));
    assertThat(device.load("seeded:" + files).getOutputShape()).isEqualTo(Shape.of(3, 128, 128));
  }

  @Test
  void rejectsUnsupportedPipelinesBeforeReadingWeights() throws IOException {
    assertIndexRejected("StableDiffusionPipeline", "FluxPipeline", "FluxPipeline");
    assertIndexRejected("\"vae\"", "\"controlnet\": [\"diffusers\", \"X\"], \"vae\"", "controlnet");
    assertIndexRejected("CLIPTextModel", "T5EncoderModel", "T5EncoderModel");
    assertRejected(
        () -> loadEditedModel("sd", "unet/config.json", "\"in_channels\": 4", "\"in_channels\": 5"),
        "in_channels");
    assertRejected(
        () ->
            loadEditedModel(
                "sd", "text_encoder/config.json", "\"hidden_size\": 8", "\"hidden_size\": 16"),
        "text encoders output 16");

    Path files = LatentFixture.loadResource("sd").writeFiles(directory);
    Checkpoint checkpoint = Checkpoint.open(files.toString(), Progress.NONE);
    assertRejected(() -> checkpoint.withSize(15, 16), "multiples of 2");
    assertRejected(() -> device.load(files.resolve("unet").toString()), "no text encoder");
    assertRejected(() -> device.load(files.toString()), "unet/diffusion_pytorch_model.safetensors");
    device.backend().memory().recordAllocation(1L << 50);
    assertThatThrownBy(() -> device.load(files.toString()))
        .hasMessageMatching(".* at 16x16 in float32 needs \\d+ MiB of memory, but cpu has 0 MiB.*");
  }

  @Test
  void rejectsConditionsThatModelCannotUse() throws IOException {
    Model text = loadModel("sd");
    Sampler sampler = text.sampler(Schedule.of(text, 1).withGuidance(List.of(2.0)), 1);
    assertRejected(() -> sampler.image(0, 0), "requires a prompt");
    assertRejected(() -> sampler.image(CAT.withLabel(1), 0, 0), "takes no label");
    assertRejected(() -> sampler.image(CAT.withGuidance(3), 0, 0), "each step's guidance");
    assertRejected(() -> loadModel("sd-inpainting").checkCondition(CAT), "image and a mask");
    assertRejected(() -> loadModel("ldm-vq").withGuidance(2), "guidance=2.0");
    Model dit = loadModel("dit");
    assertRejected(() -> dit.checkCondition(CAT), "takes no prompt");
    assertRejected(() -> dit.checkCondition(Condition.ofLabel(1000)), "[0, 999]");
    assertRejected(() -> dit.sampler(Schedule.of(dit, 1), 1).image(0, 0), "requires a label");
  }

  @Test
  void directoryJobResumesOnlyWithSameInputs() throws IOException {
    Model model = loadModel("sd");
    Model job = model.withConditions(List.of(CAT, DOG));
    try (PngDirectoryJob output = openJob(job)) {
      Sampler sampler = job.sampler(Schedule.of(job, 1), 1);
      output.sampleMissingImages(
          0, 2, 1, (first, count, sink) -> sampler.sample(0, first, count, sink));
    }
    try (PngDirectoryJob output =
        openJob(model.withConditions(List.of(Condition.ofPrompt("a cat"), DOG)))) {
      assertThat(output.countExistingImages(0, 3)).isEqualTo(2);
    }
    Shape shape = model.getImageShape();
    Condition withImage = DOG.withImage(shape, LatentFixture.createImage(shape));
    for (Condition second : List.of(CAT, DOG.withNegativePrompt(""), withImage)) {
      assertRejected(() -> openJob(model.withConditions(List.of(CAT, second))), "prompts");
    }
    assertRejected(() -> openJob(job.withGuidance(1)), "\"guidance\"");
    Model larger = device.load(openCheckpoint("sd").withSize(16, 16), Precision.FLOAT32);
    assertRejected(() -> openJob(larger.withConditions(List.of(CAT, DOG))), "3x8x16");
  }

  @Test
  void manifestWithoutConditionsResumesOnlyUnguidedJob() throws IOException {
    Model model = loadModel("dit").withLabels(_ -> 1).withGuidance(1);
    try (PngDirectoryJob output =
        PngDirectoryJob.open(
            directory.resolve("out"), model.getOutputShape(), new JobManifest(), false)) {
      Sampler sampler = model.sampler(Schedule.of(model, 1), 1);
      output.sampleMissingImages(
          0, 1, 1, (first, count, sink) -> sampler.sample(0, first, count, sink));
    }
    assertRejected(() -> openJob(model.withGuidance(2)), "\"guidance\"");
    try (PngDirectoryJob output = openJob(model)) {
      assertThat(output.countExistingImages(0, 2)).isEqualTo(1);
    }
  }

  private PngDirectoryJob openJob(Model model) {
    JobManifest manifest = new JobManifest().withConditions(model);
    return PngDirectoryJob.open(directory.resolve("out"), model.getOutputShape(), manifest, false);
  }

  /** Writes a rank-1 update for the 8 by 8 matrix of {@code layer}. */
  private Path writeLora(String layer) throws IOException {
    ByteBuffer values = ByteBuffer.allocate(64).order(ByteOrder.LITTLE_ENDIAN);
    values.asFloatBuffer().put(LatentFixture.createImage(Shape.of(16)));
    String header =
        """
        {"%1$s.lora_A.weight": {"dtype": "F32", "shape": [1, 8], "data_offsets": [0, 32]},
         "%1$s.lora_B.weight": {"dtype": "F32", "shape": [8, 1], "data_offsets": [32, 64]}}\
        """
            .formatted(layer);
    return Files.write(
        directory.resolve(layer + ".safetensors"),
        CheckpointFixtures.encodeSafetensors(header, values.array()));
  }

  private long getAllocatedBytes() {
    return device.backend().memory().getAllocatedBytes();
  }

  private Checkpoint openCheckpoint(String name) throws IOException {
    return LatentFixture.loadResource(name).openCheckpoint(directory.resolve(name));
  }

  private Model loadModel(String name) throws IOException {
    return device.load(openCheckpoint(name), Precision.FLOAT32);
  }

  private Model loadEditedModel(String name, String file, String target, String replacement)
      throws IOException {
    LatentFixture fixture = LatentFixture.loadResource(name);
    assertThat(fixture.files().get(file)).contains(target);
    fixture.files().put(file, fixture.files().get(file).replace(target, replacement));
    return device.load(fixture.openCheckpoint(directory.resolve(name)), Precision.FLOAT32);
  }

  private void assertIndexRejected(String target, String replacement, String messagePart) {
    assertRejected(
        () -> loadEditedModel("sd", "model_index.json", target, replacement), messagePart);
  }

  private static void assertRejected(ThrowingCallable call, String messagePart) {
    assertThatThrownBy(call)
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining(messagePart);
  }
}
