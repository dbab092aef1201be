package adastep.backend;

import adastep.graph.Graph;
import adastep.graph.Op;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.Weights;
import adastep.graph.Window;
import java.util.Arrays;
import java.util.DoubleSummaryStatistics;
import java.util.HashMap;
import java.util.Map;
import java.util.function.IntToDoubleFunction;
import java.util.function.IntUnaryOperator;
import java.util.function.ToDoubleFunction;
import java.util.stream.IntStream;

/** The definition of each unfused operation, in doubles, for one sample. */
public final class ReferenceOps {
  private final Map<Tensor, double[]> tensorValues = new HashMap<>();

  private ReferenceOps() {}

  /** Evaluates {@code graph} on {@code sampleCount} samples, broadcasting one-sample inputs. */
  public static Map<String, float[]> evaluateGraph(
      Graph graph, int sampleCount, Map<String, float[]> inputs) {
    Map<String, float[]> outputs = new HashMap<>();
    for (int sampleIndex = 0; sampleIndex < sampleCount; sampleIndex++) {
      ReferenceOps reference = new ReferenceOps();
      for (var input : graph.getInputs().entrySet()) {
        float[] inputValues = inputs.get(input.getKey());
        int sampleOffset =
            (int) (sampleIndex * input.getValue().getElementCount() % inputValues.length);
        reference.tensorValues.put(
            input.getValue(),
            computeElements(input.getValue(), i -> inputValues[sampleOffset + i]));
      }
      graph
          .getOps()
          .forEach(op -> reference.tensorValues.put(op.output(), reference.evaluateOp(op)));
      for (var output : graph.getOutputs().entrySet()) {
        double[] sampleOutput = reference.tensorValues.get(output.getValue());
        float[] batchOutput =
            outputs.computeIfAbsent(
                output.getKey(), _ -> new float[sampleCount * sampleOutput.length]);
        for (int i = 0; i < sampleOutput.length; i++) {
          batchOutput[sampleIndex * sampleOutput.length + i] = (float) sampleOutput[i];
        }
      }
    }
    return outputs;
  }

  private double[] evaluateOp(Op op) {
    Tensor output = op.output();
    double[] x = op.inputs().isEmpty() ? null : tensorValues.get(op.inputs().getFirst());
    return switch (op) {
      case Op.Constant constant -> {
        float[] constantValues = constant.values().readValues();
        yield computeElements(output, i -> constantValues[i]);
      }
      case Op.Conv2d layer ->
          convolveImage(layer.input(), layer.window(), layer.weights(), layer.bias(), output);
      case Op.Linear layer ->
          convolveImage(layer.input(), Window.POINTWISE, layer.weights(), layer.bias(), output);
      case Op.GroupNorm norm ->
          normalizeGroups(
              x,
              norm.groups(),
              i -> i % output.getChannelCount() / (output.getChannelCount() / norm.groups()),
              norm.epsilon(),
              norm.gamma(),
              norm.beta());
      case Op.LayerNorm norm ->
          normalizeGroups(
              x,
              (int) output.getPixelCount(),
              i -> i / output.getChannelCount(),
              norm.epsilon(),
              norm.gamma(),
              norm.beta());
      case Op.Attention attention -> computeAttention(attention);
      case Op.Unary unary -> computeElements(output, i -> applyFunction(unary.function(), x[i]));
      case Op.Binary binary ->
          mapIndices(
              output,
              index -> {
                double left = getElement(binary.left(), index);
                double right = getElement(binary.right(), index);
                return binary.operator() == Op.Operator.ADD ? left + right : left * right;
              });
      case Op.Reshape _, Op.Cast _ -> x;
      case Op.Permute permute ->
          mapIndices(
              output,
              index ->
                  getElement(
                      permute.input(),
                      IntStream.range(0, index.length)
                          .map(axis -> index[permute.axes().indexOf(axis)])
                          .toArray()));
      case Op.Slice slice ->
          mapIndices(
              output,
              index -> {
                index[slice.axis()] += slice.startIndex();
                return getElement(slice.input(), index);
              });
      case Op.Concat concat ->
          mapIndices(
              output,
              index -> {
                int inputIndex = 0;
                while (index[concat.axis()]
                    >= concat.inputs().get(inputIndex).getSize(concat.axis())) {
                  index[concat.axis()] -= concat.inputs().get(inputIndex++).getSize(concat.axis());
                }
                return getElement(concat.inputs().get(inputIndex), index);
              });
      case Op.Gather gather -> {
        int rowSize = x.length / gather.table().getSize(0);
        yield computeElements(
            output,
            i ->
                x[((int) tensorValues.get(gather.indices())[i / rowSize]) * rowSize + i % rowSize]);
      }
      case Op.ResizeNearest(Tensor input, _) ->
          mapIndices(
              output,
              index ->
                  getElement(
                      input,
                      index[0] * input.getHeight() / output.getHeight(),
                      index[1] * input.getWidth() / output.getWidth(),
                      index[2]));
      case Op.Pool2d pool -> mapIndices(output, index -> poolWindow(pool, index));
    };
  }

