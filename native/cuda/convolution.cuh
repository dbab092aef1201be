// output = convolve(norm(inputs)) + convolve1x1(shortcuts) + bias + residual_scale residual
//
// Tensors are float16 and sums are float. The inputs, and the shortcuts, are one tensor or two that
// are read in place as if concatenated. The norm is optional and may end in SiLU; zero padding
// follows it. A folded upsample (see layout.cu) is four 2x2 filters, one for each parity of the
// output's row and column. The output must not alias any input. Its statistics are written for each
// tile of pixels, and every sum has a fixed order.
#ifndef ADASTEP_CUDA_CONVOLUTION_CUH_
#define ADASTEP_CUDA_CONVOLUTION_CUH_

#include "fused_block.cuh"

namespace adastep::cuda {

// The packed weights are [parity][tile of output channels][step][one tile of a matrix], and a float
// bias for each padded output channel follows them. Steps iterate over the inputs' channel blocks
// with all taps of each, and then over each shortcut's blocks.
struct WeightLayout {
  int tile_outputs, block_channels;  // the dimensions of one step's matrix
  int output_tile_count, input_block_count, shortcut_block_counts[2];
  int parity_count, tap_step_count, step_count;

  WeightLayout(const adastep_cuda_block_args& args, int outputs_per_tile, int channels_per_block)
      : tile_outputs(outputs_per_tile),
        block_channels(channels_per_block),
        output_tile_count(2 * ceil_div(args.output.channels, 2 * outputs_per_tile)),
        input_block_count(ceil_div(args.norm.output.channels, channels_per_block)),
        shortcut_block_counts{ceil_div(args.first_shortcut.channels, channels_per_block),
                              ceil_div(args.second_shortcut.channels, channels_per_block)},
        parity_count(args.taps == 2 ? 4 : 1),
        tap_step_count(input_block_count * args.taps * args.taps),
        step_count(tap_step_count + shortcut_block_counts[0] + shortcut_block_counts[1]) {}

  __host__ __device__ int get_bias_count() const { return output_tile_count * tile_outputs; }

  __host__ __device__ int64_t get_element_count() const {
    return int64_t{parity_count} * get_bias_count() * step_count * block_channels;
  }

  int64_t get_byte_count() const { return 2 * get_element_count() + 4 * get_bias_count(); }
};

struct Convolution {
  NormWithStatistics norm;
  Tensor<__half> shortcuts[2], output;
  WeightLayout layout;
  int taps, padding;
  int height, width;  // of the output pixels of one parity
  const __half* residual;
  float residual_scale;
  const __half* weights;
  const float* bias;
  const NormCoefficients* coefficients;  // [image][padded channel], or null
  Sums* sums;                            // [image][tile][padded channel], or null

  explicit Convolution(const adastep_cuda_block_args& args)
      : norm(args.norm),
        shortcuts{Tensor<__half>(args.first_shortcut), Tensor<__half>(args.second_shortcut)},
        output(args.output),
        layout(args.kernel == ADASTEP_WGMMA_CONVOLUTION ? WeightLayout(args, 64, 64)
                                                        : WeightLayout(args, 16, 16)),
        taps(args.taps),
        padding(args.padding),
        height(output.height / (taps == 2 ? 2 : 1)),
        width(output.width / (taps == 2 ? 2 : 1)),
        residual(static_cast<const __half*>(args.residual)),
        residual_scale(args.residual_scale),
        weights(static_cast<const __half*>(args.weights)),
        bias(weights ? reinterpret_cast<const float*>(weights + layout.get_element_count())
                     : nullptr),
        coefficients(static_cast<const NormCoefficients*>(args.coefficients)),
        sums(static_cast<Sums*>(args.sums)) {}
};

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_CONVOLUTION_CUH_
