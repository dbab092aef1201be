package adastep.backend;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.Window;
import adastep.spi.NetworkLoader;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Tests the timing and memory accounting of a backend. */
public abstract class MeasurementCases {
  protected abstract Backend openBackend();

  @Test
  protected void timeRunsWorkAndReturnsDuration() {
    try (Backend backend = openBackend()) {
      Buffer noise = backend.allocate(100_000);
      Batch batch = new Batch(noise.size());
      assertThat(backend.time(() -> backend.kernels().normal(batch, Purpose.START, 0, noise)))
          .isPositive();
      assertThat(noise.toArray()[99_999]).isBetween(-7f, 7f).isNotZero();
    }
  }

  @Test
  protected void timesEachOperationAndCountsAllocations() {
    GraphBuilder graph = new GraphBuilder();
    Tensor inputImage = graph.addInput("image", DataType.FLOAT32, 8, 8, 8);
    Tensor resizedImage = graph.addResizeNearest(inputImage, 16, 16);
    Graph builtGraph =
        graph.build(
            Map.of(
                "output",
                graph.addPool2d(resizedImage, Window.createSquare(2, 2, 0), Pooling.MEAN)));
    try (Backend backend = openBackend()) {
      MemoryMeter memoryMeter = backend.memory();
      try (Network network = NetworkLoader.of(backend).loadGraph(builtGraph)) {
        Program program = network.program(1);
        long arenaBytes = memoryMeter.getAllocatedBytes();
        assertThat(arenaBytes).isGreaterThan(resizedImage.getElementCount() * Float.BYTES);

        List<OpTime> operationTimes = program.timeOperations();
        assertThat(operationTimes).extracting(OpTime::kind).containsExactly("resize", "pool");
        assertThat(operationTimes).allMatch(time -> time.seconds() > 0);
        assertThat(memoryMeter.peakBytes())
            .isEqualTo(arenaBytes + 2 * inputImage.getElementCount() * Float.BYTES);
      }
      memoryMeter.resetPeak();
      assertThat(memoryMeter.peakBytes()).isZero();
    }
  }
}
