// Standard normal noise, as defined in adastep.h. It writes 4 bytes per element and reads nothing.
#include "common/noise.h"
#include "groups.cuh"

namespace adastep::cuda {
namespace {

// The kernel is almost compute-bound, so a thread amortises its one division over several groups.
using NormalPartition = GroupPartition<8>;

template <bool kAligned>
__global__ void __launch_bounds__(kThreadsPerBlock)
    generate_noise(adastep_normal_args args, NormalPartition partition) {
  partition.for_each_group(args.batch, [&](int64_t sample_index, int64_t group_index) {
    const Group<kAligned> group(args.batch, sample_index, group_index);
    float z[4];
    generate_normals(args.batch, sample_index, static_cast<uint32_t>(group_index), z);
    group.store_values(z, args.out + group.offset);
  });
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_normal(adastep_address queue, const adastep_normal_args* args) {
  const NormalPartition partition(args->batch);
  const auto kernel =
      is_aligned(args->batch, {args->out}) ? generate_noise<true> : generate_noise<false>;
  return launch_kernel(get_queue(queue), kernel, partition.make_grid(args->batch), *args,
                       partition);
}
