package adastep.cuda;

import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_group_norm_args;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_tensor;
import adastep.graph.Node;
import adastep.graph.Tensor;
import adastep.graph.Window;
import adastep.graph.fusion.Elementwise;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import adastep.graph.fusion.MemoryPlan;
import adastep.graph.fusion.Transfer;
import java.util.List;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The storage of a graph's tensors: float16 or float32, with channels padded to a multiple of
 * eight. A bfloat16 tensor is stored as float32, and the libraries may round its factors to TF32.
 */
record TensorLayout(FusedGraph graph) {
  static int padChannels(int channels) {
    return (int) roundUp(channels, CudaLibrary.ADASTEP_CHANNEL_MULTIPLE);
  }

  static long alignBytes(long byteCount) {
    return roundUp(byteCount, MemoryPlan.ALIGNMENT);
  }

  /** Returns the tensor descriptor that the kernels take. */
  static adastep_cuda_tensor describeTensor(long address, int batchSize, Tensor tensor) {
    return new adastep_cuda_tensor(Pointers.allocateStructs(adastep_cuda_tensor.class, 1))
        .data(address)
        .element_bytes(tensor.getDataType().getElementBytes())
        .images(batchSize)
        .height(tensor.getHeight())
        .width(tensor.getWidth())
        .channels(tensor.getChannelCount());
  }

  /**
   * Describes the concatenated {@code inputs} and their optional {@code norm}. The addresses of the
   * output, parameters, conditioning and statistics are 0.
   */
  static adastep_cuda_group_norm_args describeNorm(
      FusedOp.@Nullable GroupNorm norm,
      List<Tensor> inputs,
      int batchSize,
      ToLongFunction<Tensor> addressLookup) {
    Tensor firstInput = inputs.getFirst();
    int channels = inputs.stream().mapToInt(Tensor::getChannelCount).sum();
    adastep_cuda_group_norm_args arguments =
        new adastep_cuda_group_norm_args(
                Pointers.allocateStructs(adastep_cuda_group_norm_args.class, 1))
            .first(describeTensor(addressLookup.applyAsLong(firstInput), batchSize, firstInput))
            .output(describeTensor(0, batchSize, firstInput.withChannels(channels)));
    if (inputs.size() == 2) {
      arguments.second(
          describeTensor(addressLookup.applyAsLong(inputs.getLast()), batchSize, inputs.getLast()));
    }
    return norm == null
        ? arguments
        : arguments
            .groups(norm.groups())
            .epsilon(norm.epsilon())
            .row_width(
                norm.conditioningValues() == null
                    ? 0
                    : padChannels(norm.conditioningValues().tensor().getChannelCount()))
            .conditioning(norm.conditioning().ordinal())
            .activation(norm.activation().ordinal());
  }

  /** Returns the matrix product and bias of {@code op}, without what follows them. */
  static FusedOp.Convolution getProduct(FusedOp.Linear op) {
    Tensor sums = op.output().withChannels(op.bias().getSize());
    return new FusedOp.Convolution(
        op.input(), false, Window.POINTWISE, op.weights(), op.bias(), null, 0, false, sums);
  }

  /** Returns the convolution or matrix product that a library computes for {@code op}, or null. */
  static FusedOp.@Nullable Convolution findConvolution(FusedOp op) {
    return switch (op) {
      case FusedOp.Convolution convolution -> convolution;
      case FusedOp.Linear linear -> getProduct(linear);
      default -> null;
    };
  }

  /** Returns whether {@code step} is a reshape that moves no element, given the channel padding. */
  static boolean isView(Node step) {
    if (!(step instanceof Elementwise copy && copy.isCopy())) {
      return false;
    }
    int inputChannels = copy.inputs().getFirst().getChannelCount();
    int outputChannels = copy.output().getChannelCount();
    return inputChannels == outputChannels
        || (inputChannels == padChannels(inputChannels)
            && outputChannels == padChannels(outputChannels));
  }

  /** Returns the group norms that read {@code tensor}. */
  Stream<FusedOp.GroupNorm> findNorms(Tensor tensor) {
    return graph.getOps().stream()
        .flatMap(op -> op instanceof FusedOp.GroupNorm norm ? Stream.of(norm) : Stream.empty())
        .filter(norm -> norm.sources().contains(tensor));
  }

  static long countBytes(Tensor tensor) {
    return countElements(tensor) * tensor.getDataType().getElementBytes();
  }

  static long countElements(Tensor tensor) {
    return tensor.getPixelCount() * padChannels(tensor.getChannelCount());
  }

  /**
   * Returns the maximum batch size with tensors below 2^31 elements, as cuDNN and the kernels
   * require.
   */
  int getMaxBatchSize() {
    long maxElementCount = 1;
    for (Transfer transfer : graph.getImports()) {
      maxElementCount = Math.max(maxElementCount, countElements(transfer.tensor()));
    }
    for (FusedOp op : graph.getOps()) {
      maxElementCount = Math.max(maxElementCount, countElements(op.output()));
      FusedOp.Convolution convolution = findConvolution(op);
      if (convolution != null) {
        maxElementCount =
            Math.max(
                maxElementCount,
                ConvolutionShape.of(convolution, 1).getOutputBytes()
                    / op.output().getDataType().getElementBytes());
      }
    }
    return (int) (Integer.MAX_VALUE / maxElementCount);
  }

  private static long roundUp(long value, int multiple) {
    return Math.ceilDiv(value, multiple) * multiple;
  }
}
