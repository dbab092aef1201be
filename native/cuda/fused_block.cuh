// The kernels that adastep_cuda_run_block launches.
#ifndef ADASTEP_CUDA_FUSED_BLOCK_CUH_
#define ADASTEP_CUDA_FUSED_BLOCK_CUH_

#include "norm_coefficients.cuh"

namespace adastep::cuda {

struct Layer {
  Tensor<__half> filter;  // its images are the output channels
  const __half* bias;

  explicit Layer(const adastep_cuda_layer& layer)
      : filter(layer.filter), bias(static_cast<const __half*>(layer.bias)) {}

  __device__ float load_weight(int output, int y, int x, int channel) const {
    return channel < filter.channels
               ? static_cast<float>(*filter.get_element({output, y, x, channel}))
               : 0;
  }

  __device__ float load_bias(int output) const {
    return bias == nullptr ? 0.0f : static_cast<float>(bias[output]);
  }
};

struct BlockPlan {
  int tile_count = 0;  // per image in `sums`, or 0 if the kernel does not support the arguments
  int64_t weight_bytes = 0;
};

BlockPlan plan_mma_convolution(const Queue& queue, const adastep_cuda_block_args& args);
BlockPlan plan_wgmma_convolution(const Queue& queue, const adastep_cuda_block_args& args);
BlockPlan plan_attention_block(const Queue& queue, const adastep_cuda_block_args& args);

// The shortcuts' weights and biases are multiplied by args.residual_scale.
cudaError_t pack_convolution(const Queue& queue, const adastep_cuda_block_args& args,
                             const Layer& layer, const Layer& first_shortcut,
                             const Layer& second_shortcut);
cudaError_t pack_attention_block(const Queue& queue, const adastep_cuda_block_args& args,
                                 const Layer& query_projection, const Layer& output_projection);

cudaError_t launch_mma_convolution(const Queue& queue, const adastep_cuda_block_args& args);
cudaError_t launch_wgmma_convolution(const Queue& queue, const adastep_cuda_block_args& args);
cudaError_t launch_attention_block(const Queue& queue, const adastep_cuda_block_args& args);

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_FUSED_BLOCK_CUH_
