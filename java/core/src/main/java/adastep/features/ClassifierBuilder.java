package adastep.features;

import adastep.BadInputException;
import adastep.graph.DataType;
import adastep.graph.Graph;
import adastep.graph.GraphBuilder;
import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import java.util.Map;

/** Builds the graph of an image classifier, up to its pooled features. */
final class ClassifierBuilder {
  static final String IMAGE = "image";
  static final String FEATURES = "features";

  /** Looks up a tensor by its torchvision parameter name. */
  @FunctionalInterface
  interface WeightLookup {
    Weights takeWeights(String name, int... shape);
  }

  final GraphBuilder graph = new GraphBuilder();
  final Tensor input;
  private final WeightLookup weightLookup;
  private final double epsilon;

  ClassifierBuilder(WeightLookup weightLookup, int imageSize, DataType dataType, double epsilon) {
    this.weightLookup = weightLookup;
    this.epsilon = epsilon;
    Tensor image = graph.addInput(IMAGE, DataType.FLOAT32, 3, imageSize, imageSize);
    input = graph.addCast(graph.addPermute(image, 1, 2, 0), dataType);
  }

  /** Adds a convolution without a bias, and the batch norm that follows it. */
  Tensor addConvolution(String name, String normName, Tensor x, Window window, int channels) {
    Weights filterWeights =
        weightLookup.takeWeights(
            name + ".weight", channels, x.getChannelCount(), window.rows(), window.columns());
    float[] scales = weightLookup.takeWeights(normName + ".weight", channels).readValues();
    float[] shifts = weightLookup.takeWeights(normName + ".bias", channels).readValues();
    float[] means = weightLookup.takeWeights(normName + ".running_mean", channels).readValues();
    float[] variances = weightLookup.takeWeights(normName + ".running_var", channels).readValues();
    boolean isTrained = false;
    for (int c = 0; c < channels; c++) {
      double scale = scales[c] / Math.sqrt(variances[c] + epsilon);
      scales[c] = (float) scale;
      shifts[c] = (float) (shifts[c] - means[c] * scale);
      isTrained |= means[c] != 0 || variances[c] != 1;
    }
    if (!isTrained) {
      throw new BadInputException(
          normName
              + " has its initial running statistics, so the weights are random and an FID would be meaningless");
    }
    x = graph.layer(name).addConv2d(x, window, channels, filterWeights, null);
    x = graph.addProduct(x, graph.addConstant(Weights.of(scales), x.getDataType(), channels));
    return graph.addSum(x, graph.addConstant(Weights.of(shifts), x.getDataType(), channels));
  }

  Tensor applyRelu(Tensor x) {
    return graph.addUnary(x, UnaryFunction.RELU);
  }

  /** Returns the graph whose features are the mean of each channel of {@code x}. */
  Graph buildGraph(Tensor x) {
    Tensor means =
        graph.addPool2d(x, new Window(x.getHeight(), x.getWidth(), 1, 0, 0, 0, 0), Pooling.MEAN);
    return graph.build(Map.of(FEATURES, graph.addCast(means, DataType.FLOAT32)));
  }
}
