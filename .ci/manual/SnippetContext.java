import adastep.api.Device;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.model.ModelSpec;
import adastep.schedule.LossProfile;
import adastep.solver.Schedule;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import org.apache.spark.sql.SparkSession;

/** Variables that the manual's snippets reference. {@code main} runs the named snippet classes. */
public class SnippetContext {
  static final Device device = Device.open("cpu");
  static final ModelSpec spec = device.load("mnist").spec();
  static final LossProfile profile =
      LossProfile.of(new double[] {0, 100, 999}, new double[] {900, 0.5, 0.001});
  static final FloatBuffer floatBuffer = FloatBuffer.allocate(28 * 28);
  static final Batch batch = new Batch(28 * 28).moveTo(42, 0, 1);
  static final Buffer score = device.allocate(batch.size());
  static final double h = 0.01;
  static final int step = 0;
  static long cudaStream;
  static long devicePointer;
  static long scorePointer;
  static String name;
  static Schedule schedule;
  static Path outputDirectory;
  static SparkSession spark;

  public static void main(String[] classNames) throws Exception {
    for (String className : classNames) {
      Class.forName(className)
          .getMethod("main", String[].class)
          .invoke(null, (Object) new String[0]);
    }
    device.close();
  }

  /** Returns the exact flow velocity at {@code x} and {@code time}, for standard normal data. */
  static float[] predictVelocity(float[] x, double time) {
    double rate = (2 * time - 1) / (time * time + (1 - time) * (1 - time));
    float[] velocity = new float[x.length];
    for (int i = 0; i < x.length; i++) {
      velocity[i] = (float) (rate * x[i]);
    }
    return velocity;
  }
}
