package adastep.examples;

import adastep.backend.JavaBackend;
import adastep.model.HostModel;
import adastep.model.ModelSpec;
import adastep.model.NoiseScale;
import adastep.model.Prediction;
import adastep.model.ScoreModel;
import adastep.model.Shape;
import adastep.solver.Schedule;
import adastep.solver.Stepper;
import adastep.tune.Tuner;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.io.IOException;
import java.io.InputStream;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Map;
import java.util.stream.LongStream;

/**
 * Tunes and samples a conditional model that ONNX Runtime runs, with {@code adastep-core} alone.
 * The model, from {@code python/train_policy.py}, generates an 8-point trajectory towards a
 * heading.
 */
public final class OnnxPolicy implements AutoCloseable {
  static final ModelSpec SPEC =
      new ModelSpec(Shape.of(8, 2), NoiseScale.flow(), Prediction.VELOCITY);

  private static final float GUIDANCE_SCALE = 2;

  private final OrtEnvironment environment = OrtEnvironment.getEnvironment();
  private final OrtSession session;

  OnnxPolicy() throws IOException, OrtException {
    try (InputStream modelStream = OnnxPolicy.class.getResourceAsStream("policy.onnx");
        var options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      session = environment.createSession(modelStream.readAllBytes(), options);
    }
  }

  public static void main(String[] args) throws IOException, OrtException {
    try (OnnxPolicy policy = new OnnxPolicy()) {
      Schedule schedule = Tuner.of(policy.createModel()).steps(5).tune().schedule();
      System.out.println(schedule.solver() + " at " + Arrays.toString(schedule.timesteps()));
      System.out.println(
          "Trajectory: " + Arrays.toString(policy.sampleTrajectory(schedule, Math.PI / 2, 0)));
    }
  }

  /** Returns the policy as a {@link ScoreModel}. Each sample's index is its heading in radians. */
  ScoreModel createModel() {
    return new HostModel(
        SPEC,
        new JavaBackend(),
        "policy.onnx with guidance " + GUIDANCE_SCALE,
        (x, level, firstIndex, sampleCount, output) -> {
          // Integer angles are distinct modulo 2 pi, so held-out samples have unseen headings.
          double[] headings =
              LongStream.range(firstIndex, firstIndex + sampleCount).asDoubleStream().toArray();
          float[] velocity = predictGuidedVelocity(x, level.time(), headings);
          System.arraycopy(velocity, 0, output, 0, velocity.length);
        });
  }

  /** Samples one trajectory towards {@code heading}, in radians, with a caller-controlled loop. */
  float[] sampleTrajectory(Schedule schedule, double heading, long seed) {
    Stepper stepper = new Stepper(SPEC, schedule, 1);
    float[] x = stepper.start(seed, 0);
    while (stepper.hasNext()) {
      stepper.step(x, predictGuidedVelocity(x, stepper.level().time(), heading));
    }
    return x;
  }

  @Override
  public void close() throws OrtException {
    session.close();
  }

  private float[] predictGuidedVelocity(float[] x, double time, double... headings) {
    float[] goals = new float[2 * headings.length];
    for (int i = 0; i < headings.length; i++) {
      goals[2 * i] = (float) Math.cos(headings[i]);
      goals[2 * i + 1] = (float) Math.sin(headings[i]);
    }
    float[] guidedVelocity = predictVelocity(x, time, goals);
    float[] unconditionalVelocity = predictVelocity(x, time, new float[goals.length]);
    for (int i = 0; i < guidedVelocity.length; i++) {
      guidedVelocity[i] =
          unconditionalVelocity[i]
              + GUIDANCE_SCALE * (guidedVelocity[i] - unconditionalVelocity[i]);
    }
    return guidedVelocity;
  }

  private float[] predictVelocity(float[] x, double time, float[] goals) {
    int sampleCount = goals.length / 2;
    float[] times = new float[sampleCount];
    Arrays.fill(times, (float) time);
    float[] velocity = new float[sampleCount * SPEC.shape().elements()];
    try (OnnxTensor stateTensor =
            createTensor(Arrays.copyOf(x, velocity.length), sampleCount, 8, 2);
        OnnxTensor timeTensor = createTensor(times, sampleCount);
        OnnxTensor goalTensor = createTensor(goals, sampleCount, 2);
        OrtSession.Result result =
            session.run(Map.of("x", stateTensor, "time", timeTensor, "goal", goalTensor))) {
      ((OnnxTensor) result.get(0)).getFloatBuffer().get(velocity);
      return velocity;
    } catch (OrtException e) {
      throw new IllegalStateException(e);
    }
  }

  private OnnxTensor createTensor(float[] values, long... shape) throws OrtException {
    return OnnxTensor.createTensor(environment, FloatBuffer.wrap(values), shape);
  }
}
