// Packs a fused convolution's weights in the layout that convolution.cuh describes.
#include "convolution.cuh"
#include "swizzle.cuh"

namespace adastep::cuda {
namespace {

struct MatrixIndex {
  int output, channel;
};

// Returns the index of `element` in an A operand of mma, with 16 bytes per lane. Rows g and g + 8
// are outputs 2 g and 2 g + 1, so that a lane's sums are adjacent in memory.
__device__ MatrixIndex get_mma_index(int element) {
  const int lane = element / 8;
  return {lane / 4 * 2 + element / 2 % 2, element / 4 % 2 * 8 + lane % 4 * 2 + element % 2};
}

// Returns the index of `element` in a matrix of 64 swizzled rows of 128 bytes.
__device__ MatrixIndex get_wgmma_index(int element) {
  const int unswizzled_index = static_cast<int>(swizzle_address(2 * element) / 2);
  return {unswizzled_index / 64, unswizzled_index % 64};
}

// A block's taps are in the order that its kernel reads them: by column for mma, by row for wgmma.
__global__ void pack_weights(const Convolution convolution, bool is_wgmma, Layer layer,
                             Layer first_shortcut, Layer second_shortcut, __half* packed) {
  const WeightLayout& layout = convolution.layout;
  const int output_count = convolution.output.stride;
  const int64_t index = get_global_thread_index();
  if (index >= layout.get_element_count()) return;
  if (index < layout.get_bias_count()) {
    const int output = static_cast<int>(index);
    reinterpret_cast<float*>(packed + layout.get_element_count())[output] =
        output >= output_count ? 0.0f
                               : layer.load_bias(output) + convolution.residual_scale *
                                                               (first_shortcut.load_bias(output) +
                                                                second_shortcut.load_bias(output));
  }
  const int matrix_size = layout.tile_outputs * layout.block_channels;
  const int element = static_cast<int>(index % matrix_size);
  const int matrix = static_cast<int>(index / matrix_size);
  const int step = matrix % layout.step_count;
  const int tile = matrix / layout.step_count;
  const MatrixIndex offset = is_wgmma ? get_wgmma_index(element) : get_mma_index(element);
  const int output = tile % layout.output_tile_count * layout.tile_outputs + offset.output;
  float weight = 0.0f;
  if (output < output_count && step < layout.tap_step_count) {
    const int taps = convolution.taps;
    const int extra_padding = layer.filter.width - taps;
    const int major_tap = step / taps % taps + extra_padding;
    const int minor_tap = step % taps + extra_padding;
    weight = layer.load_weight(tile / layout.output_tile_count * output_count + output,
                               is_wgmma ? major_tap : minor_tap, is_wgmma ? minor_tap : major_tap,
                               step / (taps * taps) * layout.block_channels + offset.channel);
  } else if (output < output_count) {
    const int block = step - layout.tap_step_count;
    const bool is_first_shortcut = block < layout.shortcut_block_counts[0];
    const int first_channel =
        (is_first_shortcut ? block : block - layout.shortcut_block_counts[0]) *
        layout.block_channels;
    weight =
        convolution.residual_scale * (is_first_shortcut ? first_shortcut : second_shortcut)
                                         .load_weight(output, 0, 0, first_channel + offset.channel);
  }
  packed[index] = static_cast<__half>(weight);
}

}  // namespace

cudaError_t pack_convolution(const Queue& queue, const adastep_cuda_block_args& args,
                             const Layer& layer, const Layer& first_shortcut,
                             const Layer& second_shortcut) {
  const Convolution convolution(args);
  return launch_kernel(queue, pack_weights,
                       make_elementwise_grid(convolution.layout.get_element_count()), convolution,
                       args.kernel == ADASTEP_WGMMA_CONVOLUTION, layer, first_shortcut,
                       second_shortcut, static_cast<__half*>(args.weights));
}

}  // namespace adastep::cuda
