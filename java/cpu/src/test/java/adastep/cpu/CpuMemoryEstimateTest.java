package adastep.cpu;

import static org.assertj.core.api.Assertions.assertThat;

import adastep.backend.Precision;
import adastep.checkpoint.format.SeededTensors;
import adastep.checkpoint.format.TensorStore;
import adastep.pipeline.CodecFixture;
import adastep.pipeline.text.PromptEncoder;
import adastep.pipeline.text.TextComponent;
import java.util.List;
import org.junit.jupiter.api.Test;

class CpuMemoryEstimateTest {
  @Test
  void estimatesTextEncoderFromStoredTypes() {
    try (CpuBackend backend = new CpuBackend(InstructionSet.listSupported().getFirst(), 1);
        PromptEncoder float32Encoder = createEncoder(new SeededTensors(0), backend);
        PromptEncoder float16Encoder =
            createEncoder(SeededTensors.createFloat16Placeholders(), backend)) {
      assertThat(float16Encoder.estimateMemoryBytes())
          .isLessThan(float32Encoder.estimateMemoryBytes())
          .isEqualTo(float32Encoder.estimateMinMemoryBytes());
    }
  }

  private static PromptEncoder createEncoder(TensorStore store, CpuBackend backend) {
    CodecFixture.Text fixture = CodecFixture.loadResource("clip").text();
    TextComponent source = fixture.components().getFirst().openComponent(0);
    var component = new TextComponent(source.encoderConfig(), () -> store, source.tokenizerFiles());
    return new PromptEncoder(List.of(component), fixture.output(), backend, Precision.FLOAT32);
  }
}
