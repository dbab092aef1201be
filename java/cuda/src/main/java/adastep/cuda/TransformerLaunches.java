package adastep.cuda;

import adastep.cuda.EngineLibraries.Epilogue;
import adastep.cuda.EngineLibraries.Operands;
import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_layer_norm_args;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_linear_epilogue_args;
import adastep.graph.Tensor;
import adastep.graph.UnaryFunction;
import adastep.graph.fusion.FusedOp;
import java.util.Objects;

/** Creates the launches of layer norms, and of linear layers with an activation or a gate. */
record TransformerLaunches(
    long queueHandle,
    ProgramMemory memory,
    long scratchAddress,
    DeviceWeights weights,
    EngineChooser chooser) {

  Runnable createLinear(FusedOp.Linear op) {
    ConvolutionShape shape = getShape(op);
    Runnable epilogueKernel = bindEpilogue(op, op.gate() != null);
    // cuBLASLt's GELU is the tanh form, with an approximation that is too coarse for float32.
    return op.activation() == UnaryFunction.TANH_GELU && !op.isGated() && shape.isHalfPrecision()
        ? chooser.chooseWithEpilogue(
            shape, Epilogue.BIAS_AND_TANH_GELU, getOperands(op), epilogueKernel)
        : chooser.chooseUnfused(shape, getOperands(op), epilogueKernel);
  }

  Runnable createDeferredGate(DeferredGate step) {
    return switch (step) {
      case DeferredGate.Product(FusedOp.Linear layer) ->
          chooser.chooseWithEpilogue(
              getShape(layer),
              new Epilogue(true, 0),
              getOperands(layer),
              bindEpilogue(layer, false));
      case DeferredGate.Norm(FusedOp.Linear layer, FusedOp.ModulatedLayerNorm norm) ->
          bindNorm(
              describeModulatedNorm(norm)
                  .gate(memory.describeRows(Objects.requireNonNull(layer.gate())))
                  .residual(memory.getAddress(Objects.requireNonNull(layer.residual()))));
    };
  }

  Runnable createLayerNorm(FusedOp.LayerNorm op) {
    return bindNorm(describeNorm(op, op.input(), op.epsilon()));
  }

  Runnable createModulatedNorm(FusedOp.ModulatedLayerNorm op) {
    return bindNorm(describeModulatedNorm(op));
  }

  private ConvolutionShape getShape(FusedOp.Linear op) {
    return memory.getConvolutionShape(TensorLayout.getProduct(op));
  }

  /**
   * Returns the operands of the product. GEGLU's is twice as wide as the output, so is in scratch.
   */
  private Operands getOperands(FusedOp.Linear op) {
    DeviceWeights.Addresses addresses = weights.getAddresses(op);
    return new Operands(
        memory.getAddress(op.input()),
        addresses.weightsAddress(),
        addresses.biasAddress(),
        0,
        op.isGated() ? scratchAddress : memory.getAddress(op.output()),
        scratchAddress + memory.getGatedProductBytes(op));
  }

  private Runnable bindEpilogue(FusedOp.Linear op, boolean appliesGate) {
    Operands operands = getOperands(op);
    adastep_cuda_linear_epilogue_args arguments =
        new adastep_cuda_linear_epilogue_args(
                Pointers.allocateStructs(adastep_cuda_linear_epilogue_args.class, 1))
            .sums(
                TensorLayout.describeTensor(
                    operands.outputAddress(),
                    memory.batchSize(),
                    TensorLayout.getProduct(op).output()))
            .output(memory.describeTensor(op.output()))
            .bias(operands.biasAddress())
            .activation(op.activation().ordinal());
    if (appliesGate) {
      arguments
          .gate(memory.describeRows(Objects.requireNonNull(op.gate())))
          .residual(memory.getAddress(Objects.requireNonNull(op.residual())));
    }
    return () ->
        CudaStream.checkStatus(
            CudaLibrary.adastep_cuda_apply_linear_epilogue(queueHandle, arguments));
  }

  private adastep_cuda_layer_norm_args describeModulatedNorm(FusedOp.ModulatedLayerNorm op) {
    return describeNorm(op, op.input(), op.epsilon())
        .scale(memory.describeRows(op.scale()))
        .shift(memory.describeRows(op.shift()));
  }

  private adastep_cuda_layer_norm_args describeNorm(FusedOp op, Tensor input, float epsilon) {
    return new adastep_cuda_layer_norm_args(
            Pointers.allocateStructs(adastep_cuda_layer_norm_args.class, 1))
        .input(memory.describeTensor(input))
        .output(memory.getAddress(op.output()))
        .gamma(weights.getAddresses(op).weightsAddress())
        .beta(weights.getAddresses(op).biasAddress())
        .epsilon(epsilon);
  }

  private Runnable bindNorm(adastep_cuda_layer_norm_args arguments) {
    return () ->
        CudaStream.checkStatus(CudaLibrary.adastep_cuda_apply_layer_norm(queueHandle, arguments));
  }
}