  private double[] convolveImage(
      Tensor input, Window window, Weights filter, Weights bias, Tensor output) {
    int tapCount = window.getTapCount();
    int inputChannels = input.getChannelCount();
    int outputChannels = output.getChannelCount();
    float[] weights = filter.readValues();
    float[] biases = bias.readValues();
    double[] x = tensorValues.get(input);
    double[] y = new double[(int) output.getElementCount()];
    double[] patch = new double[inputChannels * tapCount];
    for (int pixel = 0; pixel < output.getPixelCount(); pixel++) {
      for (int tap = 0; tap < tapCount; tap++) {
        int row =
            pixel / output.getWidth() * window.stride() + tap / window.columns() - window.padTop();
        int column =
            pixel % output.getWidth() * window.stride() + tap % window.columns() - window.padLeft();
        boolean isInside = isInside(input, row, column);
        for (int c = 0; c < inputChannels; c++) {
          patch[c * tapCount + tap] =
              isInside ? x[(row * input.getWidth() + column) * inputChannels + c] : 0;
        }
      }
      for (int c = 0; c < outputChannels; c++) {
        double sum = biases[c];
        for (int i = 0; i < patch.length; i++) {
          sum += weights[c * patch.length + i] * patch[i];
        }
        y[pixel * outputChannels + c] = sum;
      }
    }
    return y;
  }

  private static double[] normalizeGroups(
      double[] x,
      int groupCount,
      IntUnaryOperator groupIndexFunction,
      float epsilon,
      Weights gamma,
      Weights beta) {
    double groupSize = (double) x.length / groupCount;
    double[] means = new double[groupCount];
    double[] variances = new double[groupCount];
    for (int i = 0; i < x.length; i++) {
      means[groupIndexFunction.applyAsInt(i)] += x[i] / groupSize;
    }
    double[] y = new double[x.length];
    for (int i = 0; i < x.length; i++) {
      y[i] = x[i] - means[groupIndexFunction.applyAsInt(i)];
      variances[groupIndexFunction.applyAsInt(i)] += y[i] * y[i] / groupSize;
    }
    float[] scales = gamma.readValues();
    float[] shifts = beta.readValues();
    for (int i = 0; i < x.length; i++) {
      y[i] =
          scales[i % scales.length]
                  * y[i]
                  / Math.sqrt(variances[groupIndexFunction.applyAsInt(i)] + epsilon)
              + shifts[i % shifts.length];
    }
    return y;
  }

