// The C interface of the fused kernels.
#include "fused_block.cuh"

using namespace adastep::cuda;

static_assert(sizeof(NormCoefficients) == ADASTEP_COEFFICIENT_BYTES);

int adastep_cuda_plan_block(adastep_address queue, const adastep_cuda_block_args* args,
                            adastep_cuda_block_sizes* sizes) {
  const NormWithStatistics norm(args->norm);
  const bool is_concat_aligned = norm.second.channels == 0 || norm.first.channels % 8 == 0;
  if (args->output.element_bytes != 2 || !is_concat_aligned || norm.group_width > kMaxGroupWidth) {
    return 0;
  }
  const auto plan_kernel = args->kernel == ADASTEP_MMA_CONVOLUTION     ? plan_mma_convolution
                           : args->kernel == ADASTEP_WGMMA_CONVOLUTION ? plan_wgmma_convolution
                                                                       : plan_attention_block;
  const BlockPlan plan = plan_kernel(get_queue(queue), *args);
  const int64_t image_count = args->output.images;
  sizes->tile_count = plan.tile_count;
  sizes->weight_bytes = plan.weight_bytes;
  sizes->sum_bytes =
      image_count * plan.tile_count * pad_channels(args->output.channels) * sizeof(Sums);
  return plan.tile_count > 0 && plan.weight_bytes <= INT32_MAX;
}

int adastep_cuda_pack_block(adastep_address queue, const adastep_cuda_block_args* args,
                            const adastep_cuda_layer* first_layer,
                            const adastep_cuda_layer* second_layer,
                            const adastep_cuda_layer* third_layer) {
  return args->kernel == ADASTEP_WGMMA_ATTENTION
             ? pack_attention_block(get_queue(queue), *args, Layer(*first_layer),
                                    Layer(*second_layer))
             : pack_convolution(get_queue(queue), *args, Layer(*first_layer), Layer(*second_layer),
                                Layer(*third_layer));
}

int adastep_cuda_run_block(adastep_address queue, const adastep_cuda_block_args* args) {
  if (args->coefficients != nullptr) {
    ADASTEP_TRY(launch_coefficients(get_queue(queue), NormWithStatistics(args->norm),
                                    static_cast<NormCoefficients*>(args->coefficients)));
  }
  const auto launch_block = args->kernel == ADASTEP_MMA_CONVOLUTION     ? launch_mma_convolution
                            : args->kernel == ADASTEP_WGMMA_CONVOLUTION ? launch_wgmma_convolution
                                                                        : launch_attention_block;
  return launch_block(get_queue(queue), *args);
}
