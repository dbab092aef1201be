package adastep.cuda;

import static adastep.graph.UnaryFunction.IDENTITY;
import static adastep.graph.UnaryFunction.SILU;
import static adastep.graph.Window.POINTWISE;
import static adastep.graph.Window.SAME_3X3;

import adastep.backend.OpCase;
import adastep.graph.Tensor;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp.Conditioning;

/** U-Net blocks, each between kernels that write and read its statistics. */
final class BlockGraphs {
  private BlockGraphs() {}

  /**
   * Returns three convolutions. The first adds a residual, and the last adds the shortcuts of a
   * concatenation.
   */
  static OpCase createResidualBlock(
      int height, int width, int channels, int outputChannels, int groupCount) {
    return new OpCase(
        "a residual block to " + outputChannels,
        height,
        width,
        channels,
        builder -> {
          Tensor skip =
              builder.addConvolution(builder.input, SAME_3X3, channels, builder.input, 0.5f);
          Tensor concatenated =
              builder.addNorm(groupCount, Conditioning.NONE, SILU, builder.input, skip);
          Tensor hidden = builder.addConvolution(concatenated, SAME_3X3, outputChannels);
          Conditioning conditioning =
              groupCount % 2 == 0 ? Conditioning.BIAS : Conditioning.SCALE_SHIFT;
          Tensor normalized = builder.addNorm(groupCount, conditioning, SILU, hidden);
          Tensor shortcut =
              builder.addConvolution(
                  skip,
                  POINTWISE,
                  outputChannels,
                  builder.addConvolution(builder.input, POINTWISE, outputChannels),
                  1);
          builder.addConvolution(normalized, SAME_3X3, outputChannels, shortcut, 0.7f);
        });
  }

  /**
   * Returns two convolutions. The first resizes the image according to {@code window} and {@code
   * upsample}.
   */
  static OpCase createResize(
      Window window, boolean upsample, int height, int width, int channels, int outputChannels) {
    return new OpCase(
        window + ", upsample " + upsample + " to " + outputChannels,
        height,
        width,
        channels,
        builder -> {
          Tensor normalized = builder.addNorm(1, Conditioning.NONE, SILU, builder.input);
          Tensor resized =
              builder.addConvolution(
                  upsample ? builder.upsampleImage(normalized) : normalized,
                  window,
                  outputChannels);
          builder.addConvolution(builder.addNorm(1, Conditioning.BIAS, SILU, resized), SAME_3X3, 3);
        });
  }

  static OpCase createUpsample(int height, int width, int channels, int outputChannels) {
    return createResize(SAME_3X3, true, height, width, channels, outputChannels);
  }

  /** Returns single-head attention followed by a convolution. */
  static OpCase createAttention(int height, int width, int channels) {
    return new OpCase(
        "an attention block",
        height,
        width,
        channels,
        builder -> {
          Tensor normalized = builder.addNorm(4, Conditioning.NONE, IDENTITY, builder.input);
          Tensor output = builder.addSingleHeadAttention(normalized, builder.input, 0.7f);
          builder.addConvolution(builder.addNorm(32, Conditioning.NONE, SILU, output), SAME_3X3, 8);
        });
  }

  /**
   * Returns two convolutions. The residual shifts the first output's mean to 30 standard
   * deviations.
   */
  static OpCase createLargeMeanGraph(int height, int width) {
    return new OpCase(
        "a mean far above the standard deviation",
        height,
        width,
        16,
        builder -> {
          builder.inputDistribution = random -> 45 + Math.rint(32 * random.nextGaussian()) / 32;
          Tensor normalized = builder.addNorm(2, Conditioning.NONE, SILU, builder.input);
          Tensor shifted = builder.addConvolution(normalized, SAME_3X3, 16, builder.input, 1);
          builder.addConvolution(
              builder.addNorm(2, Conditioning.NONE, SILU, shifted), SAME_3X3, 16);
        });
  }
}
