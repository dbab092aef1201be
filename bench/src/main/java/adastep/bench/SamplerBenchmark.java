package adastep.bench;

import adastep.api.Model;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;

/** Times complete DDIM runs into a caller's buffer. Use {@code -prof gc} to measure allocation. */
public class SamplerBenchmark extends ModelBenchmark {
  @Param("10")
  public int steps;

  private Sampler sampler;
  private FloatBuffer outputBuffer;
  private long seed;

  @Setup
  public void setUp() {
    Model loadedModel = loadModel();
    sampler =
        loadedModel.sampler(Schedule.of(loadedModel, Solver.DDIM, Spacing.LEADING, steps), batch);
    int byteCount = Math.multiplyExact(batch * Float.BYTES, loadedModel.spec().shape().elements());
    outputBuffer =
        ByteBuffer.allocateDirect(byteCount).order(ByteOrder.nativeOrder()).asFloatBuffer();
  }

  @Benchmark
  public void sampleInto() {
    sampler.sampleInto(seed++, 0, outputBuffer);
  }
}
