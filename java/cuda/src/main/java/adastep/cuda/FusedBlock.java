package adastep.cuda;

import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_block_args;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_block_sizes;
import adastep.graph.Node;
import adastep.graph.Tensor;
import adastep.graph.Window;
import adastep.graph.fusion.FusedOp;
import java.util.List;
import java.util.Optional;
import java.util.function.ToLongFunction;

/**
 * A block with a kernel that supports it, at one batch size.
 *
 * @param output the block's output, or a separate tensor in a trial
 * @param tileCount the number of tiles per image in the output's statistics
 */
record FusedBlock(
    Block block, BlockKernel kernel, Tensor output, long weightBytes, long sumBytes, int tileCount)
    implements Node {
  /** Returns an empty optional if the device cannot run {@code block} with {@code kernel}. */
  static Optional<FusedBlock> planBlock(
      CudaStream stream, int batchSize, Block block, BlockKernel kernel) {
    adastep_cuda_block_args arguments =
        new FusedBlock(block, kernel, block.output(), 0, 0, 0).createArguments(batchSize, _ -> 0);
    adastep_cuda_block_sizes sizes =
        new adastep_cuda_block_sizes(Pointers.allocateStructs(adastep_cuda_block_sizes.class, 1));
    return CudaLibrary.adastep_cuda_plan_block(stream.getQueueHandle(), arguments, sizes) != 0
        ? Optional.of(
            new FusedBlock(
                block,
                kernel,
                block.output(),
                sizes.weight_bytes(),
                sizes.sum_bytes(),
                sizes.tile_count()))
        : Optional.empty();
  }

  FusedBlock withOutput(Tensor outputTensor) {
    return new FusedBlock(block, kernel, outputTensor, weightBytes, sumBytes, tileCount);
  }

  @Override
  public List<Tensor> inputs() {
    return block.inputs();
  }

  /** Returns the kernel's arguments, with only the tensor addresses set. */
  adastep_cuda_block_args createArguments(int batchSize, ToLongFunction<Tensor> addressLookup) {
    FusedOp.Convolution layer = block.layers().getFirst();
    Window window = layer.window();
    Tensor residual = block.getResidual();
    adastep_cuda_block_args arguments =
        new adastep_cuda_block_args(Pointers.allocateStructs(adastep_cuda_block_args.class, 1))
            .norm(
                TensorLayout.describeNorm(
                    block.norm(), block.getSources(), batchSize, addressLookup))
            .output(
                TensorLayout.describeTensor(addressLookup.applyAsLong(output), batchSize, output))
            .residual(residual == null ? 0 : addressLookup.applyAsLong(residual))
            .residual_scale(block.getResidualScale())
            .taps(layer.upsample() ? 2 : window.rows())
            .stride(window.stride())
            .padding(window.padTop())
            .kernel(kernel.kind())
            .warp_rows(kernel.warpRows())
            .warp_fragments(kernel.warpFragments())
            .row_warps(kernel.rowWarps())
            .output_warps(kernel.outputWarps())
            .input_warps(kernel.inputWarps());
    List<Tensor> shortcuts = block.getShortcutInputs();
    for (int i = 0; i < shortcuts.size(); i++) {
      var shortcut =
          TensorLayout.describeTensor(
              addressLookup.applyAsLong(shortcuts.get(i)), batchSize, shortcuts.get(i));
      if (i == 0) {
        arguments.first_shortcut(shortcut);
      } else {
        arguments.second_shortcut(shortcut);
      }
    }
    return arguments;
  }
}
