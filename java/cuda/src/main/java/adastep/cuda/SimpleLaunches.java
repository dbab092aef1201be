package adastep.cuda;

import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_tensor;
import adastep.graph.DataType;
import adastep.graph.Tensor;
import adastep.graph.fusion.Elementwise;
import adastep.graph.fusion.FusedOp;
import java.util.List;
import java.util.function.IntSupplier;

/** Creates the launches of the operations that need neither a library engine nor statistics. */
record SimpleLaunches(long queueHandle, ProgramMemory memory, DeviceWeights weights) {
  Runnable createLaunch(FusedOp op) {
    IntSupplier launch = bindKernel(op, memory.describeTensor(op.output()));
    return () -> CudaStream.checkStatus(launch.getAsInt());
  }

  private IntSupplier bindKernel(FusedOp op, adastep_cuda_tensor output) {
    List<adastep_cuda_tensor> inputs = op.inputs().stream().map(memory::describeTensor).toList();
    return switch (op) {
      case FusedOp.ResizeNearest _ ->
          () -> CudaLibrary.adastep_cuda_resize_nearest(queueHandle, inputs.getFirst(), output);
      case FusedOp.Pool pool -> {
        int[] window = pool.window().toArray();
        yield () ->
            CudaLibrary.adastep_cuda_pool_windows(
                queueHandle, inputs.getFirst(), window, pool.pooling().ordinal(), output);
      }
      case FusedOp.Concat _ ->
          () ->
              CudaLibrary.adastep_cuda_concatenate_channels(
                  queueHandle, inputs.getFirst(), inputs.getLast(), output);
      case Elementwise elementwise -> {
        long[] spec = elementwise.encodeSpec();
        DeviceWeights.Addresses constantAddresses = weights.getAddresses(op);
        adastep_cuda_tensor firstOperand =
            describeOperand(elementwise.operands().getFirst(), constantAddresses.weightsAddress());
        adastep_cuda_tensor secondOperand =
            describeOperand(elementwise.operands().getLast(), constantAddresses.biasAddress());
        yield () ->
            CudaLibrary.adastep_cuda_apply_elementwise(
                queueHandle, spec, firstOperand, secondOperand, output);
      }
      case FusedOp.Convolution _,
          FusedOp.Linear _,
          FusedOp.GroupNorm _,
          FusedOp.LayerNorm _,
          FusedOp.ModulatedLayerNorm _,
          FusedOp.Attention _ ->
          throw new IllegalArgumentException("op needs a LaunchFactory; got " + op);
    };
  }

  /**
   * Returns the descriptor of {@code operand}. A constant is an unpadded float32 tensor at {@code
   * constantAddress}.
   */
  private adastep_cuda_tensor describeOperand(Elementwise.Operand operand, long constantAddress) {
    return operand.constant() == null
        ? memory.describeTensor(operand.tensor())
        : TensorLayout.describeTensor(
            constantAddress, 1, new Tensor(DataType.FLOAT32, CudaLibrary.ADASTEP_CHANNEL_MULTIPLE));
  }
}
