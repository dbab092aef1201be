package adastep.nn;

import adastep.graph.DataType;
import adastep.graph.GraphBuilder;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import java.util.ArrayList;
import java.util.List;

/** The {@code Timesteps} module of diffusers: sines and cosines at geometric frequencies. */
public record SinusoidalEncoding(int width, boolean isCosineFirst, double frequencyShift) {
  public static final double MAX_PERIOD = 10_000;

  /** Encodes {@code values}, which has one channel, as {@code width} float32 channels. */
  public Tensor addEncoding(GraphBuilder graph, Tensor values) {
    float[] frequencies = new float[width / 2];
    List<Tensor> parts = new ArrayList<>();
    for (int i = 0; i < frequencies.length; i++) {
      // Rounded as in diffusers: at timestep 999, a frequency's last bit changes its sine by 6e-5.
      float exponent =
          (float) -Math.log(MAX_PERIOD) * i / (float) (frequencies.length - frequencyShift);
      frequencies[i] = (float) Math.exp(exponent);
    }
    if (frequencies.length > 0) {
      Tensor angles =
          graph.addProduct(
              graph.addCast(values, DataType.FLOAT32),
              graph.addConstant(Weights.of(frequencies), DataType.FLOAT32, frequencies.length));
      parts.add(graph.addUnary(angles, UnaryFunction.SIN));
      parts.add(isCosineFirst ? 0 : 1, graph.addUnary(angles, UnaryFunction.COS));
    }
    if (width % 2 == 1) {
      Weights zeros = Weights.createFilled((int) values.getElementCount(), 0);
      parts.add(graph.addConstant(zeros, DataType.FLOAT32, values.getDimensions()));
    }
    return graph.addConcat(parts, -1);
  }
}
