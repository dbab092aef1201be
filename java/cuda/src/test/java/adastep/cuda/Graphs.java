package adastep.cuda;

import static adastep.graph.UnaryFunction.RELU;

import adastep.backend.OpCase;
import adastep.graph.Tensor;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp.Conditioning;

/** Small graphs on one row of pixels. */
final class Graphs {
  private Graphs() {}

  static OpCase createConvolution(Window window, int pixelCount, int channels) {
    return new OpCase(
        window.toString(),
        1,
        pixelCount,
        channels,
        builder -> builder.addConvolution(builder.input, window, channels, builder.input, 1));
  }

  static OpCase createNorm(int pixelCount, int channels, int groupCount) {
    return new OpCase(
        "group norm",
        1,
        pixelCount,
        channels,
        builder -> builder.addNorm(groupCount, Conditioning.NONE, RELU, builder.input));
  }

  /** Returns an upsample, a norm of its output, and a second norm that reads both outputs. */
  static OpCase createUpsampleAndTwoNorms(int pixelCount, int channels, int groupCount) {
    return new OpCase(
        "upsample and two norms",
        1,
        pixelCount,
        8,
        builder -> {
          Tensor upsampled =
              builder.addConvolution(
                  builder.upsampleImage(builder.input), Window.SAME_3X3, channels);
          Tensor normalized = builder.addNorm(groupCount, Conditioning.NONE, RELU, upsampled);
          builder.addNorm(groupCount, Conditioning.NONE, RELU, normalized, upsampled);
        });
  }

  static OpCase createAttention(int tokenCount, int headCount, int headWidth) {
    return new OpCase(
        "attention",
        1,
        tokenCount,
        3 * headCount * headWidth,
        builder -> builder.addAttention(builder.input, headCount));
  }
}
