// The fused step of adastep.h. Each buffer is read or written once: 12 bytes per element for Eq. 4.
//
// A thread reads its whole group before it writes, so outputs may alias inputs.
#include "common/noise.h"
#include "common/step.h"
#include "groups.cuh"

namespace adastep::cuda {
namespace {

using StepPartition = GroupPartition<1>;

struct alignas(ADASTEP_ORIGIN_BYTES) Origin {
  uint64_t seed;
  int64_t first_index;
};
static_assert(sizeof(Origin) == ADASTEP_ORIGIN_BYTES);

__global__ void set_origin(Origin* origin, Origin new_origin) {
  if (get_thread_index() == 0) *origin = new_origin;
}

// With kHistoryLength = 0 the kernel needs fewer registers, so more loads are in flight.
template <bool kAligned, int kHistoryLength>
__global__ void __launch_bounds__(kThreadsPerBlock)
    compute_step(adastep_step_args row, StepPartition partition, const Origin* origin) {
  partition.for_each_group(row.batch, [&](int64_t sample_index, int64_t group_index) {
    const Group<kAligned> group(row.batch, sample_index, group_index);
    float x[4];
    float output[4] = {};
    float history[kHistoryLength + 1][4] = {};
    group.load_values(row.x + group.offset, x);
    if (row.output != nullptr) group.load_values(row.output + group.output_offset, output);
    for (int j = 0; j < kHistoryLength; ++j) {
      if (row.history[j] != nullptr) group.load_values(row.history[j] + group.offset, history[j]);
    }

    // The noise is generated while the loads are in flight.
    float z[4] = {};
    if (row.s != 0) {
      adastep_batch batch = row.batch;
      if (origin != nullptr) {
        batch.seed = origin->seed;
        batch.first = origin->first_index;
      }
      generate_normals(batch, sample_index, static_cast<uint32_t>(group_index), z);
    }
    if (row.k != 0) {
      float variance[4];
      group.load_values(row.output + group.output_offset + row.batch.elements, variance);
      for (int i = 0; i < 4; ++i) z[i] = scale_noise(row, z[i], variance[i]);
    }

    float next[4];
    float record[4];
    for (int i = 0; i < 4; ++i) {
      float history_sum = 0.0f;
      for (int j = 0; j < kHistoryLength; ++j) history_sum += row.d[j] * history[j][i];
      const StepResult<float> result = compute_step_result(row, x[i], output[i], history_sum, z[i]);
      next[i] = result.next;
      record[i] = result.record;
    }
    group.store_values(next, row.next + group.offset);
    if (row.record != nullptr) group.store_values(record, row.record + group.offset);
  });
}

}  // namespace
}  // namespace adastep::cuda

using namespace adastep::cuda;

int adastep_cuda_step(adastep_address queue, const adastep_step_args* args,
                      adastep_address origin) {
  const float* const* history = args->history;
  const bool is_all_aligned =
      is_aligned(args->batch, {args->x, args->output, args->next, args->record, history[0],
                               history[1], history[2], history[3]});
  const auto kernel = !is_all_aligned         ? compute_step<false, ADASTEP_MAX_HISTORY>
                      : history[0] == nullptr ? compute_step<true, 0>
                                              : compute_step<true, ADASTEP_MAX_HISTORY>;
  const StepPartition partition(args->batch);
  return launch_kernel(get_queue(queue), kernel, partition.make_grid(args->batch), *args, partition,
                       static_cast<const Origin*>(origin));
}

int adastep_cuda_set_origin(adastep_address queue, adastep_address origin, int64_t seed,
                            int64_t first_index) {
  return launch_kernel(get_queue(queue), set_origin, Grid{1, kWarpSize},
                       static_cast<Origin*>(origin),
                       Origin{static_cast<uint64_t>(seed), first_index});
}
