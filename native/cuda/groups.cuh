// Samples as groups of four elements, the output size of one Philox counter.
#ifndef ADASTEP_CUDA_GROUPS_CUH_
#define ADASTEP_CUDA_GROUPS_CUH_

#include <initializer_list>

#include "tensor.cuh"

namespace adastep::cuda {

__host__ __device__ inline int64_t count_sample_groups(const adastep_batch& batch) {
  return (batch.elements + 3) / 4;
}

// Whether every group of `buffers` is complete and aligned to 16 bytes.
inline bool is_aligned(const adastep_batch& batch, std::initializer_list<const float*> buffers) {
  auto address_bits = static_cast<uintptr_t>(batch.elements) * sizeof(float);
  for (const float* buffer : buffers) address_bits |= reinterpret_cast<uintptr_t>(buffer);
  return address_bits % 16 == 0;
}

// Loads and stores one group: in one access if kAligned, otherwise element-wise within the sample.
template <bool kAligned>
struct Group {
  int64_t offset;           // in a buffer of samples
  int64_t output_offset;    // in a model's output
  int64_t remaining_count;  // elements from `offset` to the end of the sample

  __device__ Group(const adastep_batch& batch, int64_t sample_index, int64_t group)
      : offset(sample_index * batch.elements + 4 * group),
        output_offset(sample_index * batch.output_elements + 4 * group),
        remaining_count(batch.elements - 4 * group) {}

  __device__ Group advance_groups(int group_count) const {
    Group next_group = *this;
    next_group.offset += 4 * group_count;
    next_group.output_offset += 4 * group_count;
    next_group.remaining_count -= 4 * group_count;
    return next_group;
  }

  __device__ bool has_element(int i) const { return kAligned || i < remaining_count; }

  __device__ void load_values(const float* source, float (&values)[4]) const {
    if constexpr (kAligned) {
      load_pack(source, values);
    } else {
      for (int i = 0; i < 4; ++i) values[i] = has_element(i) ? source[i] : 0.0f;
    }
  }

  __device__ void store_values(const float (&values)[4], float* target) const {
    if constexpr (kAligned) {
      store_pack(values, target);
    } else {
      for (int i = 0; i < 4; ++i) {
        if (has_element(i)) target[i] = values[i];
      }
    }
  }
};

// Assigns kGroupsPerThread of a batch's groups to each thread, independently of the sample size.
template <int kGroupsPerThread>
struct GroupPartition {
  int64_t group_count;
  int sample_step, group_step;  // advance by one block of groups, without a division

  explicit GroupPartition(const adastep_batch& batch)
      : group_count(count_sample_groups(batch)),
        sample_step(static_cast<int>(kThreadsPerBlock / group_count)),
        group_step(static_cast<int>(kThreadsPerBlock % group_count)) {}

  Grid make_grid(const adastep_batch& batch) const {
    return {ceil_div<int64_t>(batch.count * group_count, kThreadsPerBlock * kGroupsPerThread)};
  }

  // Calls `body(sample_index, group)` for each of this thread's groups.
  template <typename Body>
  __device__ void for_each_group(const adastep_batch& batch, Body body) const {
    const int64_t first_group =
        int64_t{blockIdx.x} * (kThreadsPerBlock * kGroupsPerThread) + threadIdx.x;
    int64_t sample_index = first_group / group_count;
    int64_t group = first_group - sample_index * group_count;
#pragma unroll
    for (int i = 0; i < kGroupsPerThread; ++i) {
      if (sample_index >= batch.count) return;
      body(sample_index, group);
      sample_index += sample_step;
      group += group_step;
      if (group >= group_count) {
        group -= group_count;
        ++sample_index;
      }
    }
  }
};

}  // namespace adastep::cuda

#endif  // ADASTEP_CUDA_GROUPS_CUH_
