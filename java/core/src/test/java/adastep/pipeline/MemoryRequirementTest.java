package adastep.pipeline;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.backend.DeviceFullException;
import adastep.backend.JavaBackend;
import adastep.backend.Precision;
import adastep.backend.ReferenceBackend;
import adastep.checkpoint.format.SeededTensors;
import adastep.checkpoint.format.TensorStore;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.Op;
import adastep.graph.Weights;
import adastep.pipeline.latent.LatentCodec;
import java.io.IOException;
import java.util.function.ToLongFunction;
import org.junit.jupiter.api.Test;

class MemoryRequirementTest {
  private static final long MIB = 1 << 20;

  @Test
  void estimatesDenoiserFromStoredTypes() throws IOException {
    DenoiserFixture fixture = DenoiserFixture.loadResource("sdxl");
    try (var backend = new StoredTypeBackend()) {
      ToLongFunction<TensorStore> estimator =
          store ->
              MemoryRequirement.estimateDenoiserBytes(
                  fixture.readConfig(),
                  store,
                  fixture.getTextShape(),
                  true,
                  backend,
                  Precision.FLOAT32);
      assertThat(estimator.applyAsLong(SeededTensors.createFloat16Placeholders()))
          .isLessThan(estimator.applyAsLong(new SeededTensors(0)));
    }
  }

  @Test
  void requiresTextEncoderAndTiledDecoderTogether() {
    var decoder = new LatentCodec.MemoryEstimate(20 * MIB, 500 * MIB, 3 * MIB);
    var requirement = new MemoryRequirement(100 * MIB, 40 * MIB, decoder);
    try (var backend = new JavaBackend()) {
      assertThatThrownBy(() -> requirement.requireFit(162 * MIB, "the model", backend))
          .isInstanceOf(DeviceFullException.class)
          .hasMessageContaining("needs 163 MiB");
      requirement.requireFit(163 * MIB, "the model", backend);
    }
    assertThat(requirement.computeActivationLimit(163 * MIB))
        .isEqualTo(decoder.tiledActivationBytes());
  }

  /** Counts only linear layers, in their stored types. */
  private static final class StoredTypeBackend extends ReferenceBackend {
    @Override
    public long estimateBytes(Graph graph) {
      long byteCount = 0;
      for (Op op : graph.getOps()) {
        if (op instanceof Op.Linear linear) {
          Weights weights = linear.weights();
          byteCount += weights.getSize() * (weights.getStoredType() == DataType.FLOAT32 ? 4L : 2L);
        }
      }
      return byteCount;
    }
  }
}