  private double[] computeAttention(Op.Attention op) {
    int channels = op.output().getChannelCount();
    int headWidth = channels / op.heads();
    double[] queries = tensorValues.get(op.query());
    double[] keys = tensorValues.get(op.key());
    double[] values = tensorValues.get(op.value());
    double[] y = new double[queries.length];
    for (int headOffset = 0; headOffset < channels; headOffset += headWidth) {
      for (int query = 0; query < op.query().getPixelCount(); query++) {
        double[] scores = new double[op.causal() ? query + 1 : (int) op.key().getPixelCount()];
        for (int key = 0; key < scores.length; key++) {
          for (int c = headOffset; c < headOffset + headWidth; c++) {
            scores[key] += queries[query * channels + c] * keys[key * channels + c];
          }
        }
        double maxScore = Arrays.stream(scores).max().orElseThrow();
        Arrays.setAll(scores, key -> Math.exp((scores[key] - maxScore) * op.scale()));
        double scoreSum = Arrays.stream(scores).sum();
        for (int key = 0; key < scores.length; key++) {
          for (int c = headOffset; c < headOffset + headWidth; c++) {
            y[query * channels + c] += scores[key] / scoreSum * values[key * channels + c];
          }
        }
      }
    }
    return y;
  }

  private double poolWindow(Op.Pool2d op, int[] index) {
    Window window = op.window();
    DoubleSummaryStatistics statistics = new DoubleSummaryStatistics();
    for (int tap = 0; tap < window.getTapCount(); tap++) {
      int row = index[0] * window.stride() - window.padTop() + tap / window.columns();
      int column = index[1] * window.stride() - window.padLeft() + tap % window.columns();
      if (isInside(op.input(), row, column)) {
        statistics.accept(getElement(op.input(), row, column, index[2]));
      }
    }
    return switch (op.pooling()) {
      case MAX -> statistics.getMax();
      case MEAN -> statistics.getSum() / window.getTapCount();
      case MEAN_INSIDE -> statistics.getAverage();
    };
  }

  private static double applyFunction(UnaryFunction function, double x) {
    return switch (function) {
      case IDENTITY -> x;
      case SILU -> x / (1 + Math.exp(-x));
      case RELU -> Math.max(x, 0);
      case GELU -> x * computeNormalCdf(x);
      case MISH -> x * Math.tanh(Math.log1p(Math.exp(x)));
      case TANH_GELU ->
          x / 2 * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x * x * x)));
      case QUICK_GELU -> x / (1 + Math.exp(-1.702 * x));
      case SIN -> Math.sin(x);
      case COS -> Math.cos(x);
    };
  }

  /** Sums {@code 1/2 + pdf(x) (x + x^3/3 + x^5/(3 5) + ...)}, whose terms have equal sign. */
  private static double computeNormalCdf(double x) {
    if (Math.abs(x) > 8) {
      return x > 0 ? 1 : 0;
    }
    double sum = 0;
    double term = x;
    for (int n = 3; Math.abs(term) > Math.ulp(sum); n += 2) {
      sum += term;
      term *= x * x / n;
    }
    return 0.5 + sum * Math.exp(-x * x / 2) / Math.sqrt(2 * Math.PI);
  }

  /** Returns the element at {@code index}, with NumPy's broadcasting. */
  private double getElement(Tensor tensor, int... index) {
    int offset = 0;
    for (int axis = 0; axis < tensor.getRank(); axis++) {
      int axisSize = tensor.getSize(axis);
      offset =
          offset * axisSize + (axisSize == 1 ? 0 : index[index.length - tensor.getRank() + axis]);
    }
    return tensorValues.get(tensor)[offset];
  }

  private static boolean isInside(Tensor image, int row, int column) {
    return row >= 0 && row < image.getHeight() && column >= 0 && column < image.getWidth();
  }

  private static double[] mapIndices(Tensor tensor, ToDoubleFunction<int[]> function) {
    int[] index = new int[tensor.getRank()];
    return computeElements(
        tensor,
        offset -> {
          for (int axis = index.length - 1; axis >= 0; axis--) {
            index[axis] = offset % tensor.getSize(axis);
            offset /= tensor.getSize(axis);
          }
          return function.applyAsDouble(index);
        });
  }

  private static double[] computeElements(Tensor tensor, IntToDoubleFunction function) {
    double[] elements = new double[Math.toIntExact(tensor.getElementCount())];
    Arrays.setAll(elements, function);
    return elements;
  }
}
