package adastep.features;

import static adastep.graph.Pooling.MAX;
import static adastep.graph.Window.POINTWISE;
import static adastep.graph.Window.SAME_3X3;

import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.Window;
import java.util.List;

/**
 * Inception-v3 (Szegedy et al., 2016) up to its 2,048 pooled features. FID's variant excludes
 * padding from its means, and uses max pooling in its last block.
 */
final class Inception {
  private static final Window VALID_3X3 = Window.createSquare(3, 1, 0);
  private static final Window STRIDED_3X3 = Window.createSquare(3, 2, 0);
  private static final Window SAME_5X5 = Window.createSamePadded(5, 5);
  private static final Window SAME_1X7 = Window.createSamePadded(1, 7);
  private static final Window SAME_7X1 = Window.createSamePadded(7, 1);
  private static final Window SAME_1X3 = Window.createSamePadded(1, 3);
  private static final Window SAME_3X1 = Window.createSamePadded(3, 1);

  private final ClassifierBuilder builder;
  private final Pooling meanPooling;

  private Inception(ClassifierBuilder builder, Pooling meanPooling) {
    this.builder = builder;
    this.meanPooling = meanPooling;
  }

  static Graph buildGraph(
      ClassifierBuilder.WeightLookup weightLookup,
      int imageSize,
      DataType dataType,
      boolean isFidVariant) {
    // Only the class count distinguishes the weights of the two variants.
    weightLookup.takeWeights("fc.weight", isFidVariant ? 1008 : 1000, 2048);
    Inception network =
        new Inception(
            new ClassifierBuilder(weightLookup, imageSize, dataType, 1e-3),
            isFidVariant ? Pooling.MEAN_INSIDE : Pooling.MEAN);
    Tensor x = network.addStem();
    x = network.addBlockA(x, "Mixed_5b", 32);
    x = network.addBlockA(x, "Mixed_5c", 64);
    x = network.addBlockA(x, "Mixed_5d", 64);
    x = network.addBlockB(x, "Mixed_6a");
    x = network.addBlockC(x, "Mixed_6b", 128);
    x = network.addBlockC(x, "Mixed_6c", 160);
    x = network.addBlockC(x, "Mixed_6d", 160);
    x = network.addBlockC(x, "Mixed_6e", 192);
    x = network.addBlockD(x, "Mixed_7a");
    x = network.addBlockE(x, "Mixed_7b", network.meanPooling);
    x = network.addBlockE(x, "Mixed_7c", isFidVariant ? MAX : network.meanPooling);
    return network.builder.buildGraph(x);
  }

  private Tensor addStem() {
    Tensor x = addConvolution(builder.input, "Conv2d_1a_3x3", STRIDED_3X3, 32);
    x = addConvolution(x, "Conv2d_2a_3x3", VALID_3X3, 32);
    x = builder.graph.addPool2d(addConvolution(x, "Conv2d_2b_3x3", SAME_3X3, 64), STRIDED_3X3, MAX);
    x = addConvolution(x, "Conv2d_3b_1x1", POINTWISE, 80);
    return builder.graph.addPool2d(
        addConvolution(x, "Conv2d_4a_3x3", VALID_3X3, 192), STRIDED_3X3, MAX);
  }

  private Tensor addBlockA(Tensor x, String blockName, int pooledChannels) {
    return builder.graph.addConcat(
        List.of(
            addConvolution(x, blockName + ".branch1x1", POINTWISE, 64),
            addBranch(x, blockName + ".branch5x5", List.of(POINTWISE, SAME_5X5), 48, 64),
            addBranch(
                x, blockName + ".branch3x3dbl", List.of(POINTWISE, SAME_3X3, SAME_3X3), 64, 96, 96),
            addPoolBranch(x, blockName, meanPooling, pooledChannels)),
        -1);
  }

  private Tensor addBlockB(Tensor x, String blockName) {
    return builder.graph.addConcat(
        List.of(
            addConvolution(x, blockName + ".branch3x3", STRIDED_3X3, 384),
            addBranch(
                x,
                blockName + ".branch3x3dbl",
                List.of(POINTWISE, SAME_3X3, STRIDED_3X3),
                64,
                96,
                96),
            builder.graph.addPool2d(x, STRIDED_3X3, MAX)),
        -1);
  }

  private Tensor addBlockC(Tensor x, String blockName, int hiddenChannels) {
    List<Window> windows = List.of(POINTWISE, SAME_7X1, SAME_1X7, SAME_7X1, SAME_1X7);
    return builder.graph.addConcat(
        List.of(
            addConvolution(x, blockName + ".branch1x1", POINTWISE, 192),
            addBranch(
                x,
                blockName + ".branch7x7",
                List.of(POINTWISE, SAME_1X7, SAME_7X1),
                hiddenChannels,
                hiddenChannels,
                192),
            addBranch(
                x,
                blockName + ".branch7x7dbl",
                windows,
                hiddenChannels,
                hiddenChannels,
                hiddenChannels,
                hiddenChannels,
                192),
            addPoolBranch(x, blockName, meanPooling, 192)),
        -1);
  }

  private Tensor addBlockD(Tensor x, String blockName) {
    List<Window> windows = List.of(POINTWISE, SAME_1X7, SAME_7X1, STRIDED_3X3);
    return builder.graph.addConcat(
        List.of(
            addBranch(x, blockName + ".branch3x3", List.of(POINTWISE, STRIDED_3X3), 192, 320),
            addBranch(x, blockName + ".branch7x7x3", windows, 192, 192, 192, 192),
            builder.graph.addPool2d(x, STRIDED_3X3, MAX)),
        -1);
  }

  private Tensor addBlockE(Tensor x, String blockName, Pooling pooling) {
    Tensor singleBranch = addBranch(x, blockName + ".branch3x3", List.of(POINTWISE), 384);
    Tensor doubleBranch =
        addBranch(x, blockName + ".branch3x3dbl", List.of(POINTWISE, SAME_3X3), 448, 384);
    return builder.graph.addConcat(
        List.of(
            addConvolution(x, blockName + ".branch1x1", POINTWISE, 320),
            addConvolution(singleBranch, blockName + ".branch3x3_2a", SAME_1X3, 384),
            addConvolution(singleBranch, blockName + ".branch3x3_2b", SAME_3X1, 384),
            addConvolution(doubleBranch, blockName + ".branch3x3dbl_3a", SAME_1X3, 384),
            addConvolution(doubleBranch, blockName + ".branch3x3dbl_3b", SAME_3X1, 384),
            addPoolBranch(x, blockName, pooling, 192)),
        -1);
  }

  private Tensor addPoolBranch(Tensor x, String blockName, Pooling pooling, int channels) {
    return addConvolution(
        builder.graph.addPool2d(x, SAME_3X3, pooling),
        blockName + ".branch_pool",
        POINTWISE,
        channels);
  }

  private Tensor addBranch(Tensor x, String name, List<Window> windows, int... channels) {
    for (int i = 0; i < channels.length; i++) {
      x = addConvolution(x, name + "_" + (i + 1), windows.get(i), channels[i]);
    }
    return x;
  }

  private Tensor addConvolution(Tensor x, String name, Window window, int channels) {
    return builder.applyRelu(
        builder.addConvolution(name + ".conv", name + ".bn", x, window, channels));
  }
}
