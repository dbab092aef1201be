// Unmasked self-attention in float16 for a small batch, where the latency of dependent loads
// dominates.
//
// A block processes 16 queries and 64 output channels. Each warp computes a separate softmax over
// 32 keys, so all keys are loaded concurrently and the warps synchronize only to merge their
// results. Queries and keys are loaded directly to registers, 16 bytes per lane, which applies the
// same channel permutation to both.
#include <cuda_pipeline_primitives.h>

#include <initializer_list>

#include "attention.cuh"

namespace adastep::cuda {
namespace {

constexpr int kBlockQueries = 16;
constexpr int kSliceWidth = 64;
constexpr int kWarpKeys = 32;
constexpr int kKeyWarpCount = kThreadsPerBlock / kWarpSize;
constexpr int kMaxBlocks = 256;

// The padding of each row avoids bank conflicts.
union alignas(16) WarpStorage {
  __half values[kWarpKeys][kSliceWidth + 8];
  struct {
    float sums[kBlockQueries][kSliceWidth + 4];
    float max_scores[kBlockQueries], weight_sums[kBlockQueries];
  } partial_result;
};

__device__ __forceinline__ void compute_partial_attention(const Attention<__half>& attention,
                                                          const BlockSlice<__half>& block_slice,
                                                          int first_key, WarpStorage& storage) {
  const int last_token = attention.output.get_pixel_count() - 1;
  const int lane = get_thread_index() % kWarpSize;
  // `token` is clamped to `last_token`; out-of-range keys get weight 0.
  const auto get_row = [&](const __half* data, int token) {
    return data + min(token, last_token) * attention.query.stride;
  };
  const int channel = min(lane % 8 * 8, block_slice.slice_width - 8);
#pragma unroll
  for (int key = lane / 8; key < kWarpKeys; key += 4) {
    __pipeline_memcpy_async(&storage.values[key][lane % 8 * 8],
                            get_row(block_slice.values, first_key + key) + channel, 16);
  }
  __pipeline_commit();

  constexpr int kLoadsInFlight = 4;
  float scores[kWarpKeys / 8][4] = {};
#pragma unroll 1
  for (int first_channel = 0; first_channel < attention.head_width;
       first_channel += 32 * kLoadsInFlight) {
    uint4 vectors[kLoadsInFlight][6] = {};  // two of queries, and four of keys
#pragma unroll
    for (int i = 0; i < 6 * kLoadsInFlight; ++i) {
      const __half* row =
          i % 6 < 2 ? get_row(block_slice.queries, block_slice.first_query + i % 6 * 8 + lane / 4)
                    : get_row(block_slice.keys, first_key + (i % 6 - 2) * 8 + lane / 4);
      const int offset = first_channel + i / 6 * 32 + lane % 4 * 8;
      if (offset < attention.head_width)
        vectors[i / 6][i % 6] = *reinterpret_cast<const uint4*>(row + offset);
    }
#pragma unroll
    for (const auto& v : vectors) {
#pragma unroll
      for (int k = 0; k < kWarpKeys / 8; ++k) {
        multiply_add({v[0].x, v[1].x, v[0].y, v[1].y}, v[2 + k].x, v[2 + k].y, scores[k]);
        multiply_add({v[0].z, v[1].z, v[0].w, v[1].w}, v[2 + k].z, v[2 + k].w, scores[k]);
      }
    }
  }

  Softmax softmax[2];
  uint32_t weights[1][kWarpKeys / 16][4];
#pragma unroll
  for (int row = 0; row < 2; ++row) mask_scores(scores, row, last_token + 1 - first_key);
  compute_weights(scores, attention.scale, softmax, weights[0], [](int, float) {});
  __pipeline_wait_prior(0);
  __syncwarp();
  float sums[1][kSliceWidth / 8][4] = {};
  add_weighted_values(weights, &storage.values[0][0], kSliceWidth + 8, sums);
  __syncwarp();
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const int query = 8 * row + lane / 4;
    const float weight_sum = reduce_lane_sum(softmax[row].weight_sum, 4);
    if (lane % 4 == 0) {
      storage.partial_result.weight_sums[query] = weight_sum;
      storage.partial_result.max_scores[query] = softmax[row].max_score;
    }
#pragma unroll
    for (int i = 0; i < kSliceWidth / 4; ++i) {
      storage.partial_result.sums[query][i / 2 * 8 + lane % 4 * 2 + i % 2] =
          sums[0][i / 2][2 * row + i % 2];
    }
  }
}

__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    compute_low_latency_attention(Attention<__half> attention) {
  __shared__ WarpStorage storage[kKeyWarpCount];
  const BlockSlice<__half> block_slice(attention, kBlockQueries, kSliceWidth);
  const int warp = get_thread_index() / kWarpSize;
  const int warp_count = ceil_div(attention.output.get_pixel_count(), kWarpKeys);
  wait_for_previous_kernel();
  if (warp < warp_count)
    compute_partial_attention(attention, block_slice, warp * kWarpKeys, storage[warp]);
  __syncthreads();

  const int query = get_thread_index() / (kSliceWidth / 4);
  const int channel = get_thread_index() % (kSliceWidth / 4) * 4;
  if (block_slice.first_query + query >= attention.output.get_pixel_count() ||
      channel >= block_slice.slice_width)
    return;
  float max_score = -INFINITY;
#pragma unroll
  for (int i = 0; i < kKeyWarpCount; ++i) {
    if (i < warp_count) max_score = fmaxf(max_score, storage[i].partial_result.max_scores[query]);
  }
  float weight_sum = 0.0f;
  float output[4] = {};
#pragma unroll
  for (int i = 0; i < kKeyWarpCount; ++i) {
    if (i >= warp_count) continue;
    const float rescale_factor =
        exp2f((storage[i].partial_result.max_scores[query] - max_score) * attention.scale);
    float partial_sums[4];
    load_pack(&storage[i].partial_result.sums[query][channel], partial_sums);
    weight_sum += rescale_factor * storage[i].partial_result.weight_sums[query];
    for (int j = 0; j < 4; ++j) output[j] += rescale_factor * partial_sums[j];
  }
  for (float& value : output) value /= weight_sum;
  store_pack(output, block_slice.output +
                         (block_slice.first_query + query) * attention.output.stride + channel);
}

}  // namespace

bool is_latency_bound(const Attention<__half>& attention) {
  for (const Tensor<__half>& operand : {attention.key, attention.value}) {
    if (operand.stride != attention.query.stride ||
        operand.get_pixel_count() != attention.output.get_pixel_count()) {
      return false;
    }
  }
  return !attention.is_causal && attention.head_width % 32 == 0 &&
         attention.output.get_pixel_count() <= kKeyWarpCount * kWarpKeys &&
         attention.make_grid(kBlockQueries, kSliceWidth).block_count <= kMaxBlocks;
}

cudaError_t launch_low_latency_attention(const Queue& queue, const Attention<__half>& attention) {
  return launch_kernel(
      queue, compute_low_latency_attention,
      Grid{attention.make_grid(kBlockQueries, kSliceWidth).block_count}.allow_dependent_launch(),
      attention);
}

}  // namespace adastep::cuda
