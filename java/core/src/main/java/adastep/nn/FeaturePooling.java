package adastep.nn;

import adastep.graph.DataType;
import adastep.graph.GraphBuilder;
import adastep.graph.Pooling;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Window;
import adastep.model.NoiseScale;
import java.math.BigInteger;

/** Reduces a denoiser's activations to the features of the tuner's perceptual loss. */
public final class FeaturePooling {
  /** The value of {@code sigma / alpha} at timestep 20 of DDPM's linear betas. */
  private static final double NOISE_RATIO = 0.08;

  private static final int MAX_GROUP_COUNT = 32;

  /** A group of one channel would remove the channel's mean, which is most of its feature. */
  private static final int MIN_GROUP_WIDTH = 4;

  private static final float EPSILON = 1e-5f;

  private FeaturePooling() {}

  /**
   * Adds a group norm without parameters, a ReLU and a mean over all positions. They run in
   * float32, because the tuner takes finite differences of the result.
   *
   * @param activations a tensor of shape {@code [height, width, channels]} or {@code [tokens,
   *     channels]}
   */
  public static Tensor addPooledFeatures(GraphBuilder graph, Tensor activations) {
    int channels = activations.getChannelCount();
    Tensor x = graph.addCast(activations, DataType.FLOAT32);
    if (x.getRank() != 3) {
      x = graph.addReshape(x, (int) (x.getElementCount() / channels), 1, channels);
    }
    int groups =
        channels % MIN_GROUP_WIDTH != 0
            ? 1
            : BigInteger.valueOf(channels / MIN_GROUP_WIDTH)
                .gcd(BigInteger.valueOf(MAX_GROUP_COUNT))
                .intValue();
    x = graph.addUnary(graph.addGroupNorm(x, groups, EPSILON, null, null), UnaryFunction.RELU);
    Window fullWindow = new Window(x.getHeight(), x.getWidth(), 1, 0, 0, 0, 0);
    return graph.addReshape(graph.addPool2d(x, fullWindow, Pooling.MEAN), channels);
  }

  /** Returns the timestep at which a denoiser computes the features of a noise-free sample. */
  public static double selectTimestep(NoiseScale scale) {
    return scale.findNearestTimestep(scale.findTimestepForLambda(-Math.log(NOISE_RATIO)));
  }
}
