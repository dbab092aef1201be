package adastep.features;

import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.Window;

/** ResNet-18 (He et al., 2016) up to its 512 pooled features. */
final class ResNet {
  private static final Window STRIDED_3X3 = Window.createSquare(3, 2, 1);

  private ResNet() {}

  static Graph buildGraph(
      ClassifierBuilder.WeightLookup weightLookup, int imageSize, DataType dataType) {
    ClassifierBuilder builder = new ClassifierBuilder(weightLookup, imageSize, dataType, 1e-5);
    Tensor x =
        builder.addConvolution("conv1", "bn1", builder.input, Window.createSquare(7, 2, 3), 64);
    x = builder.graph.addPool2d(builder.applyRelu(x), STRIDED_3X3, Pooling.MAX);
    for (int stage = 1; stage <= 4; stage++) {
      x = addBlock(builder, "layer" + stage + ".0.", x, 32 << stage);
      x = addBlock(builder, "layer" + stage + ".1.", x, 32 << stage);
    }
    return builder.buildGraph(x);
  }

  private static Tensor addBlock(ClassifierBuilder builder, String prefix, Tensor x, int channels) {
    boolean downsamples = channels != x.getChannelCount();
    Tensor shortcut =
        downsamples
            ? builder.addConvolution(
                prefix + "downsample.0",
                prefix + "downsample.1",
                x,
                Window.createSquare(1, 2, 0),
                channels)
            : x;
    x =
        builder.addConvolution(
            prefix + "conv1",
            prefix + "bn1",
            x,
            downsamples ? STRIDED_3X3 : Window.SAME_3X3,
            channels);
    x =
        builder.addConvolution(
            prefix + "conv2", prefix + "bn2", builder.applyRelu(x), Window.SAME_3X3, channels);
    return builder.applyRelu(builder.graph.addSum(x, shortcut));
  }
}
