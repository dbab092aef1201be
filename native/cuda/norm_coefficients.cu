// Computes a group norm's coefficients once, for kernels whose blocks would otherwise each reduce
// the statistics of many tiles.
#include "norm_coefficients.cuh"

namespace adastep::cuda {
namespace {

__global__ void __launch_bounds__(kThreadsPerBlock)
    write_coefficients(const NormWithStatistics norm, int slab_width,
                       NormCoefficients* coefficients) {
  __shared__ ChannelState states[kMaxGroupWidth];
  const int slab_count = ceil_div(norm.output.channels, slab_width);
  const int image = get_block_index() / slab_count;
  const int first_channel = get_block_index() % slab_count * slab_width;
  wait_for_previous_kernel();
  compute_group_coefficients(norm, image, first_channel,
                             min(slab_width, norm.output.channels - first_channel), states,
                             coefficients + image * norm.output.stride + first_channel, [] {});
}

}  // namespace

cudaError_t launch_coefficients(const Queue& queue, const NormWithStatistics& norm,
                                NormCoefficients* coefficients) {
  // A smaller `slab_width` assigns more lanes to each channel when `max_tile_count` is large.
  const int target_width = norm.max_tile_count > 16 ? 32 : kMaxGroupWidth;
  const int slab_width = std::max(target_width / norm.group_width, 1) * norm.group_width;
  const Grid grid{int64_t{norm.output.image_count} * ceil_div(norm.output.channels, slab_width)};
  return launch_kernel(queue, write_coefficients, grid.allow_dependent_launch(), norm, slab_width,
                       coefficients);
}

}  // namespace adastep::cuda
